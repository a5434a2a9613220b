// The cluster of one sharing simulation: its profile, grants and nodes, drawn from a seed.
import { DISRUPTION_BUDGETS } from '../../src/api/resource.ts';
import { deviceClasses } from '../../src/sandbox/fleet.ts';
import { gpuProfile, grant, namespace, plainProfile, range } from '../builders.ts';
import { USER_FROM_ANNOTATION } from '../metering/builders.ts';
import { Leadership } from '../queue/leadership.ts';
import { ModelApi } from '../queue/model-api.ts';
import { sum } from '../queue/true-usage.ts';
import { generator } from '../random.ts';
import { StockScheduler } from '../stock-scheduler.ts';
import { disruptionBudget, poolGrant, sharingSpec, TEAM_THEN_POOL } from './builders.ts';
import { addNode } from './model-scheduler.ts';
import { MAX_GRACE_PERIOD, MIN_RUN_TIME } from './promises.ts';
import { H100S, MODELS } from './true-holdings.ts';

export const TEAMS = ['a', 'b', 'c'];
/** The other users have the default. */
export const USER_WITH_GRANT = 'ada';
const POOL = { gpu: 8, [H100S]: 4 };
/** The share of each team. The last of each type add up to more than the pool. */
const SHARES = {
  gpu: [
    [4, 2, 2],
    [4, 4, 0],
    [3, 3, 2],
    [4, 4, 4],
  ],
  [H100S]: [
    [2, 1, 1],
    [2, 2, 0],
    [4, 0, 0],
    [2, 2, 2],
  ],
};

/** The limits of the pool, of each team and of each user, by type. Users work in every team. */
function limitsOf(pick, { hasModels, hasUsers }) {
  const types = hasModels ? ['gpu', H100S] : ['gpu'];
  const byType = (amountOf) => Object.fromEntries(types.map((type) => [type, amountOf(type)]));
  const [amounts, cap] = [byType((type) => pick(SHARES[type])), pick([6, 8])];
  const teams = TEAMS.map((team, i) => [
    team,
    { ...byType((type) => amounts[type][i]), 'gpu/preemptible': cap },
  ]);
  const ofUser = () => ({
    ...byType((type) => pick(type === 'gpu' ? [2, 4] : [1, 2])),
    'gpu/preemptible': pick([2, 4, 6]),
  });
  const everyUser = ofUser();
  return {
    types,
    pool: byType((type) => POOL[type]),
    teams: Object.fromEntries(teams),
    users: hasUsers ? { [USER_WITH_GRANT]: ofUser(), bob: everyUser, eve: everyUser } : {},
    everyUser,
    doSharesFit: types.every((type) => sum(amounts[type], Number) <= POOL[type]),
  };
}

/** `Fixed` nodes are tight. An autoscaler starts with no more than it takes to publish each model's DRA devices. */
function addNodes(world) {
  const { nodePool, hasDra } = world;
  for (const model of MODELS) {
    const size = { Fixed: POOL.gpu / 2, Autoscaled: 1 }[nodePool] ?? POOL.gpu;
    if (nodePool !== 'Autoscaled') addNode(world, { model, size, isDra: false });
    if (hasDra) addNode(world, { model, size, isDra: true });
  }
}

export function worldOf(seed) {
  const sim = new ModelApi(seed);
  // The cluster and its tenants have a generator of their own, so that a change to Berth moves only the timing of a seed.
  const random = generator(~seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const hasFaults = seed % 4 === 0;
  const nodePool = [undefined, 'Fixed', 'Autoscaled'][seed % 3];
  const [hasModels, hasDra, hasUsers] = range(3).map(() => random() < 0.5);
  const { everyUser, doSharesFit, ...limits } = limitsOf(pick, { hasModels, hasUsers });
  const maxEnding = pick([undefined, undefined, 0, 1]);
  const spec = {
    nodePool,
    whenExhausted: pick(['Queue', 'Queue', 'Deny']),
    ...(hasModels && { models: gpuProfile().spec.models.filter(({ name }) => MODELS.includes(name)) }),
    ...(hasUsers && { consumers: [{ kind: 'User', name: '{{ user }}' }, ...TEAM_THEN_POOL] }),
  };
  const sharing = { minRunTime: `${MIN_RUN_TIME}ms`, maxGracePeriod: `${MAX_GRACE_PERIOD}ms` };
  const objects = [
    (hasModels ? gpuProfile : plainProfile)(sharingSpec(sharing, spec)),
    poolGrant(limits.pool),
    ...TEAMS.flatMap((team) => [namespace(team), grant(team, limits.teams[team])]),
    ...(hasUsers
      ? [
          USER_FROM_ANNOTATION,
          grant('*', everyUser, { kind: 'User', name: 'every-user' }),
          grant(USER_WITH_GRANT, limits.users[USER_WITH_GRANT], { kind: 'User' }),
        ]
      : []),
    ...(hasDra ? deviceClasses() : []),
    ...(maxEnding === undefined
      ? []
      : TEAMS.map((team) => disruptionBudget(team, 'keep', { protected: 'true' }, { allowed: maxEnding }))),
  ];
  for (const object of objects) sim.write(object);
  sim.kinds = [...sim.kinds, DISRUPTION_BUDGETS];
  let failure;
  const fail = (problem) => (failure ??= new Error(`${problem}, at ${Math.round(sim.time)} ms`));
  const run = async (duration) => {
    await sim.run(duration, () => failure);
    if (failure) throw failure;
  };
  const world = {
    ...{
      sim,
      random,
      pick,
      hasFaults,
      nodePool,
      hasModels,
      hasDra,
      hasUsers,
      maxEnding,
      ...limits,
      fail,
      run,
    },
    doSharesFit,
    /** Unlike `hasFaults`, it stays as it is once the faults have ended. */
    isOrderly: !hasFaults,
    /** The chance that the leader dies while it starts a group that takes either model. */
    crashesAtStart: hasFaults ? 0.3 : 0,
    /** How far behind the leader's decision may be when it is carried out. */
    lag: hasFaults ? 110_000 : 5000,
    nodes: [],
    scheduler: new StockScheduler(sim.random),
    /** By uid, the pods that the scheduler, the autoscaler or the controller of DRA claims is at work on. */
    busyWith: new Set(),
    /** The DRA claims whose allocation is on its way to the API server. */
    allocating: new Set(),
    workloads: [],
    /** When a team's use fell other than by eviction, and by how much of each type. */
    falls: [],
    /** The uids of the pods that Berth has decided to evict, with the rest of their groups. */
    doomed: new Set(),
    /** By workload. It stays empty in a run with faults, where a leader's view may be of any age. */
    entitledSince: new Map(),
    lastEvictedAt: 0,
    victimsEndAt: 0,
    onceEntitled: new Set(),
  };
  addNodes(world);
  return Object.assign(world, { leadership: new Leadership(sim, hasFaults ? 2 : 1, fail) });
}
