// The planner alone. It runs the built code, as tsx adds work to every closure.
import { DEFAULT_INSTALLATION } from '../dist/api/names.js';
import { systemClock } from '../dist/kube/clock.js';
import { OfflineCluster } from '../dist/offline/cluster.js';
import { planAtOnce } from '../dist/queue/planner.js';
import { queueSnapshotOf } from '../dist/state/queue-snapshot.js';
import { A100, H100, labelsOf, simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, namespace, pod, range } from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { percentile, spread, table } from './report.ts';

const ROUNDS = 9;
const UNITS_PER_TEAM = 100;

/** A team has quota for half of what it asks for and few H100s, and the nodes have room for less than that. */
function clusterOf(units, nodes) {
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, strictLog);
  cluster.store(gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }));
  for (const i of range(nodes))
    cluster.store(simulatedNode(`n${i}`, labelsOf(i % 2 ? H100 : A100), { [GPU]: 8 }));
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
          metadata: isGroup ? { annotations } : {},
        }),
      );
  }
  return cluster;
}

export function planner() {
  const sizes = [
    [2000, 500],
    [20_000, 5000],
  ].map(([units, nodes]) => ({ units, nodes, cluster: clusterOf(units, nodes), times: [], steps: [] }));
  for (const round of range(ROUNDS + 2)) {
    for (const size of sizes) {
      const started = performance.now();
      size.steps = planAtOnce(queueSnapshotOf(size.cluster.view, { workloads: new Map() })).steps;
      if (round >= 2) size.times.push(performance.now() - started);
    }
  }
  const rows = sizes.map(({ units, nodes, times, steps }) => [
    ...[units, nodes, steps.filter(({ type }) => type !== 'wait').length].map((count) =>
      count.toLocaleString('en'),
    ),
    spread(times),
    `${(percentile(times, 0.5) / percentile(sizes[0].times, 0.5)).toFixed(1)}x`,
  ]);
  console.log(table(['Units', 'Nodes', 'Released', 'One plan, ms', 'Of the smaller'], rows));
}
