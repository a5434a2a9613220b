// Nothing that one tenant writes keeps another from its GPUs. bench/neighbours.ts measures the delay.
import pMap from 'p-map';
import t from 'tap';
import { withValue } from '../src/api/patch.ts';
import { waitFor } from '../src/sandbox/processes.ts';
import {
  deployment,
  gpuProfile,
  grant,
  ON_A100,
  pod,
  range,
  registration,
  workloadPolicy,
} from '../test/builders.ts';
import {
  claimOfManySelectors,
  manyDevices,
  noGpus,
  pinnedClaim,
  podOfManyClaims,
  podOfManyModels,
  sliceAt,
  slowPolicy,
} from '../test/heavy-objects.ts';
import { addLargeNode, queueOf } from './queueing.ts';
import { tally, World } from './world.ts';

const world = await World.start(t, {
  replicas: 2,
  apiServerFlags: ['--max-requests-inflight=20', '--max-mutating-requests-inflight=10'],
});
await addLargeNode(world);
const CONSUMERS = [
  ...gpuProfile().spec.consumers,
  { kind: 'Pool', name: "{{ namespaceObject.metadata.labels.?pool.orValue('large') }}" },
];
await world.enforce(
  gpuProfile({ consumers: CONSUMERS, nodePool: 'Fixed' }),
  grant('large', { gpu: 100_000, 'gpu/h100': 100_000 }, { kind: 'Pool' }),
  workloadPolicy('queued', {
    namespaceSelector: { matchLabels: { queued: 'true' } },
    whenExhausted: 'Queue',
  }),
);
const { expectReleased, expectUsed, told } = queueOf(world);
const unscheduled = (ns, name, gpus = 1) => pod(ns, name, { gpus, schedulerName: 'none', ...ON_A100 });
const createAll = (objects) => pMap(objects, (object) => world.mustCreate(object), { concurrency: 8 });

t.test(
  "forty creates that wait for Berth on a server with 30 seats leave seats for Berth's own requests",
  async (t) => {
    const ns = await world.team('operators', { gpu: 40 });
    const operator = await world.tenant(t, ns);
    const owned = (i) =>
      withValue(
        unscheduled(ns, `p${i}`),
        ['metadata', 'ownerReferences'],
        [{ apiVersion: 'example.com/v1', kind: 'Thing', name: `t${i}`, uid: `t${i}`, controller: true }],
      );
    const results = await Promise.all(range(40).map((i) => operator.createOnce(owned(i))));
    t.strictSame(tally(results.map(({ code, message }) => message ?? code)), { 200: 40 });
  },
);

t.test(
  "a neighbour's claim is priced while another tenant's selectors are still being evaluated",
  async (t) => {
    await createAll(manyDevices(1000));
    const [heavy, light] = [
      await world.team('selective', { gpu: 1000, 'gpu/h100': 1000 }),
      await world.team('light', { gpu: 1 }),
    ];
    await createAll([
      ...range(50).map((i) => pinnedClaim(heavy, i)),
      ...range(4).map((i) => claimOfManySelectors(heavy, i)),
    ]);
    await world.apply(sliceAt(0, 'changed'));
    t.match(await world.create(pinnedClaim(light, 8)), {
      code: 403,
      message: /gpu\/h100: requested 1, used 0, limited 0/,
    });
    t.equal((await world.create(pinnedClaim(light, 0))).code, 200);
    await expectUsed(t, light, 1);
    await expectUsed(t, heavy, 50 + 4 * 32);
    await world.remove(...range(4).map((i) => claimOfManySelectors(heavy, i)));
    await expectUsed(t, heavy, 24, 'gpu/h100');
  },
);

t.test('a queued pod that lists 40,000 models waits and runs like any other', async (t) => {
  const ns = await world.team('affine', { gpu: 1 }, { queued: 'true' });
  await world.mustCreate(unscheduled(ns, 'first'), podOfManyModels(ns, 'wide'));
  await told(t, ns, 'wide', /^waiting for room/);
  await world.remove(pod(ns, 'first'));
  await expectReleased(t, ns, 'wide');
  t.match(await world.nodeOf(pod(ns, 'wide')), /a100/);
});

t.test('a pod that names 1,000 DRA claims is refused, and a Deployment of any size is warned', async (t) => {
  const ns = await world.team('large-objects', { gpu: 2500 });
  t.match(await world.create(podOfManyClaims(ns, 'p')), {
    code: 422,
    message: /has 1000 entries, and Berth takes at most 128/,
  });
  const { warnings } = await world.create(deployment(ns, 'd', 20_000, { gpus: 1 }), {
    query: { dryRun: 'All' },
  });
  t.match(warnings, [/^17500 of the 20000 pods of Deployment d will be refused/]);
});

t.test('a namespace that comes under a policy has its existing pods counted', async (t) => {
  await world.enforce(registration('slow'), slowPolicy('joined'), grant('joined', { slow: 9 }));
  const ns = await world.namespace('joining', { team: 'outside' });
  await world.mustCreate(pod(ns, 'a'), pod(ns, 'b'));
  await Promise.all(['a', 'b'].map((name) => world.nodeOf(pod(ns, name))));
  await world.namespace(ns, { team: 'joined' });
  await expectUsed(t, 'joined', 2, 'slow');
});

t.test('a Deployment whose pods are refused after Berth admits them holds room for one', async (t) => {
  await world.enforce(grant('shared', { gpu: 32 }, { kind: 'Pool' }));
  const [failing, sibling] = await Promise.all(
    ['failing', 'sibling'].map((name) => world.team(name, { gpu: 32 }, { pool: 'shared' })),
  );
  await world.apply(noGpus(failing));
  await waitFor('the native quota', async () => (await world.get(noGpus(failing))).status.hard);
  await world.mustCreate(deployment(failing, 'd', 1, { gpus: 8, schedulerName: 'none', ...ON_A100 }));
  const retries = () => world.metric('berth_admission_verdicts_total{phase="validate",reason="retry"}');
  const before = await retries();
  await waitFor('the ReplicaSet to try again and again', async () => (await retries()) >= before + 3);
  t.equal(await world.used('shared', 'gpu', 'Pool'), 8);
  t.match(
    (await world.berth(['usage', 'Pool/shared'])).stdout,
    /ADMITTED, PERHAPS NOT STORED.*\nPod failing\/d-\S+ +gpu +8/,
  );
  t.equal((await world.createOnce(unscheduled(sibling, 'p', 24))).code, 200);
  await world.remove(deployment(failing, 'd'));
});
