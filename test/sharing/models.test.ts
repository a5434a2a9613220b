// Sharing where devices differ: by model, memory and weight.
import t from 'tap';
import { OfflineQueue } from '../../src/offline/check/queue.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import {
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  MODEL_LABEL,
  ON_A100,
  ON_H100,
  pod,
} from '../builders.ts';
import { clusterWith, fleet } from '../cluster.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { disruptionBudget, poolGrant, preemptible, sharingSpec } from './builders.ts';
import { firm, loans, NOTHING, poolWith } from './in-memory-pool.ts';

t.test("the webhook does not steer a released preemptible pod by its team's limit on a model", async (t) => {
  const cluster = clusterWith(
    ...fleet(),
    gpuProfile(sharingSpec()),
    grant('a', { 'gpu/preemptible': 4 }),
    poolGrant({ gpu: 8, 'gpu/h100': 4 }),
  );
  await cluster.apply(preemptible('a', 'p'));
  await new OfflineQueue(cluster).run();
  const { spec } = cluster.get({ kind: 'Pod', namespace: 'a', name: 'p' });
  t.strictSame([spec.schedulingGates, spec.affinity], [[], undefined]);
});

t.test('under Deny, a DRA claim is steered off a model that firm pods have used up', async (t) => {
  const cluster = clusterWith(
    ...fleet(),
    gpuProfile(sharingSpec({}, { whenExhausted: 'Deny' })),
    grant('a', { gpu: 4, 'gpu/h100': 1 }),
    poolGrant({ gpu: 8, 'gpu/h100': 4 }),
    draTemplate('a', 'one', [gpus(1)]),
  );
  const queue = new OfflineQueue(cluster);
  await cluster.apply(pod('a', 'holder', { gpus: 1, ...ON_H100 }));
  await queue.run();
  const { object } = await cluster.apply(pod('a', 'any', { templates: ['one'] }));
  await cluster.apply(claimFor(object, 'one', [gpus(1)]));
  await queue.run();
  t.strictSame([[...queue.waits.values()], cluster.used(), cluster.used('gpu/h100')], [[], 2, 1]);
});

/** Team b has borrowed all of two H100s and two A100s, and team a's share is the whole pool. */
async function lentOut(limits, { h100 = {}, a100 = {}, objects = [], ...spec }) {
  const model = (name, { nodeSelector }, more) => ({
    name,
    labelValues: [nodeSelector[MODEL_LABEL]],
    ...more,
  });
  const node = (name, { nodeSelector }) => simulatedNode(name, nodeSelector, { [GPU]: 2 });
  const pool = poolWith({
    shares: [limits, 0],
    pool: limits,
    profile: gpuProfile,
    models: [model('h100', ON_H100, h100), model('a100', ON_A100, a100)],
    objects: [node('h100', ON_H100), node('a100', ON_A100), ...objects],
    ...spec,
  });
  await pool.run(loans('b', 2, { ...ON_H100, metadata: { labels: { on: 'h100' } } }, 'h100-'), 'h100');
  await pool.run(loans('b', 2, ON_A100, 'a100-'), 'a100');
  await pool.age();
  return pool;
}

const BY_MODEL = { gpu: 4, 'gpu/h100': 2, 'gpu/a100': 2 };
const BOTH_LIMITED = { h100: { limited: true }, a100: { limited: true } };

for (const nodePool of [undefined, 'Fixed']) {
  t.test(`a pod that can use any model has room made on one (nodePool ${nodePool})`, async (t) => {
    const cases = [
      ['limited models', BY_MODEL, BOTH_LIMITED],
      [
        'memory',
        { gpu: 4, 'gpu/memory': '240Gi' },
        { limitMemory: true, h100: { memory: '80Gi' }, a100: { memory: '40Gi' } },
      ],
      ['weights', { gpu: 10 }, { h100: { weight: 4 } }],
    ];
    for (const [what, limits, spec] of cases) {
      const pool = await lentOut(limits, { ...spec, nodePool });
      const { evicted, released } = await pool.submit(firm('a', 'owner'));
      t.strictSame([evicted.length, released], [1, ['owner']], what);
    }
  });

  t.test(`a protected model does not keep a group from another (nodePool ${nodePool})`, async (t) => {
    const budget = disruptionBudget('b', 'keep', { on: 'h100' }, { allowed: 0 });
    const pool = await lentOut(BY_MODEL, { ...BOTH_LIMITED, nodePool, objects: [budget] });
    const group = ['g0', 'g1'].map((name) => firm('a', name, 1, { metadata: inGroup('g', 2) }));
    const { evicted } = await pool.submit(...group);
    t.strictSame([evicted, pool.waiting()], [['a100-0', 'a100-1'], []]);
  });
}

t.test('to be far above its share of one model does not cost a team its loans of another', async (t) => {
  const node = (name, { nodeSelector }, count) => simulatedNode(name, nodeSelector, { [GPU]: count });
  const pool = poolWith({
    shares: [
      { gpu: 1, 'gpu/h100': 1 },
      { gpu: 1, 'gpu/h100': 0 },
    ],
    pool: { gpu: 4, 'gpu/h100': 1 },
    profile: gpuProfile,
    sharing: { rebalanceAfter: '1m' },
    objects: [node('h100', ON_H100, 1), node('a100', ON_A100, 3)],
  });
  await pool.run(loans('b', 1, ON_H100, 'h100-'), 'h100');
  await pool.run([...loans('a', 2, ON_A100), ...loans('b', 1, ON_A100)], 'a100');
  await pool.age();
  t.strictSame(await pool.submit(preemptible('a', 'third', ON_A100)), NOTHING);
});

t.test(
  "a sibling's loan of another model goes, so that their department may take back its own",
  async (t) => {
    const node = (name, { nodeSelector }, count) => simulatedNode(name, nodeSelector, { [GPU]: count });
    const one = { gpu: 1, 'gpu/h100': 1 };
    const pool = poolWith({
      shares: [one, 0, 0],
      departments: { ab: one, c: 2 },
      pool: { gpu: 3, 'gpu/h100': 1 },
      profile: gpuProfile,
      nodePool: 'Autoscaled',
      objects: [node('h100', ON_H100, 1), node('a100', ON_A100, 2)],
    });
    await pool.run(loans('c', 1, ON_H100), 'h100');
    await pool.run(loans('b', 1, ON_A100), 'a100');
    await pool.age();
    t.strictSame(await pool.submit(preemptible('a', 'owner', ON_H100)), {
      evicted: ['b0', 'c0'],
      released: ['owner'],
    });
  },
);
