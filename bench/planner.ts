// The planner alone. It runs the built code, as tsx adds work to every closure.
import { DEFAULT_INSTALLATION } from '../dist/api/names.js';
import { grantedCondition } from '../dist/api/quota-claim.js';
import { systemClock } from '../dist/kube/clock.js';
import { OfflineCluster } from '../dist/offline/cluster.js';
import { NO_MEMORY, plan } from '../dist/queue/planner.js';
import { queueSnapshotOf } from '../dist/state/queue-snapshot.js';
import { A100, H100, labelsOf, simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, namespace, pod, range, reservation } from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { runningOn } from '../test/sharing/builders.ts';
import { percentile, spread, table } from './report.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 9);
const UNITS_PER_TEAM = 100;
const [HOSTNAME, ZONE] = ['kubernetes.io/hostname', 'topology.kubernetes.io/zone'];

/** A team has quota for half of what it asks for and few H100s, and the nodes have room for less than that. */
export function clusterOf(
  units,
  nodes,
  { profile = {}, labelsAt = () => ({}), limitOf = () => undefined } = {},
) {
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, strictLog);
  cluster.store(gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', ...profile }));
  for (const i of range(nodes))
    cluster.store(
      simulatedNode(
        `n${i}`,
        { ...labelsOf(i % 2 ? H100 : A100), [ZONE]: `zone${i % 3}`, ...labelsAt(i) },
        { [GPU]: 8 },
      ),
    );
  for (const team of range(units / UNITS_PER_TEAM).map((i) => `t${i}`)) {
    cluster.store(namespace(team));
    cluster.store(grant(team, { gpu: 240, 'gpu/h100': 16 }));
  }
  for (const i of range(units)) {
    const [team, turn] = [`t${i % (units / UNITS_PER_TEAM)}`, Math.floor(i / (units / UNITS_PER_TEAM))];
    const target = { kind: 'Group.berth.dev', name: `g${i}` };
    const annotations = {
      'berth.dev/workload': JSON.stringify({ group: { ...target, size: 4 }, prepaidAs: target }),
    };
    const isGroup = turn % 10 === 0;
    for (const member of range(isGroup ? 4 : 1))
      cluster.store(
        pod(team, `p${i}-${member}`, {
          gpus: 2 ** (turn % 4),
          gates: ['berth.dev/quota'],
          activeDeadlineSeconds: limitOf(i),
          metadata: isGroup ? { annotations } : {},
        }),
      );
  }
  return cluster;
}

/** Thirty pods on each node, one of which holds a GPU, with labels of their own as a Job's pods have. */
function addRunningPods(cluster, nodes) {
  cluster.store(namespace('services', {}));
  for (const i of range(nodes * 30)) {
    const metadata = { labels: { app: `app${i % 5000}`, index: String(Math.floor(i / 5000)) } };
    const gpus = i < nodes ? 1 : undefined;
    cluster.store(
      pod('services', `r${i}`, { gpus, requests: { cpu: '2' }, nodeName: `n${i % nodes}`, metadata }),
    );
  }
}

/** One team's pods, half running and half queued. Each has other terms, at the limits or far past them, about every namespace. */
function addAffinities(cluster, nodes) {
  cluster.store(namespace('heavy'));
  cluster.store(grant('heavy', { gpu: 240, 'gpu/h100': 240 }));
  for (const i of range(200)) {
    const size = i % 4 < 2 ? 1 : 10;
    const absent = (count) => range(count).map((j) => ({ key: `k${i}-${j}`, operator: 'DoesNotExist' }));
    const terms = range(8 * size).map((j) => ({
      topologyKey: j % 2 ? ZONE : HOSTNAME,
      namespaceSelector: {},
      labelSelector: { matchExpressions: [...absent(15), { key: `none${j}`, operator: 'Exists' }] },
    }));
    const affinity = {
      podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: terms },
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchExpressions: absent(240 * size) }],
        },
      },
    };
    const place = i % 2 ? { nodeName: `n${i % nodes}` } : { gates: ['berth.dev/quota'] };
    cluster.store(pod('heavy', `h${i}`, { gpus: 1, affinity, ...place }));
  }
}

/** Groups that run a pod of 4 GPUs on each node, but for every fiftieth pod, which has been lost. */
function addStartedGroups(cluster, nodes, size) {
  cluster.store(namespace('training'));
  cluster.store(grant('training', { gpu: 4 * nodes, 'gpu/h100': 4 * nodes }));
  for (const group of range(nodes / size)) {
    const target = { kind: 'Group.berth.dev', name: `s${group}` };
    const annotations = {
      'berth.dev/workload': JSON.stringify({ group: { ...target, size }, prepaidAs: target }),
    };
    const own = range(size).map((i) => group * size + i);
    for (const i of own.filter((one) => one % 50 > 0)) {
      const member = pod('training', `s${i}`, { gpus: 4, nodeName: `n${i}`, metadata: { annotations } });
      cluster.store({ ...member, status: { phase: 'Running' } });
    }
    const claim = reservation('training', target.name, { gpu: 4 * size, 'gpu/h100': 4 * size });
    cluster.store({
      ...claim,
      metadata: {
        ...claim.metadata,
        labels: { 'berth.dev/group-claim': 'true' },
        annotations: { 'berth.dev/group-state': JSON.stringify({ podsVersion: 0, size }) },
      },
      spec: { ...claim.spec, resourceRef: { apiGroup: 'berth.dev', kind: 'Group', name: target.name } },
      status: { conditions: [grantedCondition('held')] },
    });
  }
}

/** The teams' pods hold all but the `idle` GPUs of each node, and have run for up to an hour. */
function addHolders(cluster, units, nodes, limitOf, idle) {
  for (const i of range(nodes * 2)) {
    const node = Math.floor(i / 2);
    const options = { gpus: i % 2 ? 4 - idle : 4, activeDeadlineSeconds: limitOf(i) };
    const holder = pod(`t${node % (units / UNITS_PER_TEAM)}`, `h${i}`, options);
    cluster.store(runningOn(holder, `n${node}`, Date.now() - (i % 60) * 60_000));
  }
}

/** Times one plan, and the longest that it ran without a chance to pause. `onDone` gets what the next must remember. */
export function planOnce({ view }, { memory = NO_MEMORY, onStep = () => {}, onDone = () => {} } = {}) {
  const started = performance.now();
  let [last, stall, released] = [started, 0, 0];
  for (const planning = plan(queueSnapshotOf(view, { workloads: new Map(), mayEvict: true }), memory); ;) {
    const { done, value } = planning.next();
    const now = performance.now();
    [last, stall] = [now, Math.max(stall, now - last)];
    if (done) {
      onDone(value);
      return { time: last - started, stall, released };
    }
    if (value?.type === 'release' || value?.type === 'startGroup') released++;
    if (value) onStep(value);
  }
}

export function planner() {
  const rows = [];
  let smallest;
  function measure(units, nodes, others, cluster) {
    const plans = range(ROUNDS + 2)
      .map(() => planOnce(cluster))
      .slice(2);
    const times = plans.map(({ time }) => time);
    smallest ??= percentile(times, 0.5);
    rows.push([
      ...[units, nodes].map((count) => count.toLocaleString('en')),
      others,
      plans[0].released.toLocaleString('en'),
      spread(times),
      `${(percentile(times, 0.5) / smallest).toFixed(1)}x`,
      spread(plans.map(({ stall }) => stall)),
    ]);
    console.error(rows.at(-1).join(', '));
  }
  // The first plans of a process are slow, whatever their size.
  const small = clusterOf(2000, 500);
  for (let i = 0; i < 10; i++) planOnce(small);
  measure(2000, 500, 'None', small);
  const [units, nodes] = [20_000, 5000];
  const cluster = clusterOf(units, nodes);
  measure(units, nodes, 'None', cluster);
  addRunningPods(cluster, nodes);
  measure(units, nodes, '150,000 running', cluster);
  addAffinities(cluster, nodes);
  measure(units, nodes, "Those, and one team's 200 with huge affinities", cluster);
  for (const size of [5, nodes]) {
    const training = clusterOf(2000, nodes);
    addStartedGroups(training, nodes, size);
    measure(2000, nodes, `Running in groups of ${size.toLocaleString('en')}`, training);
  }
  console.log(
    table(
      [
        'Units',
        'Nodes',
        'Other pods',
        'Released',
        'One plan, ms',
        'Of the smallest',
        'Longest without a pause, ms',
      ],
      rows,
    ),
  );
}

/**
 * A plan with a time limit of 2 to 24 hours on every pod, against one of the same cluster with none. They take turns.
 * With no idle GPU, the difference is the estimates alone. With some, the plan also backfills.
 */
export function estimates() {
  const rows = [
    [2000, 500, 0],
    [20_000, 5000, 0],
    [2000, 500, 2],
    [20_000, 5000, 2],
  ].map(([units, nodes, idle]) => {
    const clusters = [() => undefined, (i) => 3600 * (2 + ((7 * i) % 23))].map((limitOf) => {
      const cluster = clusterOf(units, nodes, { limitOf });
      addHolders(cluster, units, nodes, limitOf, idle);
      return cluster;
    });
    const counts = { estimated: 0, backfilled: 0 };
    planOnce(clusters[1], {
      onStep({ start, backfill }) {
        if (start?.at !== undefined) counts.estimated++;
        if (backfill) counts.backfilled++;
      },
    });
    // The first plans of a process are slow, whatever their size.
    const warmUp = units > 2000 ? 1 : 5;
    const rounds = range(warmUp + ROUNDS).map(() => clusters.map((cluster) => planOnce(cluster)));
    const [without, limited] = [0, 1].map((side) => rounds.slice(warmUp).map((round) => round[side]));
    const timesOf = (plans) => plans.map(({ time }) => time);
    const row = [
      ...[units, nodes, idle, counts.estimated, counts.backfilled].map((count) => count.toLocaleString('en')),
      spread(timesOf(without)),
      spread(timesOf(limited)),
      `${(percentile(timesOf(limited), 0.5) / percentile(timesOf(without), 0.5)).toFixed(2)}x`,
      spread(limited.map(({ stall }) => stall)),
    ];
    console.error(row.join(', '));
    return row;
  });
  console.log(
    table(
      [
        'Units',
        'Nodes',
        'Idle GPUs on each',
        'Estimates',
        'Backfilled',
        'No limits, ms',
        'With limits, ms',
        'Ratio',
        'Longest without a pause, ms',
      ],
      rows,
    ),
  );
}
