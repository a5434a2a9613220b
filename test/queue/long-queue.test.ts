import t from 'tap';
import { NO_MEMORY, plan } from '../../src/queue/planner.ts';
import { A100, H100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { GPU, gpuProfile, grant, pod, range } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';

t.test(
  '2,000 queued pods on 1,000 nodes, with a model exhausted, are planned in slices and walk the nodes a few times',
  async (t) => {
    const leader = leaderWith(
      gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }),
      grant('a', { gpu: 1000, 'gpu/h100': 0 }),
      ...range(1000).map((i) => simulatedNode(`n${i}`, labelsOf(i % 2 ? H100 : A100), { [GPU]: 8 })),
      ...range(2000).map((i) => pod('a', `p${i}`, { gpus: 1, gates: ['berth.dev/quota'] })),
    );
    const { nodes } = leader.view.inventory;
    const walks = t.capture(nodes, 'values', Map.prototype.values);
    const steps = { release: 0, wait: 0 };
    let pauses = 0;
    for (const step of plan(queueSnapshotOf(leader.view, { workloads: new Map() }), NO_MEMORY)) {
      if (step) steps[step.type]++;
      else pauses++;
    }
    t.strictSame(steps, { release: 1000, wait: 1000 });
    t.equal(
      walks().length,
      3,
      'to steer, to learn their resources, and to find those that such a pod may use',
    );
    t.ok(pauses >= 2000, 'the caller can pause after each pod');
  },
);
