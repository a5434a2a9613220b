// Evicting by suspension, and a Job's deadline, with the real Job controller. A TFJob has a stand-in for its operator.
import t from 'tap';
import { PODS } from '../src/api/resource.ts';
import { JOBS } from '../src/api/workload-marks.ts';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { job, pod, range, TOGETHER } from '../test/builders.ts';
import { placementOf } from '../test/queue/placing.ts';
import { PREEMPTIBLE } from '../test/sharing/builders.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { FaultProxy } from './proxy.ts';
import { exampleProfile, leaderOf, nameOf, queueOf } from './queueing.ts';
import { eventually, waitFor, World } from './world.ts';

const proxy = new FaultProxy();
const world = await World.start(t, { fleet: false, via: (sandbox, url) => proxy.listen(t, sandbox, url) });
const { running, released, expectReleased, told, end } = queueOf(world);
const LENT_GROUP = { ...TOGETHER, ...PREEMPTIBLE };

// It comes after Berth has started, so that Berth has no watch on it yet.
const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
await world.apply({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'tfjobs.kubeflow.org' },
  spec: {
    group: 'kubeflow.org',
    scope: 'Namespaced',
    names: { kind: 'TFJob', plural: 'tfjobs' },
    versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: anything } }],
  },
});

const marksOf = ({ metadata }) =>
  Object.keys({ ...metadata.labels, ...metadata.annotations }).filter((key) =>
    /^berth.dev.(marked|susp|dead)/.test(key),
  );
const conditionsOf = ({ status }) =>
  (status.conditions ?? []).filter((one) => one.status === 'True').map(({ type }) => type);
const ending = async (ns) => (await world.pods(ns)).filter(({ metadata }) => metadata.deletionTimestamp);
const isSuspended = async (object) => (await world.get(object)).spec.suspend;
const deadlineOf = async (object) => (await world.get(object)).spec.activeDeadlineSeconds;
const withSpec = (object, spec) => ({ ...object, spec: { ...object.spec, ...spec } });
const expectUnmarked = (t, object) =>
  eventually(t, async () => marksOf(await world.get(object)), [], 'no mark is left');

async function apply(t, object, ...flags) {
  const { code, stderr } = await world.kubectl(['apply', '-f', '-', ...flags], object);
  t.equal(code, 0, `apply ${flags.join(' ')} ${code ? stderr : ''}`);
}

/** Reports what a kubelet does of a container that SIGTERM has ended. */
function terminate(victim) {
  const state = { terminated: { exitCode: 143, reason: 'Error' } };
  const containerStatuses = victim.spec.containers.map(({ name, image }) => ({
    name,
    image,
    imageID: image,
    ready: false,
    restartCount: 0,
    state,
  }));
  return world.patch(victim, { status: { phase: 'Failed', containerStatuses } }, 'status');
}

/** Once the leader has suspended a Job in this namespace, it can list no Job's pods there, and so resumes none. */
function stallAfterSuspension(ns) {
  const awaited = [`POST /api/v1/namespaces/${ns}/pods/`, `PATCH /apis/batch/v1/namespaces/${ns}/jobs/`];
  proxy.fault = (line) => {
    if (awaited.length > 0 && line.startsWith(awaited[0])) awaited.shift();
    return awaited.length === 0 && line.includes(`${ns}/pods?labelSelector`) ? 500 : undefined;
  };
}

await t.test('while one leader lasts', async (t) => {
  t.jobs = 11;

  t.test(
    "a backfilled pod gets its Job's time as its limit, and a lower one if it starts late",
    async (t) => {
      await addNode(world.admin, simulatedNode('gap', {}, { 'example.com/gap': 3 }));
      await world.enforce(exampleProfile('gap', { whenExhausted: 'Queue' }));
      const ns = await world.team('gap', { gap: 3 });
      const asking = (count, spec = {}) => ({ requests: { 'example.com/gap': count }, ...spec });
      await world.mustCreate(pod(ns, 'holder', asking(1, { activeDeadlineSeconds: 3600 })));
      await world.nodeOf(pod(ns, 'holder'));
      await world.mustCreate(pod(ns, 'large', asking(3)));
      await told(t, ns, 'large', 'waiting for room');
      const short = pod(ns, 'short', asking(1, { activeDeadlineSeconds: 600 }));
      await apply(t, short, '--server-side');
      await world.mustCreate(
        job(ns, 'timed', 1, { ...asking(1), labels: {}, spec: { activeDeadlineSeconds: 900 } }),
      );
      await expectReleased(t, ns, 'holder', 'short', 'timed-0');
      await told(t, ns, 'short', 'it must have gone by', 'Backfilled');
      const limit = (await running(ns)).find((one) => nameOf(one) === 'timed-0').spec.activeDeadlineSeconds;
      t.ok(limit > 840 && limit <= 900, `${limit} is what the Job has left`);

      await world.nodeOf(short);
      await world.patch(short, { metadata: { annotations: { 'berth.dev/placement': null } } });
      const { endsBy } = placementOf(await world.get(short));
      const startTime = new Date((endsBy - 130) * 1000).toISOString();
      await world.patch(short, { status: { startTime } }, 'status');
      await told(t, ns, 'short', 'lowered to 100', 'BackfillShortened');
      await apply(t, short, '--server-side');
      t.equal(await deadlineOf(short), 100);

      const holder = pod(ns, 'holder');
      await world.patch(holder, { spec: { activeDeadlineSeconds: 2 } });
      await eventually(
        t,
        async () => {
          const { phase, reason } = (await world.get(holder)).status;
          return [phase, reason];
        },
        ['Failed', 'DeadlineExceeded'],
        'the simulated kubelet ends a pod at a limit that was lowered',
      );
    },
  );

  t.test(
    'a Job with a backoffLimit of 0 is evicted five times, and completes with no failure counted',
    async (t) => {
      const {
        teams: [a, b],
        firm,
        asking,
      } = await poolOf(world, 'five', { shares: [1, 0], pool: 1 });
      const fragile = job(b, 'j', 1, {
        ...asking(),
        labels: PREEMPTIBLE,
        spec: { backoffLimit: 0, suspend: false },
      });
      await apply(t, fragile, '--server-side');
      for (const i of range(5)) {
        await expectReleased(t, b, 'j-0');
        const owner = firm(a, `owner-${i}`);
        await world.mustCreate(owner);
        await end('Succeeded', owner);
      }
      await expectReleased(t, b, 'j-0');
      await expectUnmarked(t, fragile);
      await eventually(t, async () => (await reclaimedIn(world, b)).length, 5, 'each pod has its Event');
      await told(
        t,
        b,
        'j',
        '^suspended until its pods have been deleted.*evicted to return borrowed five',
        'SuspendedToEvict',
      );
      await end('Succeeded', ...(await running(b)));
      await waitFor('it to complete', async () =>
        conditionsOf(await world.get(fragile)).includes('Complete'),
      );
      t.equal((await world.get(fragile)).status.failed, undefined);
      // Only a value that differs from the stored one can conflict.
      await apply(t, withSpec(fragile, { suspend: true }), '--server-side');
    },
  );

  t.test(
    'a Job of eight runs again with no failure and no back-off, though its pods end with 143',
    async (t) => {
      const {
        teams: [a, b],
        firm,
        asking,
        settled,
      } = await poolOf(world, 'eight', { shares: [8, 0], pool: 8, hasKubelet: false });
      const train = job(b, 'j', 8, {
        ...asking({ terminationGracePeriodSeconds: 3600 }),
        labels: LENT_GROUP,
        spec: { podReplacementPolicy: 'Failed' },
      });
      await apply(t, train);
      await settled(b, 8);
      const owner = firm(a, 'owner');
      await world.mustCreate(owner);
      const graces = async () => (await ending(b)).map(({ metadata }) => metadata.deletionGracePeriodSeconds);
      await eventually(t, graces, Array(8).fill(120), 'their grace is cut to maxGracePeriod');
      await expectUnmarked(t, train);
      const victims = await ending(b);
      t.strictSame(
        victims.flatMap(({ metadata }) => metadata.finalizers ?? []),
        [],
        'the Job has let go of them',
      );
      await Promise.all(victims.map(terminate));
      // The Job replaces a pod only once it has seen it Failed, and after eight failures would wait ten minutes.
      await eventually(t, async () => (await world.pods(b)).length, 16, 'they are made again');
      await world.remove(...victims);
      await world.nodeOf(owner);
      await world.remove(owner);
      await eventually(t, async () => (await released(b)).length, 8, 'and are released');
      const { status } = await world.get(train);
      t.strictSame(
        [status.failed, status.uncountedTerminatedPods, (await reclaimedIn(world, b)).length],
        [undefined, {}, 8],
      );
      await apply(t, train);
    },
  );

  t.test(
    'a FailJob rule fails a suspended Job, so a Job that ignores evictions first is evicted',
    async (t) => {
      const {
        teams: [a, b],
        firm,
        asking,
        settled,
      } = await poolOf(world, 'rule', { shares: [2, 0], pool: 2, hasKubelet: false });
      const rules = [
        { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] },
        { action: 'FailJob', onExitCodes: { operator: 'NotIn', values: [0] } },
      ];
      const [byUser, byBerth] = ['user', 'berth'].map((name) =>
        job(b, name, 1, { ...asking(), labels: PREEMPTIBLE, spec: { podFailurePolicy: { rules } } }),
      );
      await world.mustCreate(byUser, byBerth);
      await settled(b, 2);
      await world.patch(byUser, { spec: { suspend: true } });
      const first = await waitFor('its pod to be deleted', async () => (await ending(b))[0]);
      await terminate(first);
      await waitFor('the suspended Job to fail', async () =>
        conditionsOf(await world.get(byUser)).includes('FailureTarget'),
      );
      await world.remove(first);

      await world.mustCreate(firm(a, 'owner', { count: 2 }));
      const second = await waitFor('an eviction', async () => (await ending(b))[0]);
      await terminate(second);
      await waitFor('the Job to let go of it', async () => !(await world.get(second))?.metadata.finalizers);
      const stored = await world.get(byBerth);
      t.strictSame(
        [stored.metadata.generation, stored.status.failed, conditionsOf(stored)],
        [1, undefined, []],
      );
    },
  );

  t.test('a TFJob is suspended with its launcher, and resumed when its pods have gone', async (t) => {
    const {
      teams: [a, b],
      firm,
      asking,
      settled,
    } = await poolOf(world, 'tf', { shares: [2, 0], pool: 2, hasKubelet: false });
    const labels = { 'training.kubeflow.org/job-name': 'tf' };
    const worker = (name, metadata = {}) =>
      pod(b, name, asking({ metadata: { ...metadata, labels: { ...labels, ...LENT_GROUP } } }));
    const {
      metadata: { labels: workerLabels },
      spec,
    } = worker('');
    const tfJob = {
      apiVersion: 'kubeflow.org/v1',
      kind: 'TFJob',
      metadata: { namespace: b, name: 'tf' },
      spec: {
        tfReplicaSpecs: { Worker: { replicas: 2, template: { metadata: { labels: workerLabels }, spec } } },
      },
    };
    await apply(t, tfJob, '--server-side');
    const { uid } = (await world.get(tfJob)).metadata;
    const ownerReferences = [
      { apiVersion: tfJob.apiVersion, kind: 'TFJob', name: 'tf', uid, controller: true },
    ];
    const launcher = pod(b, 'launcher', { nodeName: 'tf-0', metadata: { labels, ownerReferences } });
    const pods = [launcher, ...range(2).map((i) => worker(`worker-${i}`, { ownerReferences }))];
    await world.mustCreate(...pods);
    await world.patch(
      launcher,
      {
        status: {
          phase: 'Running',
          conditions: [
            { type: 'PodScheduled', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' },
            { type: 'Ready', status: 'True' },
          ],
        },
      },
      'status',
    );
    await settled(b, 3);
    await world.mustCreate(firm(a, 'owner'));
    const flag = async () => (await world.get(tfJob)).spec.runPolicy?.suspend;
    await eventually(t, flag, true, 'it is suspended');
    t.ok(
      proxy.requests.some((line) => line.startsWith(`POST /api/v1/namespaces/${b}/pods/launcher/eviction`)),
      'after a dry run for the launcher',
    );
    t.strictSame(await ending(b), [], 'and Berth deletes no pod itself');

    for (const one of pods) await world.admin.delete(PODS, one.metadata);
    const lists = () => proxy.requests.filter((line) => line.includes(`${b}/pods?labelSelector`)).length;
    const before = lists();
    await waitFor('Berth to look twice', () => lists() > before + 1);
    t.equal(await flag(), true, 'it stays so while they terminate');
    await world.remove(...pods);
    await eventually(t, flag, false, 'it is resumed');
    await expectUnmarked(t, tfJob);
    await expectReleased(t, a, 'owner');
    await apply(t, withSpec(tfJob, { runPolicy: { suspend: true } }), '--server-side');
  });

  t.test('Berth may change only the flag, the deadline and its marks', async (t) => {
    const ns = await world.namespace('limits', {});
    const berth = await world.as(t, { namespace: 'berth-system', name: 'berth' });
    const tfJob = {
      apiVersion: 'kubeflow.org/v1',
      kind: 'TFJob',
      metadata: { namespace: ns, name: 'tf' },
      spec: { runPolicy: { backoffLimit: 1 } },
    };
    const [plain, paused, system] = [
      job(ns, 'plain', 0, {
        labels: {},
        spec: { completionMode: 'NonIndexed', completions: 1, activeDeadlineSeconds: 900 },
      }),
      job(ns, 'paused', 1, { labels: {}, spec: { suspend: true } }),
      job('kube-system', 'system', 1, { labels: {}, spec: { suspend: true } }),
    ];
    await world.mustCreate(plain, paused, system, tfJob);
    const marked = (key) => ({
      labels: { 'berth.dev/marked': 'true' },
      annotations: { [`berth.dev/${key}`]: '{}' },
    });
    const [suspension, only] = [marked('suspension'), /may change only/];
    const attempt = async (who, object, body) => {
      const resource = await world.resourceOf(object);
      return who.admin.patch(resource, object.metadata, body, { query: { dryRun: 'All' } }).then(
        () => 'allowed',
        ({ message }) => message,
      );
    };
    for (const [object, body, expected] of [
      [plain, { metadata: suspension, spec: { suspend: true } }, /^allowed/],
      [tfJob, { metadata: suspension, spec: { runPolicy: { suspend: true } } }, /^allowed/],
      [plain, { metadata: marked('deadline'), spec: { activeDeadlineSeconds: null } }, /^allowed/],
      [plain, { spec: { suspend: true } }, /must add berth.dev.suspension/],
      [plain, { spec: { activeDeadlineSeconds: 1 } }, /deadline only with/],
      [paused, { spec: { suspend: false } }, /may resume only/],
      [paused, { metadata: suspension }, /at no other time/],
      [paused, { spec: { template: { spec: { nodeSelector: { a: 'b' } } } } }, only],
      [plain, { spec: { parallelism: 5 } }, only],
      [plain, { metadata: { labels: { a: 'b' } } }, only],
      [plain, { metadata: { annotations: { a: 'b' } } }, only],
      [plain, { metadata: { finalizers: ['example.com/a'] } }, only],
      [tfJob, { spec: { runPolicy: { backoffLimit: null } } }, only],
      [tfJob, { spec: { suspend: true } }, only],
      [tfJob, { metadata: marked('deadline'), spec: { activeDeadlineSeconds: 1 } }, only],
      [tfJob, { status: { conditions: [] } }, only],
      [system, { metadata: marked('deadline') }, /does not govern/],
    ])
      t.match(
        await attempt(berth, object, body),
        expected,
        `${object.metadata.name}: ${JSON.stringify(body)}`,
      );
    t.equal(await attempt(world, plain, { spec: { parallelism: 5 } }), 'allowed', 'others are not limited');
  });
});

await t.test(
  'the leader is killed with a Job suspended, and the deadline of another taken off',
  async (t) => {
    const {
      teams: [a, b, c],
      firm,
      asking,
      settled,
    } = await poolOf(world, 'killed', { shares: [2, 0, 1], pool: 2 });
    const [resumed, kept] = ['resumed', 'kept'].map((name) =>
      job(b, name, 1, {
        ...asking(),
        labels: LENT_GROUP,
        spec: { backoffLimit: 0, activeDeadlineSeconds: 12 },
      }),
    );
    await world.mustCreate(resumed, kept);
    await settled(b, 2);
    stallAfterSuspension(b);
    const owner = firm(a, 'owner', { count: 2 });
    await world.mustCreate(owner);
    await world.nodeOf(owner);

    const nightly = job(c, 'nightly', 1, { ...asking(), labels: {}, spec: { activeDeadlineSeconds: 10 } });
    await apply(t, nightly, '--server-side');
    await eventually(t, () => deadlineOf(nightly), undefined, 'the deadline is taken off');
    await eventually(
      t,
      async () => [await world.pods(b), await world.claims(b)],
      [[], []],
      'only the marks are left',
    );
    const leader = await leaderOf(world);
    await leader.process.stop();
    proxy.fault = () => undefined;
    t.strictSame([await isSuspended(resumed), await isSuspended(kept)], [true, true]);
    const { apiVersion, kind, metadata } = kept;
    await world.admin.apply(
      JOBS,
      { apiVersion, kind, metadata, spec: { suspend: true } },
      { query: { fieldManager: 'user' } },
    );

    await eventually(t, () => isSuspended(resumed), false, 'the next leader resumes one', 60_000);
    await told(t, b, 'kept', 'someone else has suspended it too', 'LeftSuspended');
    t.equal(await isSuspended(kept), true, 'and leaves the one that its user suspended meanwhile');

    const startedAt = Date.parse((await world.get(nightly)).status.startTime);
    await waitFor('the deadline to be well past', () => Date.now() > startedAt + 15_000);
    await apply(t, nightly, '--server-side');
    await apply(t, nightly);
    t.equal(await deadlineOf(nightly), undefined, 'a second apply does not bring it back');
    await world.remove(owner);
    await expectReleased(t, c, 'nightly-0');
    await expectReleased(t, b, 'resumed-0');
    const isDisowned = async () => {
      const { metadata, spec } = await world.get(nightly);
      return (
        spec.activeDeadlineSeconds &&
        !metadata.managedFields.some(({ manager, fieldsV1 }) => manager === 'berth' && fieldsV1['f:spec'])
      );
    };
    await waitFor('the deadline to be back', isDisowned);
    const extended = await deadlineOf(nightly);
    t.ok(
      extended >= 10 + 13 && extended <= 11 + (Date.now() - startedAt) / 1000,
      `${extended} is its own and the wait`,
    );
    await apply(t, withSpec(nightly, { activeDeadlineSeconds: 60 }), '--server-side');
    t.equal(await deadlineOf(nightly), extended + 50, "a user's new deadline does not count the wait either");
    await end('Succeeded', ...(await running(c)), ...(await running(b)));
    for (const [object, deadline] of [
      [nightly, 60],
      [resumed, 12],
    ]) {
      await expectUnmarked(t, object);
      const stored = await world.get(object);
      t.strictSame(
        [
          conditionsOf(stored).includes('SuccessCriteriaMet'),
          stored.status.failed,
          stored.spec.activeDeadlineSeconds,
        ],
        [true, undefined, deadline],
      );
    }
  },
);

await t.test('uninstall resumes what Berth has suspended, and gives a deadline back', async (t) => {
  const {
    teams: [a, b, c],
    firm,
    asking,
    settled,
  } = await poolOf(world, 'gone', { shares: [1, 0, 0], pool: 1 });
  const lent = job(b, 'lent', 1, { ...asking(), labels: PREEMPTIBLE });
  const waiting = job(c, 'waiting', 1, { ...asking(), labels: {}, spec: { activeDeadlineSeconds: 600 } });
  await world.mustCreate(lent, waiting);
  await settled(b, 1);
  stallAfterSuspension(b);
  await world.mustCreate(firm(a, 'owner'));
  await eventually(
    t,
    async () => [await isSuspended(lent), await deadlineOf(waiting)],
    [true, undefined],
    'both are marked',
  );
  const leader = await leaderOf(world);
  leader.restarts = false;
  await leader.process.stop();
  t.match(await world.berth(['uninstall']), { code: 0, stdout: /restored the deadline of, \d workloads/ });
  t.strictSame([await isSuspended(lent), (await deadlineOf(waiting)) > 600], [false, true]);
  t.strictSame((await world.admin.list(JOBS)).flatMap(marksOf), []);
});
