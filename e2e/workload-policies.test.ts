// WorkloadPolicy, and the evictions of maxPendingTime.
import t from 'tap';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, inGroup, job, plainProfile, pod, workloadPolicy } from '../test/builders.ts';
import { addLargeNode, exampleProfile, podsOf, queueOf } from './queueing.ts';
import { eventually, World } from './world.ts';

const world = await World.start(t, { fleet: false });
await addLargeNode(world, { 'example.com/tpu': 1000 });
await addNode(world.admin, simulatedNode('single', { size: 'single' }, { [GPU]: 1 }));
await world.enforce(
  plainProfile({ tolerations: undefined }),
  exampleProfile('tpu', { whenExhausted: 'Queue', topology: [{ name: 'rack', nodeLabel: 'rack' }] }),
);
const { released, messages, expectReleased, expectUsed, told } = queueOf(world);

const NOWHERE = { nodeSelector: { zone: 'none' } };
const policyFor = (team, spec, name = team) =>
  workloadPolicy(name, { namespaceSelector: { matchLabels: { team } }, ...spec });
async function teamWith(name, allowances, spec) {
  await world.enforce(policyFor(name, spec));
  return world.team(name, allowances);
}
const namesIn = async (ns) => (await world.pods(ns)).map(({ metadata }) => metadata.name);

await t.test('with the right to evict', async (t) => {
  t.jobs = 4;

  t.test('a policy with a bad duration or expression is refused, and a good one is Ready', async (t) => {
    for (const [spec, cause] of [
      [{ maxRunTime: '2d' }, /spec.maxRunTime: .*"2d" is not a duration/],
      [{ maxPendingTime: '0s' }, /spec.maxPendingTime: .*must be at least 1s/],
      [
        { matchConditions: [{ name: 'c', expression: 'trigger.metadata.name ==' }] },
        /spec.matchConditions\[0\].expression/,
      ],
      [{ whenExhausted: 'Warn' }, /spec.whenExhausted: Unsupported value/],
    ])
      t.match(await world.create(policyFor('none', spec)), { code: 422, message: cause });
    await world.enforce(policyFor('none', { maxRunTime: '1h30m', maxPendingTime: '15m' }));
    t.match((await world.kubectl(['get', 'wpol', 'none'])).stdout, /^none .*1h30m +15m +True/m);
  });

  t.test('a Job with a mistake in its topology is refused, and one that exists can be scaled', async (t) => {
    const ns = await teamWith('segments', { tpu: 0 }, { together: true, topology: { segmentSize: 2 } });
    const jobOf = (pods, annotations = {}) => {
      const object = job(ns, 'j', pods, { requests: { 'example.com/tpu': 1 }, spec: { suspend: true } });
      object.spec.template.metadata = { annotations };
      return object;
    };
    t.match(await world.create(jobOf(4, { 'berth.dev/require-topology': 'row' })), {
      code: 422,
      message: /spec.template.metadata.annotations.* DeviceProfile tpu has no level "row"; choose from rack/,
    });
    t.match(await world.create(jobOf(3)), {
      code: 422,
      message: /WorkloadPolicy segments gives segments of 2/,
    });
    await world.mustCreate(jobOf(4));
    const { stdout, stderr } = await world.kubectl([
      'patch',
      'job',
      'j',
      '-n',
      ns,
      '-p',
      '{"spec":{"parallelism":3}}',
    ]);
    t.match([stdout, stderr], [/patched/, /^Warning: .*do not divide the 3 pods/m]);
  });

  t.test('whenExhausted: Queue makes pods wait that their profile would refuse', async (t) => {
    const ns = await teamWith('queues', { gpu: 1 }, { whenExhausted: 'Queue' });
    await world.mustCreate(pod(ns, 'a', { gpus: 1 }), pod(ns, 'b', { gpus: 1 }));
    await told(t, ns, 'b', /^waiting for room/);
    await world.remove(pod(ns, 'a'));
    await expectReleased(t, ns, 'b');
  });

  t.test("whenExhausted: Deny refuses one user's pods, while those of others wait", async (t) => {
    const expression = "request.userInfo.username == 'system:serviceaccount:denies:default'";
    const ns = await teamWith(
      'denies',
      { tpu: 1 },
      { whenExhausted: 'Deny', matchConditions: [{ name: 'hub', expression }] },
    );
    const hub = await world.tenant(t, ns);
    const named = (name) => pod(ns, name, { requests: { 'example.com/tpu': 1 } });
    t.equal((await hub.create(named('a'))).object.spec.schedulingGates, undefined);
    t.match(await hub.create(named('b')), { code: 403, message: /^exceeded quota/ });
    await world.mustCreate(named('c'));
    await told(t, ns, 'c', /^waiting for room/);
  });

  t.test('together groups the pods of a workload, and passes over a pod without one', async (t) => {
    const ns = await teamWith('together', { gpu: 3 }, { together: true });
    t.equal((await world.create(pod(ns, 'bare', { gpus: 1 }))).object.spec.schedulingGates, undefined);
    await world.mustCreate(job(ns, 'j', 3, { gpus: 1, labels: {} }));
    await told(t, ns, 'j', /^waiting for room: .*requested 3, used 1, limited 3\b/);
    t.strictSame(await released(ns), ['bare']);
    await world.remove(pod(ns, 'bare'));
    await expectReleased(t, ns, ...podsOf('j', 3));
  });

  t.test("maxRunTime sets or lowers a device pod's deadline, by the first policy that matches", async (t) => {
    await world.enforce(policyFor('deadline', { maxRunTime: '1m' }, 'deadline-later'));
    const ns = await teamWith('deadline', { gpu: 3 }, { maxRunTime: '1h' });
    const deadlineOf = async (name, options) =>
      (await world.create(pod(ns, name, options))).object.spec.activeDeadlineSeconds;
    t.equal(await deadlineOf('unset', { gpus: 1 }), 3600);
    t.equal(await deadlineOf('longer', { gpus: 1, activeDeadlineSeconds: 7200 }), 3600);
    t.equal(await deadlineOf('shorter', { gpus: 1, activeDeadlineSeconds: 600 }), 600);
    t.equal(await deadlineOf('no-devices', {}), undefined);
  });

  t.test('an expression that fails refuses the pod, naming the policy', async (t) => {
    const matchConditions = [{ name: 'c', expression: "trigger.metadata.labels.absent == 'x'" }];
    const ns = await teamWith('failing', { gpu: 1 }, { maxRunTime: '1h', matchConditions });
    t.match((await world.create(pod(ns, 'p', { gpus: 1 }))).message, /WorkloadPolicy "?failing/);
  });

  t.test(
    'maxPendingTime evicts a pod that holds quota without a node, and none that runs or waits',
    async (t) => {
      const ns = await teamWith('pending', { gpu: 2 }, { whenExhausted: 'Queue', maxPendingTime: '4s' });
      const sized = (name, gpus, more?) => pod(ns, name, { gpus, ...more });
      await world.mustCreate(
        sized('huge', 3),
        sized('runs', 1),
        sized('stuck', 1, NOWHERE),
        sized('next', 1),
      );
      await told(
        t,
        ns,
        'stuck',
        /^Pod stuck held quota for 4s without a node, .* WorkloadPolicy pending$/,
        'PendingTooLong',
      );
      await expectReleased(t, ns, 'next', 'runs');
      t.strictSame(await namesIn(ns), ['huge', 'next', 'runs']);
    },
  );

  t.test(
    "maxPendingTime evicts a whole group, and its Job's new pods join the back of the queue",
    async (t) => {
      const ns = await teamWith('evicted', { gpu: 2 }, { whenExhausted: 'Queue', maxPendingTime: '4s' });
      const ignoreEvictions = {
        rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget' }] }],
      };
      // The node has room for one of the two.
      await world.mustCreate(
        job(ns, 'j', 2, {
          gpus: 1,
          nodeSelector: { size: 'single' },
          spec: { podFailurePolicy: ignoreEvictions },
        }),
      );
      await expectReleased(t, ns, 'j-0', 'j-1');
      const first = await namesIn(ns);
      await world.mustCreate(pod(ns, 'next', { gpus: 2 }));
      for (const name of first) await told(t, ns, name, /all of Job j goes with it$/, 'PendingTooLong');
      await expectReleased(t, ns, 'next');
      await told(t, ns, 'j', /^waiting for room: .*requested 2, used 2, limited 2\b/);
      t.notOk((await namesIn(ns)).some((name) => first.includes(name)));
      await expectUsed(t, ns, 2);
      await world.kubectl(['delete', 'job', 'j', '-n', ns]);
    },
  );
});

await t.test('without the right to evict, the policy says so and the rest of it holds', async (t) => {
  const spec = { maxPendingTime: '1s', maxRunTime: '1h' };
  const ns = await teamWith('withheld', { gpu: 3 }, spec);
  await world.kubectl(['delete', 'clusterrolebinding', 'berth-evict']);
  const policy = policyFor(ns, spec);
  await eventually(t, () => world.reason(policy), 'MissingPermission', 'its status');
  t.match(await world.condition(policy), {
    status: 'False',
    message: /maxPendingTime is not enforced.*rbac.evictPods/,
  });

  const { object } = await world.create(pod(ns, 'stuck', { gpus: 1, ...NOWHERE }));
  t.equal(object.spec.activeDeadlineSeconds, 3600);
  // An incomplete group is told so after two seconds, by a plan in which the other pod is overdue.
  await world.mustCreate(pod(ns, 'incomplete', { gpus: 1, metadata: inGroup('g', 2) }));
  await told(t, ns, 'incomplete', /^waiting for the rest of its pods/);
  t.strictSame([await released(ns), await messages(ns, 'stuck', 'PendingTooLong')], [['stuck'], []]);
});
