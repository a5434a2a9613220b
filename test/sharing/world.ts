// The cluster of one sharing simulation: its profile, grants and nodes, drawn from a seed.
import { DISRUPTION_BUDGETS } from '../../src/api/resource.ts';
import { deviceClasses } from '../../src/sandbox/fleet.ts';
import { amounts, gpuProfile, grant, namespace, plainProfile, range } from '../builders.ts';
import { USER_FROM_ANNOTATION } from '../metering/builders.ts';
import { Leadership } from '../queue/leadership.ts';
import { ModelApi } from '../queue/model-api.ts';
import { topologyWith } from '../racks/domains.ts';
import { generator } from '../../src/api/random.ts';
import { StockScheduler } from '../../src/offline/simulate/scheduler.ts';
import { disruptionBudget, poolGrant, sharingSpec, treeThenPool } from './builders.ts';
import { IDLE_PLANS } from './entitled-waits.ts';
import { SYSTEM } from './model-machines.ts';
import { addNode, LEVELS } from './model-scheduler.ts';
import { MAX_GRACE_PERIOD, MIN_RUN_TIME } from './promises.ts';
import {
  DEFAULT_PROTECTION_TIME,
  doSharesFit,
  kindsOf,
  pathOf,
  PLAIN_SHARING,
  sidesOf,
} from './share-tree.ts';
import { H100S, MODELS, mostOf } from './true-holdings.ts';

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

/** The limits of the pool, of each side and of each user, by type. Users work in every team. */
function limitsOf(pick, traits) {
  const { hasModels, hasUsers, cap, scale } = traits;
  const types = hasModels ? ['gpu', H100S] : ['gpu'];
  const byType = (amountOf) => Object.fromEntries(types.map((type) => [type, amountOf(type)]));
  const shares = byType((type) => pick(SHARES[type]).map((share) => share * scale));
  const teams = Object.fromEntries(
    TEAMS.map((team, i) => [team, { ...byType((type) => shares[type][i]), 'gpu/preemptible': cap * scale }]),
  );
  const sides = sidesOf(traits, teams, types);
  const ofUser = () => ({
    ...byType((type) => pick(type === 'gpu' ? [2, 4] : [1, 2])),
    'gpu/preemptible': pick([2, 4, 6]),
  });
  const [everyUser, pool] = [ofUser(), byType((type) => POOL[type] * scale)];
  return {
    types,
    pool,
    teams,
    sides,
    users: hasUsers ? { [USER_WITH_GRANT]: ofUser(), bob: everyUser, eve: everyUser } : {},
    everyUser,
    doSharesFit: doSharesFit({ sides, pool, types }),
    keepFree: Object.fromEntries(Object.entries(traits.keepFree).filter(([type]) => types.includes(type))),
  };
}

/** The GPUs of each model's nodes where Berth places. Most are tight. */
const PLACED_SIZES = [[4], [4], [2, 2], [4, 2], [4, 4]];
/** Enough for the scheduler to score only a sample, and for Berth to be unable to name them all. */
const SMALL_NODES = 130;

/** An autoscaler starts with no more than it takes to publish each model's DRA devices. */
function nodeSizesOf(pick, { nodePool, isPlaced }) {
  if (isPlaced) return pick(PLACED_SIZES);
  return [nodePool === 'Autoscaled' ? 1 : POOL.gpu];
}

function addNodes(world) {
  const { nodePool, hasDra, nodeSizes, isWide } = world;
  for (const model of MODELS)
    for (const size of nodeSizes) {
      if (nodePool !== 'Autoscaled') addNode(world, { model, size, isDra: false });
      if (hasDra) addNode(world, { model, size, isDra: true });
    }
  for (let i = 0; isWide && i < SMALL_NODES; i++) addNode(world, { model: 'a100', size: 1, isDra: false });
}

/** What differs between runs. `scale` multiplies the pool and the teams' limits. */
function traitsOf(seed, random, pick) {
  const nodePool = [undefined, 'Fixed', 'Autoscaled'][seed % 3];
  const [hasModels, hasDra, hasUsers, showsNoAutoscaler] = range(4).map(() => random() < 0.5);
  const isPlaced = nodePool === 'Fixed' || (nodePool === undefined && showsNoAutoscaler);
  return {
    ...{ nodePool, showsNoAutoscaler, isPlaced, hasModels, hasDra, hasUsers, scale: 1 },
    hasFaults: seed % 4 === 0,
    nodeSizes: nodeSizesOf(pick, { nodePool, isPlaced }),
    isWide: isPlaced && seed % 10 === 0,
    /** Each team's limit of preemptible GPUs. */
    cap: pick([6, 8]),
    maxEnding: pick([undefined, undefined, 0, 1]),
    whenExhausted: pick(['Queue', 'Queue', 'Deny']),
  };
}

function sharingOf({ rebalanceAfter, maxProtectionTime, halfLife }, { sides, keepFree }) {
  const times = {
    minRunTime: MIN_RUN_TIME,
    maxGracePeriod: MAX_GRACE_PERIOD,
    rebalanceAfter,
    maxProtectionTime,
    halfLife,
  };
  const given = Object.entries(times).filter(([, time]) => time !== undefined);
  return {
    ...Object.fromEntries(given.map(([field, time]) => [field, `${time}ms`])),
    shares: kindsOf(sides),
    keepFree: amounts(keepFree),
  };
}

/** `given` has the traits that are not left to the seed. */
export function worldOf(seed, given = {}) {
  const sim = new ModelApi(seed);
  // The cluster and its tenants have a generator of their own, so that a change to Berth moves only the timing of a seed.
  const random = generator(~seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const traits = { ...traitsOf(seed, random, pick), ...PLAIN_SHARING, ...given };
  const { nodePool, whenExhausted, hasFaults, hasModels, hasDra, hasUsers, maxEnding } = traits;
  const { everyUser, ...limits } = limitsOf(pick, traits);
  const labelsOf = (team) =>
    Object.fromEntries(pathOf(limits, team).map(({ kind, name }) => [kind.toLowerCase(), name]));
  const spec = {
    nodePool,
    whenExhausted,
    ...(traits.hasRacks && { topology: topologyWith(LEVELS) }),
    ...(hasModels && { models: gpuProfile().spec.models.filter(({ name }) => MODELS.includes(name)) }),
    consumers: [
      ...(hasUsers ? [{ kind: 'User', name: '{{ user }}' }] : []),
      ...treeThenPool(kindsOf(limits.sides)),
    ],
  };
  const objects = [
    (hasModels ? gpuProfile : plainProfile)(sharingSpec(sharingOf(traits, limits), spec)),
    poolGrant(limits.pool),
    namespace(SYSTEM, {}),
    ...TEAMS.map((team) => namespace(team, labelsOf(team))),
    ...limits.sides.map((side) => grant(side.name, side.limits, { kind: side.kind })),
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
    ...{ sim, random, pick, ...traits, ...limits, fail, run },
    /** Unlike `hasFaults`, it stays as it is once the faults have ended. */
    isOrderly: !hasFaults,
    /** The chance that the leader dies while it starts a group that takes either model. */
    crashesAtStart: hasFaults ? 0.3 : 0,
    /** How far behind the leader's decision may be when it is carried out. */
    lag: hasFaults ? 110_000 : 5000,
    protectionTime: traits.maxProtectionTime ?? DEFAULT_PROTECTION_TIME,
    nodes: [],
    scheduler: new StockScheduler(sim.random),
    /** By uid, the pods that the scheduler, the autoscaler or the controller of DRA claims is at work on. */
    busyWith: new Set(),
    /** The DRA claims whose allocation is on its way to the API server. */
    allocating: new Set(),
    workloads: [],
    /** When a team's use fell other than by eviction, and by how much of each type. */
    falls: [],
    noteFall(workload) {
      const amounts = Object.fromEntries(world.types.map((type) => [type, mostOf(workload, type)]));
      world.falls.push({ team: workload.team, at: sim.time, amounts });
    },
    /** When a node's room last changed in a way that no plan could foresee. */
    disturbedAt: -Infinity,
    /** When a workload was last added or stopped. */
    demandChangedAt: 0,
    /** How long an evicted pod takes to end, where that is not up to its grace. */
    timeToEnd: undefined,
    /** The uids of the pods that Berth has decided to evict, with the rest of their groups. */
    doomed: new Set(),
    /** By workload. It stays empty in a run with faults, where a leader's view may be of any age. */
    entitledSince: new Map(),
    /** As that, with the units for which a sibling's loans must first leave their department's `gpu/preemptible`. */
    owedSince: new Map(),
    lastEvictedAt: 0,
    victimsEndAt: 0,
    onceEntitled: new Set(),
  };
  addNodes(world);
  const leadership = new Leadership(sim, hasFaults ? 2 : 1, fail, IDLE_PLANS);
  leadership.showsNoAutoscaler = traits.showsNoAutoscaler;
  return Object.assign(world, { leadership });
}
