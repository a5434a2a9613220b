import t from 'tap';
import {
  deployment,
  draTemplate,
  GPU,
  gpus,
  grant,
  job,
  ON_H100,
  plainProfile,
  pod,
  TOGETHER,
} from '../../builders.ts';
import { clusterWith, verdictOf } from '../../cluster.ts';
import { governed } from '../governed-cluster.ts';

const CURE =
  '; to start all its pods or none, ask for less or raise the grant, and give them the label berth.dev/together: "true"';

t.test('a workload is warned of pods that cannot fit, in words for its kind', async (t) => {
  const { template } = deployment('a', 'w', 1, {
    containers: [{ name: 'c', resources: { limits: { [GPU]: 2 } } }],
  }).spec;
  const workload = (type, spec) => ({
    apiVersion: type.split(' ')[0],
    kind: type.split(' ')[1],
    metadata: { namespace: 'a', name: 'w' },
    spec,
  });
  const fate = 'will be refused until there is room: Team a';
  const cases = [
    [deployment('a', 'w', 4, { gpus: 1 }), ''],
    [
      workload('apps/v1 StatefulSet', { replicas: 3, template }),
      `1 of the 3 pods of StatefulSet w ${fate}, gpu: requested 6, used 0, limited 4`,
    ],
    [workload('batch/v1 Job', { parallelism: 9, completions: 2, template }), ''],
    [workload('batch/v1 Job', { parallelism: 9, suspend: true, template }), ''],
    [
      workload('batch/v1 CronJob', { jobTemplate: { spec: { parallelism: 4, template } } }),
      `2 of the 4 pods of each Job of CronJob w ${fate}, gpu: requested 8, used 0, limited 4${CURE}`,
    ],
    [
      deployment('a', 'w', 1, { gpus: 1, ...ON_H100 }),
      `the pod of Deployment w ${fate}, gpu/h100: requested 1, used 0, limited 0`,
    ],
    [
      deployment('a', 'w', 2, { templates: ['three'] }),
      `1 of the 2 pods of Deployment w ${fate}, gpu: requested 6, used 0, limited 4`,
    ],
  ];
  for (const [object, warning] of cases)
    t.equal((await governed(draTemplate('a', 'three', [gpus(3)])).apply(object)).warnings.join(), warning);

  const running = governed(
    deployment('a', 'w', 1, { gpus: 4 }),
    pod('a', 'w-1', { gpus: 4, nodeName: 'a100-1' }),
  );
  const replacement = deployment('a', 'w', 2, { gpus: 2 });
  replacement.spec.strategy = { type: 'Recreate' };
  t.strictSame((await running.apply(replacement)).warnings, [], 'its own pods make way');
});

t.test(
  'a Job that would start in part is told of berth.dev/together, unless that would change nothing',
  async (t) => {
    const warning = async (whenExhausted, pods, options) => {
      const cluster = clusterWith(plainProfile({ whenExhausted }), grant('a', { gpu: 4 }));
      return (await cluster.apply(job('a', 'w', pods, { labels: {}, gpus: 2, ...options }))).warnings.join();
    };
    const shortage = 'Team a, gpu: requested 8, used 0, limited 4';
    t.equal(await warning('Queue', 4), `2 of the 4 pods of Job w will wait in the queue: ${shortage}${CURE}`);
    t.equal(
      await warning('Deny', 4),
      `2 of the 4 pods of Job w will be refused until there is room: ${shortage}${CURE}`,
    );
    const busy = clusterWith(plainProfile(), grant('a', { gpu: 8 }), pod('a', 'other', { gpus: 4 }));
    t.match(
      (await busy.apply(job('a', 'w', 4, { labels: {}, gpus: 2 }))).warnings.join(),
      /limited 8; to start all its pods or none, give them the label berth.dev\/together: "true"$/,
      'its limit could hold it whole',
    );
    for (const [what, ...given] of [
      ['it is a group already', 'Queue', 4, { labels: TOGETHER }],
      ['it has one pod', 'Queue', 1, { gpus: 8 }],
      ['nothing is enforced', 'Warn', 4],
    ]) {
      const text = await warning(...given);
      t.strictSame([text.includes(shortage), text.includes('all its pods or none')], [true, false], what);
    }
  },
);

t.test('a workload is not warned if its owner was, or if another tool releases its pods', async (t) => {
  const owned = deployment('a', 'w', 5, { gpus: 1 });
  owned.metadata.ownerReferences = [
    { apiVersion: 'example.com/v1', kind: 'App', name: 'w', uid: 'u', controller: true },
  ];
  const gated = deployment('a', 'w', 2, { templates: ['three'], gates: ['other'] });
  for (const [what, object] of Object.entries({ owned, gated })) {
    const outcome = await governed(draTemplate('a', 'three', [gpus(3)])).apply(object);
    t.strictSame([verdictOf(outcome), outcome.warnings], ['ok', []], what);
  }
});

t.test('old pods that never ran make no room for the new ones', async (t) => {
  const cluster = governed(deployment('a', 'w', 4, { gpus: 1 }));
  t.strictSame((await cluster.apply(deployment('a', 'w', 5, { gpus: 1 }))).warnings, [
    '1 of the 5 pods of Deployment w will be refused until there is room: Team a, gpu: requested 5, used 0, limited 4',
  ]);
});
