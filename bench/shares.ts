// Whole plans for a large pool that is full of loans.
import { DEFAULT_INSTALLATION } from '../dist/api/names.js';
import { systemClock } from '../dist/kube/clock.js';
import { OfflineCluster } from '../dist/offline/cluster.js';
import { simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, grant, namespace, plainProfile, pod, range } from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { poolGrant, runningOn, sharingSpec, WITH_DEPARTMENTS } from '../test/sharing/builders.ts';
import { planOnce } from './planner.ts';
import { spread, table } from './report.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const [TEAMS, DEPARTMENTS, NODES] = [2000, 100, 5000];
const SHARE = (8 * NODES) / TEAMS;
const LOANS_ON_NODE = [1, 1, 2, 4];
const DAY = 86_400_000;

const withTerms = (terms) => ({ annotations: { 'berth.dev/workload': JSON.stringify(terms) } });
const queued = (team, name, gpus, terms) =>
  pod(`t${team}`, name, { gpus, gates: ['berth.dev/quota'], metadata: withTerms(terms) });

/** The even departments hold every GPU, which is twice their shares, and each of their teams has one more pod waiting. */
function poolOf({ sharing, priority, more = [] }) {
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, strictLog);
  const spec = { consumers: WITH_DEPARTMENTS, nodePool: 'Fixed' };
  cluster.store(plainProfile(sharingSpec({ shares: ['Team', 'Department'], ...sharing }, spec)));
  cluster.store(poolGrant({ gpu: 8 * NODES }));
  const allowances = (gpu) => ({ gpu, 'gpu/preemptible': 8 * NODES });
  for (const i of range(DEPARTMENTS))
    cluster.store(grant(`d${i}`, allowances((SHARE * TEAMS) / DEPARTMENTS), { kind: 'Department' }));
  for (const i of range(TEAMS)) {
    cluster.store(namespace(`t${i}`, { team: `t${i}`, department: `d${i % DEPARTMENTS}` }));
    cluster.store(grant(`t${i}`, allowances(SHARE)));
  }
  for (const i of range(NODES)) {
    cluster.store(simulatedNode(`n${i}`, {}, { [GPU]: 8 }));
    for (const [j, gpus] of LOANS_ON_NODE.entries()) {
      const metadata = withTerms({ preemptible: true, priority });
      const loan = pod(`t${(2 * (i + j)) % TEAMS}`, `loan${i}-${j}`, { gpus, metadata });
      cluster.store(runningOn(loan, `n${i}`, Date.now() - DAY / 4 - i));
    }
  }
  for (const i of range(TEAMS / 2)) cluster.store(queued(2 * i, 'next', 1, { preemptible: true, priority }));
  for (const one of more) cluster.store(one);
  return cluster;
}

const target = { kind: 'Group.berth.dev', name: 'large' };
const CASES = {
  'Nothing else': {},
  'Each has a priority, and `rebalanceAfter` is set': { priority: 0, sharing: { rebalanceAfter: '4h' } },
  '20 owners, with a pod of 3 GPUs each': { more: range(20).map((i) => queued(2 * i + 1, 'owner', 3, {})) },
  "A group of 50 x 8, within its department's share": {
    more: range(50).map((i) =>
      queued(1, `member${i}`, 8, { preemptible: true, group: { ...target, size: 50 }, prepaidAs: target }),
    ),
  },
};

export function shares() {
  const rows = Object.entries(CASES).map(([name, given]) => {
    const cluster = poolOf(given);
    let victims;
    const plans = range(ROUNDS + 1).map(() => {
      victims = 0;
      return planOnce(cluster, { onStep: (step) => (victims += step.victims?.length ?? 0) });
    });
    const [times, stalls] = ['time', 'stall'].map((field) => spread(plans.slice(1).map((one) => one[field])));
    console.error([name, victims, times, stalls].join(', '));
    return [name, victims, times, stalls];
  });
  console.log(
    table(['Beside 1,000 borrowers', 'Victims', 'One plan, ms', 'Longest without a pause, ms'], rows),
  );
}
