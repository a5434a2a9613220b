// The cluster of one simulation of groups: its nodes, teams and policies, drawn from a seed.
import { DISRUPTION_BUDGETS } from '../../src/api/resource.ts';
import { grant, namespace, plainProfile, range, workloadPolicy } from '../builders.ts';
import { Leadership } from '../queue/leadership.ts';
import { ModelApi } from '../queue/model-api.ts';
import { topologyWith } from '../racks/domains.ts';
import { generator } from '../../src/api/random.ts';
import { poolGrant, sharingSpec } from '../sharing/builders.ts';
import { LEVELS, ModelNodes, NODE_SIZE } from './model-nodes.ts';

export const MINUTE = 60_000;
export const MIN_RUN_TIME = MINUTE;
export const OWNERS = ['a', 'b'];
/** It has no share, so all that it runs can be reclaimed. */
export const BORROWER = 'c';
/** A run lasts for hours, so an idle leader plans only this often. */
const IDLE_PLANS = 10_000;

/** `given` has the traits that are not left to the seed. */
export function worldOf(seed, given = {}) {
  const sim = new ModelApi(seed);
  // The cluster and its tenants have a generator of their own, so that a change to Berth moves only the timing of a seed.
  const random = generator(~seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const {
    nodeCount = pick([4, 5, 6]),
    // In nodes. With the largest, only the nodes are ever short.
    shares = pick([
      [3, 1],
      [nodeCount - 2, 2],
      [nodeCount, nodeCount],
    ]),
    // A pool as large as the nodes is short whenever they are, which would hide a node that is not kept.
    pool = pick([1, 2]) * nodeCount * NODE_SIZE,
    // By team.
    maxIncompleteTimes = { a: pick([undefined, undefined, 3 * MINUTE, 20 * MINUTE]) },
    // The block and the rack of each node, if it has any.
    paths = undefined,
  } = given;
  const limits = Object.fromEntries(OWNERS.map((team, i) => [team, shares[i] * NODE_SIZE]));
  const sharing = { minRunTime: `${MIN_RUN_TIME}ms`, maxGracePeriod: '10s' };
  const objects = [
    plainProfile(sharingSpec(sharing, { nodePool: 'Fixed', topology: paths && topologyWith(LEVELS) })),
    poolGrant({ gpu: pool }),
    ...[...OWNERS, BORROWER].flatMap((team) => [
      namespace(team),
      grant(team, { gpu: limits[team] ?? 0, 'gpu/preemptible': pool }),
    ]),
    ...OWNERS.filter((team) => maxIncompleteTimes[team]).map((team) =>
      workloadPolicy(team, {
        namespaceSelector: { matchLabels: { team } },
        maxIncompleteTime: `${maxIncompleteTimes[team]}ms`,
      }),
    ),
  ];
  for (const object of objects) sim.write(object);
  sim.kinds = [...sim.kinds, DISRUPTION_BUDGETS];
  let failure;
  const fail = (problem) => (failure ??= new Error(`${problem}, at ${Math.round(sim.time / 1000)} s`));
  const run = async (duration) => {
    await sim.run(duration, () => failure);
    if (failure) throw failure;
  };
  const world = {
    sim,
    random,
    pick,
    pool,
    limits,
    maxIncompleteTimes,
    fail,
    run,
    workloads: [],
    hasRacks: paths !== undefined,
    /** When a tenant or a fault last did something that no plan could foresee. */
    disturbedAt: -Infinity,
  };
  const nodes = new ModelNodes(world);
  for (const i of range(nodeCount)) nodes.add(`n${i}`, paths?.[i]);
  return Object.assign(world, { nodes, leadership: new Leadership(sim, 2, fail, IDLE_PLANS) });
}
