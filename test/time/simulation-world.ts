// The cluster and the jobs of one seed of the simulation of time. Times are in seconds.
import { A100, H100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, namespace, ON_A100, ON_H100, plainProfile, range } from '../builders.ts';
import { sum } from '../queue/true-usage.ts';
import { generator } from '../../src/api/random.ts';
import { poolGrant, TEAM_THEN_POOL } from '../sharing/builders.ts';

export const BEGINNING = Date.parse('2030-01-01T00:00:00Z') / 1000;
export const MIN_RUN_TIME = 600;
export const TIME_TO_BIND = 60;
const RACK_LABEL = 'example.com/rack';
const AMPLE = 1000;

/**
 * `scarce` is `quota`, `nodes` or `both`. Without scarce nodes, Berth does not choose them. With the `pace` of `exact`,
 * pods use all that Berth allows for: the time to bind, their limit and their grace. With `prompt` they bind at once, with
 * `late` at any time within that, and with `early` some also end early.
 */
function traitsOf(random, pick) {
  const scarce = pick(['quota', 'nodes', 'both']);
  const hasSharing = random() < 0.25;
  return {
    scarce,
    hasSharing,
    pace: pick(['exact', 'exact', 'exact', 'prompt', 'late', 'early']),
    teamCount: hasSharing ? pick([2, 3]) : pick([1, 2, 3]),
    hasModels: random() < 0.4,
    hasRacks: scarce !== 'quota' && random() < 0.35,
    hasUsers: scarce !== 'nodes' && random() < 0.3,
    hasUnlimited: random() < 0.3,
  };
}

/** Each is a limit on one `type`, for the jobs that have all that `of` has. Under sharing, a team's is for its firm jobs. */
function limitsOf(pick, { scarce, hasSharing, hasModels, hasUsers }, teams, nodes) {
  const size = sum(nodes, ({ gpus }) => gpus);
  const isQuotaScarce = scarce !== 'nodes';
  const share = () =>
    hasSharing ? Math.floor(size / teams.length) : isQuotaScarce ? pick([8, 12, 16]) : AMPLE;
  const ofTeams = teams.flatMap((team) => {
    const [of, gpus] = [{ team, ...(hasSharing && { isPreemptible: false }) }, share()];
    const h100s = { of, type: 'gpu/h100', amount: isQuotaScarce ? Math.min(gpus, pick([4, 8])) : gpus };
    return [{ of, type: 'gpu', amount: gpus }, ...(hasModels ? [h100s] : [])];
  });
  const pool = [
    { of: {}, type: 'gpu', amount: scarce === 'nodes' ? 2 * size : size },
    ...(hasModels ? [{ of: {}, type: 'gpu/h100', amount: size }] : []),
  ];
  const ofUsers = ['ada', 'bob'].flatMap((user) =>
    (hasSharing ? [false, true] : [undefined]).map((isPreemptible) => ({
      of: { user, ...(hasSharing && { isPreemptible }) },
      type: 'gpu',
      amount: pick([4, 8]),
    })),
  );
  return [...ofTeams, ...(hasSharing ? pool : []), ...(hasUsers ? ofUsers : [])];
}

function jobsOf(random, pick, traits, teams) {
  const { pace, hasSharing, hasModels, hasRacks, hasUsers, hasUnlimited } = traits;
  let time = BEGINNING;
  return range(pick([10, 14, 18])).map((id) => {
    const size = pick([1, 1, 1, 1, 2, 2, 3]);
    const limit = pick([300, 600, 1200, 3600, 7200]) + pick(range(120));
    const grace = pick([30, 30, 0, 120]);
    const isUnlimited = hasUnlimited && random() < 0.15;
    return {
      id,
      size,
      grace,
      submittedAt: (time += pick([1, 1, 10, 60, 300, 900])),
      team: pick(teams),
      user: hasUsers ? pick(['ada', 'bob']) : undefined,
      isPreemptible: hasSharing && random() < 0.6,
      gpus: pick(size > 1 ? [2, 4, 4, 8] : [1, 1, 2, 2, 4, 4, 8]),
      model: hasModels ? pick([undefined, 'h100', 'a100']) : undefined,
      needsRack: hasRacks && size > 1 && random() < 0.7,
      limit: isUnlimited ? undefined : limit,
      bindsAfter: { exact: TIME_TO_BIND, prompt: 0 }[pace] ?? pick([0, 5, 30, 59, TIME_TO_BIND]),
      runsFor: pace === 'early' && random() < 0.6 ? Math.ceil(random() * limit) : limit + grace,
    };
  });
}

export function worldOf(seed, given = {}) {
  const random = generator(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const traits = { ...traitsOf(random, pick), ...given };
  const teams = ['a', 'b', 'c'].slice(0, traits.teamCount);
  const nodes = range(pick([2, 3, 4, 5])).map((i) => ({
    name: `n${i}`,
    gpus: pick([4, 8, 8]),
    model: traits.hasModels && i % 2 === 1 ? 'a100' : 'h100',
    rack: `rack-${Math.floor(i / (traits.hasModels ? 3 : 2))}`,
  }));
  const limits = limitsOf(pick, traits, teams, nodes);
  const jobs = jobsOf(random, pick, traits, teams);
  return { teams, nodes, limits, jobs, isPlaced: traits.scarce !== 'quota', ...traits };
}

export function* objectsOf({ teams, nodes, limits, isPlaced, hasSharing, hasModels, hasRacks, hasUsers }) {
  yield (hasModels ? gpuProfile : plainProfile)({
    consumers: [
      ...(hasUsers ? [{ kind: 'User', name: '{{ user }}' }] : []),
      ...TEAM_THEN_POOL.slice(0, hasSharing ? 2 : 1),
    ],
    whenExhausted: 'Queue',
    nodePool: isPlaced ? 'Fixed' : 'Autoscaled',
    sharing: hasSharing ? { pool: 'Cluster', minRunTime: `${MIN_RUN_TIME}s` } : undefined,
    topology: hasRacks ? [{ name: 'rack', nodeLabel: RACK_LABEL }] : undefined,
  });
  for (const { name, gpus, model, rack } of nodes) {
    const labels = { ...labelsOf(model === 'h100' ? H100 : A100), [RACK_LABEL]: rack };
    yield simulatedNode(name, labels, { [GPU]: isPlaced ? gpus : AMPLE });
  }
  const allowancesOf = (team, user) => ({
    ...(hasModels && { 'gpu/h100': AMPLE }),
    ...(hasSharing && (team ?? user) && { 'gpu/preemptible': AMPLE }),
    ...Object.fromEntries(
      limits
        .filter(({ of }) => of.team === team && of.user === user)
        .map(({ of, type, amount }) => [of.isPreemptible ? 'gpu/preemptible' : type, amount]),
    ),
  });
  for (const team of teams) yield* [namespace(team), grant(team, allowancesOf(team))];
  for (const user of hasUsers ? ['ada', 'bob'] : [])
    yield grant(user, allowancesOf(undefined, user), { kind: 'User' });
  if (hasSharing) yield poolGrant(allowancesOf());
}

/** What `ModelCluster.enqueue` needs of a job. */
export const templateOf = ({ team, user, isPreemptible, size, gpus, model, needsRack, limit, grace }) => ({
  namespace: team,
  pods: range(size).map(() => ({
    gpus,
    activeDeadlineSeconds: limit,
    terminationGracePeriodSeconds: grace,
    ...{ h100: ON_H100, a100: ON_A100 }[model],
  })),
  terms: { user, preemptible: isPreemptible || undefined },
  annotations: needsRack ? { 'berth.dev/require-topology': 'rack' } : undefined,
});
