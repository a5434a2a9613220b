import { timeOf } from '../api/calendar.ts';
import { printable } from '../api/text.ts';
import { humanAmount } from '../reports/amounts.ts';
import type { Rank, ShareUsage } from '../reports/share-tree.ts';
import { table } from './table.ts';
import { drawTree, type Branch } from './tree.ts';

const HEAD = ['SHARES', 'TYPE', 'SHARE', 'USE', 'BORROWED', 'PAST USE', 'ENTITLED ORDER', 'BORROWING ORDER'];

const LEGEND = [
  'Under each parent, the lowest figure goes next. Entitled units go by use for share, in the type where that is highest.',
  'Borrowers go by past use (device hours, fading with halfLife) for share, plus one minRunTime of what is held now.',
].join('\n');

const hoursText = (hours: number) => `${hours < 100 ? Number(hours.toPrecision(3)) : Math.round(hours)}h`;
const percentText = (ratio: number) => `${Math.round(ratio * 100)}%`;

function rankText(rank: Rank | undefined, show: (figure: number) => string): string {
  if (!rank) return '-';
  const figure = rank.figure === undefined ? 'no share' : show(rank.figure);
  return rank.place === undefined ? figure : `${rank.place} (${figure})`;
}

function cellsOf(one: ShareUsage): string[] {
  const show = (amount: string | number | undefined) =>
    amount === undefined ? '-' : humanAmount(amount, one.unit);
  return [
    printable(one.resourceType),
    show(one.share) + (one.keepFree === undefined ? '' : ` (${show(one.keepFree)} kept free)`),
    show(one.use),
    show(one.borrowed),
    one.pastHours === undefined ? (one.borrowingOrder ? 'not yet' : '-') : hoursText(one.pastHours),
    rankText(one.entitledOrder, percentText),
    rankText(one.borrowingOrder, hoursText),
  ];
}

const branchOf = ({ consumer: { kind, name }, children = [] }: ShareUsage): Branch => ({
  label: printable(`${kind}/${name}`),
  children: children.map(branchOf),
});

const flattened = (share: ShareUsage): ShareUsage[] => [share, ...(share.children ?? []).flatMap(flattened)];

export function renderShares(trees: readonly ShareUsage[]): string {
  const labels = trees.map(branchOf).flatMap(({ label, children = [] }) => [label, ...drawTree(children)]);
  const shares = trees.flatMap(flattened);
  const text = table([HEAD, ...shares.map((share, i) => [labels[i] ?? '', ...cellsOf(share)])]);
  const ages = trees.flatMap(({ resourceType, pastUseAsOf }) =>
    pastUseAsOf === undefined
      ? []
      : `Past use of ${printable(resourceType)} is estimated from the record of ${timeOf(Math.floor(Date.parse(pastUseAsOf) / 1000))}. The queue also counts the changes since, which show here within 5 minutes.`,
  );
  const legend = shares.some(({ entitledOrder }) => entitledOrder) ? [LEGEND, ...new Set(ages)] : [];
  return [text, ...legend].join('\n');
}
