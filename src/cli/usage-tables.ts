import { DAY } from '../api/calendar.ts';
import { groupBy } from '../api/collections.ts';
import { objectKey } from '../api/resource.ts';
import { printable } from '../api/text.ts';
import { systemClock } from '../kube/clock.ts';
import { humanAmount, toNumber, unitOfProfileType } from '../reports/amounts.ts';
import type { GatedUnit } from '../reports/queue.ts';
import { withReason } from '../reports/ungoverned.ts';
import type { BucketUsage, UsageReport } from '../reports/usage.ts';
import { renderShares } from './share-table.ts';
import { table } from './table.ts';
import { paint } from './terminal.ts';

const BAR = 20;

/** In the largest unit that it has two of. */
function age(milliseconds: number): string {
  const seconds = Math.max(0, milliseconds / 1000);
  const [unit, length] = Object.entries({ d: DAY, h: 3600, m: 60 }).find(([, one]) => seconds >= 2 * one) ?? [
    's',
    1,
  ];
  return `${Math.floor(seconds / length)}${unit}`;
}

function startText({ expectedStart, isDue }: GatedUnit, now: number): string {
  if (expectedStart === undefined) return '-';
  return isDue ? 'due' : `${expectedStart} (in ${age(Date.parse(expectedStart) - now)})`;
}

/** A cluster without time limits has no estimates, and gets no column for them. */
function startColumn(units: readonly GatedUnit[], now: number) {
  const isShown = units.some(({ expectedStart }) => expectedStart !== undefined);
  return {
    head: isShown ? ['EXPECTED START'] : [],
    cellOf: (unit: GatedUnit) => (isShown ? [startText(unit, now)] : []),
  };
}

/** A pod or group has one full row, and below it a row with only the type and amount of each further cost. */
function waitingRows(buckets: readonly BucketUsage[], startOf: (unit: GatedUnit) => string[]): string[][] {
  const costs = buckets.flatMap(({ waiting = [], resourceType, unit: displayUnit }) =>
    waiting.map((unit) => ({ unit, resourceType, amount: humanAmount(unit.amount, displayUnit) })),
  );
  return [...groupBy(costs, ({ unit }) => `${objectKey(unit)} ${unit.position}`).values()].flatMap((same) => {
    const [{ unit }] = same;
    // It pays each of its consumers alike.
    const amounts = new Map(same.map(({ resourceType, amount }) => [resourceType, amount]));
    const subject = [`${unit.kind} ${unit.namespace}/${unit.name}`, String(unit.position), String(unit.pods)];
    return [...amounts].map((cost, i) =>
      (i === 0
        ? [...subject, ...cost, ...startOf(unit), unit.reason]
        : [...subject.map(() => ''), ...cost]
      ).map(printable),
    );
  });
}

function bar({ used, limit }: BucketUsage): string {
  const share = toNumber(used) === 0 ? 0 : toNumber(used) / toNumber(limit);
  const filled = Math.min(BAR, Math.ceil(share * BAR));
  return (
    paint(share > 1 ? 'red' : share >= 0.9 ? 'yellow' : 'green', '█'.repeat(filled)) +
    '░'.repeat(BAR - filled) +
    (share > 1 ? ' over' : '')
  );
}

export function renderUsage(
  {
    buckets,
    shares = [],
    alsoWaiting = [],
    incomplete = [],
    unattributed = [],
    ungoverned = [],
    notes = [],
  }: Pick<UsageReport, 'buckets'> & Partial<UsageReport>,
  namespace?: string,
  now = systemClock.now(),
): string {
  const none =
    namespace === undefined
      ? 'There are no buckets yet. One appears when a ResourceGrant names it, or something uses it.'
      : `The namespace ${printable(namespace)} pays into no bucket: nothing governs it, it lacks what says who pays, or its consumers have no grant.`;
  const section = (
    head: string[],
    rowsOf: (bucket: BucketUsage, show: (amount: string | number) => string) => string[][],
  ) => {
    const rows = buckets.flatMap((bucket) => rowsOf(bucket, (amount) => humanAmount(amount, bucket.unit)));
    // A pod pays each of its consumers alike, and is listed once for them all.
    const distinct = new Map(rows.map((row) => [JSON.stringify(row), row]));
    return rows.length > 0 ? [table([head, ...distinct.values()])] : [];
  };
  const unpaid = (title: string, all: UsageReport['unattributed']) => {
    const rows = all.map(({ namespace: place, resourceType, amount, message }) =>
      [place || '-', resourceType, humanAmount(amount, unitOfProfileType(resourceType)), message].map(
        printable,
      ),
    );
    return rows.length > 0 ? [table([[title, 'TYPE', 'AMOUNT', 'WHY'], ...rows])] : [];
  };
  const start = startColumn([...buckets.flatMap(({ waiting = [] }) => waiting), ...alsoWaiting], now);
  const waiting = waitingRows(buckets, start.cellOf);
  const gated = alsoWaiting.map((unit) =>
    [
      `${unit.kind} ${unit.namespace}/${unit.name}`,
      String(unit.pods),
      ...start.cellOf(unit),
      unit.reason,
    ].map(printable),
  );
  const lacking = incomplete.map(({ kind, namespace, name, since, takenBackFrom = '-', reason }) =>
    [`${kind} ${namespace}/${name}`, age(now - Date.parse(since)), takenBackFrom, reason].map(printable),
  );
  return [
    ...(buckets.length === 0 ? [none] : []),
    ...section(['CONSUMER', 'TYPE', 'USAGE', 'USED', 'LIMIT', 'QUEUED', 'NEXT TO EXPIRE'], (bucket, show) => {
      const { consumer, resourceType, used, limit, queued, nextExpiry: next } = bucket;
      const expiry =
        [
          next && `${show(next.amount)} at ${next.at} (${next.grant})`,
          bucket.renews && `renews at ${bucket.renews}`,
        ]
          .filter(Boolean)
          .join('; ') || '-';
      return [
        [
          printable(`${consumer.kind}/${consumer.name}`),
          printable(resourceType),
          bar(bucket),
          show(used),
          show(limit) + (bucket.isDefault ? ' (default)' : ''),
          show(queued),
          printable(expiry),
        ],
      ];
    }),
    ...(shares.length > 0 ? [renderShares(shares)] : []),
    ...section(
      ['HELD BY', 'TYPE', 'AMOUNT', 'PHASE', 'AGE', 'USER'],
      ({ holders = [], resourceType }, show) =>
        holders.map(({ kind, namespace, name, amount, phase = '-', created, user = '-' }) =>
          [
            `${kind} ${namespace}/${name}`,
            resourceType,
            show(amount),
            phase,
            created ? age(now - Date.parse(created)) : '-',
            user,
          ].map(printable),
        ),
    ),
    ...section(['ADMITTED, PERHAPS NOT STORED', 'TYPE', 'AMOUNT'], ({ admitted = [], resourceType }, show) =>
      admitted.map(({ kind, namespace, name, amount }) =>
        [`${kind} ${namespace}/${name}`, resourceType, show(amount)].map(printable),
      ),
    ),
    ...(waiting.length > 0
      ? [table([['WAITING', 'POSITION', 'PODS', 'TYPE', 'AMOUNT', ...start.head, 'WHY'], ...waiting])]
      : []),
    ...(gated.length > 0 ? [table([['ALSO WAITING', 'PODS', ...start.head, 'WHY'], ...gated])] : []),
    ...(lacking.length > 0
      ? [table([['INCOMPLETE', 'FOR', 'CAN BE TAKEN BACK FROM', 'WHY'], ...lacking])]
      : []),
    ...unpaid('UNATTRIBUTED IN', unattributed),
    ...unpaid('UNGOVERNED IN', ungoverned.map(withReason)),
    ...notes.map(printable),
  ].join('\n\n');
}
