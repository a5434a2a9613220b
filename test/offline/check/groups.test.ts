import { stringify } from 'yaml';
import t from 'tap';
import { evaluate } from '../../../src/offline/check/evaluation.ts';
import { parseInputs } from '../../../src/offline/input/manifests.ts';
import { simulatedNode } from '../../../src/sandbox/fleet.ts';
import {
  deployment,
  GPU,
  grant,
  inGroup,
  job,
  namespace,
  plainProfile,
  pod,
  TOGETHER,
  workloadPolicy,
} from '../../builders.ts';

const ignore = () => {};
async function podVerdicts(...objects) {
  const text = [namespace('a'), plainProfile({ nodePool: 'Fixed' }), grant('a', { gpu: 8 }), ...objects]
    .map((one) => stringify(one, { version: '1.1' }))
    .join('---\n');
  const { results } = await evaluate(parseInputs(text, 'f', ignore), 'a', ignore);
  return results
    .filter(({ kind }) => kind === 'Pod')
    .map(({ name, verdict, message }) => [name, verdict, message ?? []].flat().join(' '));
}

const template = (gpus) => ({ metadata: { labels: TOGETHER }, spec: pod('a', '', { gpus }).spec });
const custom = (apiVersion, kind, spec) => ({
  apiVersion,
  kind,
  metadata: { name: 'w', namespace: 'a' },
  spec,
});
const noRoom = (requested, used) =>
  `queued waiting for room: Team a, gpu: requested ${requested}, used ${used}, limited 8; no start estimate: it depends on a pod with no time limit`;

t.test('check releases groups whole, as the queue would', async (t) => {
  for (const [what, objects, expected] of [
    [
      'two Jobs',
      [job('a', 'x', 2, { gpus: 3 }), job('a', 'y', 2, { gpus: 2 })],
      ['x-0 admitted', 'x-1 admitted', `y-0 ${noRoom(4, 6)}`, `y-1 ${noRoom(4, 6)}`],
    ],
    [
      'a labelled group with another pod among its own, and one that lacks a pod',
      [
        pod('a', 'g0', { gpus: 2, metadata: inGroup('g', 2) }),
        pod('a', 'h0', { gpus: 1, metadata: inGroup('h', 2) }),
        pod('a', 'g1', { gpus: 2, metadata: inGroup('g', 2) }),
      ],
      ['g0 admitted', 'h0 queued waiting for the rest of its pods: 1 of 2 exist', 'g1 admitted'],
    ],
    [
      'a policy that makes groups',
      [
        workloadPolicy('all', { together: true }),
        pod('a', 'p', { gpus: 4 }),
        deployment('a', 'd', 2, { gpus: 3 }),
      ],
      ['p admitted', `d-0 ${noRoom(6, 4)}`, `d-1 ${noRoom(6, 4)}`],
    ],
    [
      'each replica of a LeaderWorkerSet by itself',
      [
        custom('leaderworkerset.x-k8s.io/v1', 'LeaderWorkerSet', {
          replicas: 2,
          leaderWorkerTemplate: { size: 2, workerTemplate: template(3) },
        }),
      ],
      ['w-0 admitted', 'w-1 admitted', `w-2 ${noRoom(6, 6)}`, `w-3 ${noRoom(6, 6)}`],
    ],
    [
      'a head without devices is not waited for',
      [
        custom('ray.io/v1', 'RayCluster', {
          headGroupSpec: { template: template(0) },
          workerGroupSpecs: [{ groupName: 'g', replicas: 1, numOfHosts: 2, template: template(4) }],
        }),
      ],
      ['w-0 admitted', 'w-1 admitted', 'w-2 admitted'],
    ],
    [
      'an elastic group, with room for its minimum',
      [
        custom('kubeflow.org/v1', 'PyTorchJob', {
          elasticPolicy: { minReplicas: 2, maxReplicas: 4 },
          pytorchReplicaSpecs: { Worker: { replicas: 4, template: template(4) } },
        }),
      ],
      ['w-0 admitted', 'w-1 admitted', `w-2 ${noRoom(4, 8)}`, `w-3 ${noRoom(4, 8)}`],
    ],
    [
      'nodes among the inputs are checked',
      [simulatedNode('n', {}, { [GPU]: 4 }), job('a', 'x', 1, { gpus: 8 }), job('a', 'y', 1, { gpus: 4 })],
      [
        'x-0 queued no nodes that it may use could ever hold it, so it holds up no other pod: check its node selector, affinity, tolerations and size (8 nvidia.com/gpu)',
        'y-0 admitted',
      ],
    ],
  ]) {
    t.strictSame(await podVerdicts(...objects), expected, what);
  }
});

t.test('check says how long a pod would wait for one with a time limit', async (t) => {
  const objects = [
    namespace('a'),
    plainProfile({ whenExhausted: 'Queue' }),
    grant('a', { gpu: 8 }),
    pod('a', 'holder', { gpus: 8, activeDeadlineSeconds: 3600, terminationGracePeriodSeconds: 60 }),
    pod('a', 'next', { gpus: 8 }),
  ];
  const text = objects.map((one) => stringify(one, { version: '1.1' })).join('---\n');
  const { message, expectedWaitMinutes } = (
    await evaluate(parseInputs(text, 'f', ignore), 'a', ignore)
  ).results.at(-1);
  t.strictSame(
    [message, expectedWaitMinutes],
    ['waiting for room: Team a, gpu: requested 8, used 8, limited 8', 62],
    'a minute to bind, the limit, and the grace period',
  );
});
