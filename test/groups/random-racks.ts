// What a random run adds where its nodes are in racks: their layout, what groups ask for, and what goes wrong.
import { range } from '../builders.ts';
import { generator } from '../../src/api/random.ts';
import { domainsAt, UNKNOWN } from '../racks/domains.ts';
import { LEVELS, NODE_SIZE } from './model-nodes.ts';
import { addWorkload } from './model-workload.ts';
import { boundOf, couldHold, placesOf } from './true-racks.ts';
import { isWhole, releasedOf, runningOf } from './true-state.ts';
import { BORROWER, MINUTE, OWNERS } from './world.ts';

/** The sizes of the racks of each block. */
const LAYOUTS = [
  [[3, 2], [2]],
  [
    [2, 2],
    [2, 1],
  ],
  [[4], [1, 2]],
  [[3], [3]],
  [[2, 2, 2]],
];

/** The traits of a world with racks. Their names repeat between blocks, and one node may be in none. */
export function racksOf(seed) {
  const random = generator(seed * 31);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const paths = pick(LAYOUTS).flatMap((racks, block) =>
    racks.flatMap((size, rack) => range(size).map(() => [`b${block}`, `r${rack}`])),
  );
  paths.push(...pick([[], [], [[]], [['b0', UNKNOWN]]]));
  return { paths, nodeCount: paths.length };
}

/** What a group of this shape asks for. Some domain could meet it, while all the nodes are up. */
export function anyRequest(world, shape) {
  const { pick, nodes } = world;
  const waitFor = pick([undefined, 2 * MINUTE, 2 * MINUTE, 10 * MINUTE]);
  const requests = [
    undefined,
    { require: 'rack' },
    { require: 'rack' },
    { require: 'block' },
    { prefer: pick(LEVELS), waitFor },
    { require: 'block', prefer: 'rack', waitFor },
    ...(shape.size % 2 === 0
      ? [{ segmentSize: 2 }, { require: 'block', segmentSize: 2, segmentIn: 'rack' }]
      : []),
  ];
  return pick(requests.filter((topology) => couldHold(nodes.built, { ...shape, topology })));
}

export function rackActions(world) {
  const { sim, pick, nodes, workloads } = world;
  const withMemberPlace = (act) => () => {
    const place = pick(placesOf(world, workloads.filter(({ isGroup }) => isGroup).flatMap(runningOf)));
    if (place) act(place);
  };
  const failRack = ({ name }) => {
    const racks = domainsAt(LEVELS.length, nodes.open.map(nodes.placeOf));
    const fail = pick(['kill', 'drain']);
    for (const one of racks.find((rack) => rack.some((other) => other.name === name)) ?? [])
      nodes[fail](one.name);
    sim.outcomes.push('rack failed');
  };
  const relabel = ({ name, path: [block] }) => {
    nodes.relabel(name, pick([pick(nodes.built).path, [block, UNKNOWN], [block, 'new'], []]));
    sim.outcomes.push('label changed');
  };
  return [
    withMemberPlace(failRack),
    withMemberPlace(relabel),
    () => range(3).forEach(() => addWorkload(world, BORROWER, singleOf(BORROWER, pick([2, NODE_SIZE])))),
    () =>
      [...nodes.states.keys()]
        .filter((name) => !nodes.open.includes(name))
        .forEach((name) => nodes.restore(name)),
  ];
}

const singleOf = (team, gpus) => ({ kind: 'Single', size: 1, gpus, isPreemptible: team === BORROWER });

/** Gives every node its first labels again. A group that is then apart, or was placed by the wrong ones, ends. */
export function restoreLabels({ nodes, workloads }) {
  if (nodes.relabelledAt === -Infinity) return;
  for (const { name, path } of nodes.built) nodes.relabel(name, path);
  for (const one of workloads) if (one.options.topology && boundOf(one).length > 0) one.stop();
}

const LONGEST_SINGLE = 2 * MINUTE;

/** Single pods keep every node busy, and more always wait. A group that needs a whole domain must start all the same. */
export async function startUnderStream(world) {
  const { sim, pick, nodes, limits, run } = world;
  const shapes = [2, 3, 4].flatMap((size) =>
    [{ require: 'rack' }, { require: 'block' }, ...(size === 4 ? [{ segmentSize: 2 }] : [])].map(
      (topology) => ({
        ...{ kind: pick(['Job', 'Operator', 'StatefulSet']), size, gpus: NODE_SIZE, topology },
      }),
    ),
  );
  const shape = pick(shapes.filter((one) => one.size * NODE_SIZE <= limits.a && couldHold(nodes.built, one)));
  const teams = pick([[BORROWER], OWNERS, ['b', BORROWER]]);
  /** By single: when it ends, once it has started. */
  const stream = new Map();
  async function flow() {
    for (const [one, endsAt] of stream) {
      if (endsAt === undefined && releasedOf(one).length > 0)
        stream.set(one, sim.time + pick([0.3, 0.6, 1]) * LONGEST_SINGLE);
      if (endsAt <= sim.time) one.stop();
      if (one.isStopped) stream.delete(one);
    }
    while (stream.size < 2 * nodes.built.length + 2) {
      const team = pick(teams);
      stream.set(addWorkload(world, team, { ...singleOf(team, 2), timeToEnd: 1000 }), undefined);
    }
    await run(10_000);
  }
  for (let i = 0; i < 6; i++) await flow();
  const group = addWorkload(world, 'a', shape);
  // The pods that are ahead of it in the line may yet start, and then it waits for those.
  const deadline = sim.time + 4 * LONGEST_SINGLE;
  while (!isWhole(group)) {
    if (sim.time > deadline)
      throw new Error(`starved: ${group.name}, which is ${JSON.stringify(shape)}, under ${teams}`);
    await flow();
  }
  sim.outcomes.push('group got its domain under a stream');
}
