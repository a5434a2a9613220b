// A profile's tree of domains, as `berth topology` prints it.
import { listSome, printable } from '../api/text.ts';
import {
  allDomainsIn,
  type DomainReport,
  type ProfileDomains,
  type Room,
  type Subtree,
} from '../reports/domains.ts';
import { table } from './table.ts';
import { drawTree, type Branch } from './tree.ts';

/** The most domains in one table. */
const MAX_DOMAINS = 100;
const NAMES_SHOWN = 5;

/** The widest levels that fit whole, and of a first level that has several domains and does not, those with most room. */
function domainsShown(tree: ProfileDomains): { shown: Set<DomainReport>; note?: string } {
  const all = allDomainsIn(tree);
  const shown = new Set<DomainReport>();
  let hasBranched = false;
  for (const [i, { name }] of tree.levels.entries()) {
    const ofLevel = all.filter(({ path }) => path.length === i + 1);
    if (shown.size + ofLevel.length > MAX_DOMAINS) {
      const freest = ofLevel.sort((a, b) => b.freeNodes - a.freeNodes || b.freeDevices - a.freeDevices);
      const some = hasBranched ? [] : freest.slice(0, MAX_DOMAINS - shown.size);
      const example = (hasBranched ? freest[0]?.path.slice(0, -1) : freest[0]?.path)?.join('/') ?? '';
      const count = `${ofLevel.length} domains of the level ${name}`;
      const left = hasBranched
        ? `The ${count} are left out`
        : `Of the ${count}, these are the ${some.length} with most room`;
      return {
        shown: new Set([...shown, ...some]),
        note: `${left}. To see more, use --domain ${example} or -o json.`,
      };
    }
    for (const domain of ofLevel) shown.add(domain);
    hasBranched ||= ofLevel.length > 1;
  }
  return { shown };
}

type Row = Branch & { room: Room; children: Row[] };

function rowsOf({ domains, unlabelled }: Subtree, shown: ReadonlySet<DomainReport>): Row[] {
  const rows = domains
    .filter((domain) => shown.has(domain))
    .map((domain) => ({
      label: printable(`${domain.level} ${domain.path.at(-1) ?? ''}`),
      room: domain,
      children: rowsOf(domain, shown),
    }));
  // Beside no domain, its figures would be read as those of the level that is left out.
  if (!unlabelled || (rows.length === 0 && domains.length > 0)) return rows;
  return [...rows, { label: printable(`(no ${unlabelled.level})`), room: unlabelled, children: [] }];
}

const inOrder = (rows: readonly Row[]): Row[] => rows.flatMap((row) => [row, ...inOrder(row.children)]);

function unlabelledNotes(tree: ProfileDomains): string[] {
  const all = [tree, ...allDomainsIn(tree)].flatMap(({ unlabelled }) => unlabelled ?? []);
  return tree.levels.flatMap(({ name, nodeLabel }) => {
    const names = all.filter(({ level }) => level === name).flatMap(({ nodeNames }) => nodeNames);
    return names.length > 0
      ? [`In no ${name}, for want of a known ${nodeLabel}: ${listSome(names, NAMES_SHOWN)}`]
      : [];
  });
}

export function renderDomains(tree: ProfileDomains): string {
  const { shown, note } = domainsShown(tree);
  const rows = rowsOf(tree, shown);
  const labels = drawTree(rows);
  const hasBookings = tree.bookedNodes > 0;
  const figuresOf = ({ freeNodes, nodes, freeDevices, devices, bookedNodes }: Room): string[] => [
    `${freeNodes} of ${nodes}`,
    `${freeDevices} of ${devices}`,
    ...(hasBookings ? [String(bookedNodes)] : []),
  ];
  const cells = [
    ['DOMAIN', 'FREE NODES', 'FREE DEVICES', ...(hasBookings ? ['BOOKED NODES'] : [])],
    [printable(`DeviceProfile ${tree.profile}`), ...figuresOf(tree)],
    ...inOrder(rows).map(({ room }, i) => [labels[i] ?? '', ...figuresOf(room)]),
  ];
  return [
    table(cells),
    ...[...unlabelledNotes(tree), ...(note === undefined ? [] : [note])].map(printable),
  ].join('\n');
}
