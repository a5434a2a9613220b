// [CASES=NAME,...] [ROUNDS=N] npm run bench -- racks: what placing by topology costs the planner. It runs the built code.
import { DEFAULT_INSTALLATION } from '../dist/api/names.js';
import { systemClock } from '../dist/kube/clock.js';
import { OfflineCluster } from '../dist/offline/cluster.js';
import { groupBy } from '../src/api/collections.ts';
import { ANNOTATIONS } from '../src/api/keys.ts';
import { topologyRequestOf } from '../src/api/topology.ts';
import { H100, labelsOf, simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, namespace, pod, range } from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { generator } from '../src/api/random.ts';
import { clusterOf, planOnce } from './planner.ts';
import { chosenBy, percentile, spread, table } from './report.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const [UNITS, NODES, GROUP_SIZE, WAITING_GROUPS] = [20_000, 5000, 1000, 200];
const NODE_SIZE = 8;
/** The nodes in one domain of each level. */
const DOMAIN_SIZES = { hall: 1280, block: 256, rack: 16 };
const LEVELS = Object.keys(DOMAIN_SIZES).map((name) => ({ name, nodeLabel: `example.com/${name}` }));

/** The names of blocks repeat between halls, and those of racks between blocks. */
function levelLabelsAt(node) {
  const labels = LEVELS.map(({ name, nodeLabel }, depth) => {
    const inParent = depth === 0 ? node : node % DOMAIN_SIZES[LEVELS[depth - 1].name];
    return [nodeLabel, `${name}-${Math.floor(inParent / DOMAIN_SIZES[name])}`];
  });
  return Object.fromEntries(labels);
}

function addTeam(cluster, team) {
  cluster.store(namespace(team));
  cluster.store(grant(team, { gpu: NODE_SIZE * NODES, 'gpu/h100': NODE_SIZE * NODES }));
}

/** `gpusInUse` is asked once for each node, and is given a seeded number from 0 up to 1. */
function clusterWith(gpusInUse) {
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, strictLog);
  cluster.store(gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', topology: LEVELS }));
  addTeam(cluster, 'running');
  const random = generator(1);
  for (const i of range(NODES))
    cluster.store(simulatedNode(`n${i}`, { ...labelsOf(H100), ...levelLabelsAt(i) }, { [GPU]: NODE_SIZE }));
  for (const i of range(NODES)) {
    const gpus = gpusInUse(random());
    if (gpus > 0) cluster.store(pod('running', `r${i}`, { gpus, nodeName: `n${i}` }));
  }
  return cluster;
}

/** The gated pods of an Indexed Job, in a team of their own that has ample quota. */
function addGroup(cluster, name, size, { gpus = NODE_SIZE, cpu = 8, annotations = {} } = {}) {
  addTeam(cluster, name);
  const target = { kind: 'Group.berth.dev', name };
  const terms = {
    group: { ...target, size },
    prepaidAs: target,
    topology: topologyRequestOf({ annotations }),
  };
  for (const i of range(size)) {
    const metadata = {
      labels: { 'batch.kubernetes.io/job-completion-index': String(i) },
      annotations: { ...annotations, [ANNOTATIONS.workload]: JSON.stringify(terms) },
      ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: name, controller: true }],
    };
    const requests = { cpu: String(cpu) };
    cluster.store(pod(name, `${name}-${i}`, { gpus, requests, gates: ['berth.dev/quota'], metadata }));
  }
}

const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

function describeStarts(steps) {
  return `${counted(steps.filter(({ type }) => type === 'release' || type === 'startGroup').length, 'unit')} released`;
}

/** A plan that did not place the group has not done the work that is being timed. */
function describeDomains(steps) {
  const members = steps.find(({ type }) => type === 'startGroup')?.members ?? [];
  const nodes = members.flatMap(({ placement }) => (placement?.node ? Number(placement.node.slice(1)) : []));
  if (nodes.length !== GROUP_SIZE)
    throw new Error(
      `only ${nodes.length} pods got a node: ${JSON.stringify(steps.map(({ reason }) => reason))}`,
    );
  return Object.entries({ ...DOMAIN_SIZES, node: 1 })
    .map(([level, size]) => counted(new Set(nodes.map((node) => Math.floor(node / size))).size, level))
    .join(', ');
}

function describeWaits(steps) {
  const waits = steps.filter(({ type }) => type === 'wait');
  if (waits.length !== WAITING_GROUPS)
    throw new Error(`${waits.length} groups wait, and not ${WAITING_GROUPS}`);
  return [...groupBy(waits, ({ reason }) => reason.code)]
    .map(([code, { length }]) => `${length} ${code}`)
    .join(', ');
}

const wholePlan = (title, profile) => ({
  title,
  build: () => clusterOf(UNITS, NODES, { profile, labelsAt: levelLabelsAt }),
  describe: describeStarts,
});

const oneGroup = (title, gpusInUse, options) => ({
  title,
  build() {
    const cluster = clusterWith(gpusInUse);
    addGroup(cluster, 'train', GROUP_SIZE, options);
    return cluster;
  },
  describe: describeDomains,
});

/** No two groups ask for the same CPU, so none can reuse what was worked out for another. */
const waitingGroups = (title, remembers) => ({
  title,
  remembers,
  build() {
    const cluster = clusterWith(() => NODE_SIZE);
    const [sizes, annotations] = [[2, 4, 8, 12, 16], { [ANNOTATIONS.requireTopology]: 'rack' }];
    for (const i of range(WAITING_GROUPS))
      addGroup(cluster, `g${i}`, sizes[i % sizes.length], { cpu: 8 + i, annotations });
    return cluster;
  },
  describe: describeWaits,
});

const halfBusy = (chance) => (chance < 0.5 ? NODE_SIZE : 0);

const CASES = {
  plain: wholePlan('20,000 units, with no `topology`', {}),
  levels: wholePlan('20,000 units, in three levels', { topology: LEVELS }),
  empty: oneGroup('1,000 pods of 8 GPUs, on empty nodes', () => 0),
  busy: oneGroup('1,000 pods of 8 GPUs, with half of the nodes busy', halfBusy),
  small: oneGroup(
    '1,000 pods of 1 GPU, on partly used nodes',
    (chance) => Math.floor(chance * (NODE_SIZE + 1)),
    { gpus: 1 },
  ),
  segments: oneGroup('1,000 pods of 8 GPUs in segments of 8, with half of the nodes busy', halfBusy, {
    annotations: { [ANNOTATIONS.segmentSize]: '8', [ANNOTATIONS.segmentTopology]: 'rack' },
  }),
  waiting: waitingGroups('200 groups begin to wait for a rack', false),
  kept: waitingGroups('200 groups go on waiting for a rack', true),
};

/** Builds a case and makes its first plan, which fills the caches that last until the hardware changes. */
function prepare(key) {
  const { title, build, describe, remembers } = CASES[key];
  const [cluster, steps] = [build(), []];
  let memory;
  const first = planOnce(cluster, {
    onStep: (step) => steps.push(step),
    onDone: (next) => (memory = remembers ? next : undefined),
  });
  const outcome = describe(steps);
  console.error(`${key}: ${outcome}`);
  return { key, title, outcome, first, plans: [], plan: () => planOnce(cluster, { memory }) };
}

export function racks() {
  const cases = chosenBy('CASES', CASES).map(prepare);
  // The cases take turns, and ratios are taken round by round, since the machine's speed drifts.
  for (let round = 0; round < ROUNDS; round++) for (const { plans, plan } of cases) plans.push(plan());
  const plain = cases.find(({ key }) => key === 'plain');
  const ratioOf = (plans) =>
    percentile(
      plans.map(({ time }, round) => time / plain.plans[round].time),
      0.5,
    );
  const rows = cases.map(({ title, outcome, first, plans }) => [
    title,
    outcome,
    spread(plans.map(({ time }) => time)),
    plain ? `${ratioOf(plans).toFixed(3)}x` : '',
    spread(plans.map(({ stall }) => stall)),
    `${first.time.toFixed(0)}; ${first.stall.toFixed(0)}`,
  ]);
  const head = [
    'Among 5,000 nodes',
    'Outcome',
    'One plan, ms',
    'Of the first row',
    'Longest without a pause, ms',
    'First plan; its longest, ms',
  ];
  console.log(table(head, rows));
}
