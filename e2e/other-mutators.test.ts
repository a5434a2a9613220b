// Another mutating webhook adds the GPU, as Spark's operator does. The pod that was submitted asks for none.
import t from 'tap';
import { GPU, gpuProfile, pod } from '../test/builders.ts';
import { addWebhook } from './other-webhook.ts';
import { queueOf } from './queueing.ts';
import { waitFor, World } from './world.ts';

const world = await World.start(t);
const { expectReleased, told } = queueOf(world);
await world.enforce(gpuProfile({ whenExhausted: 'Queue' }));

const executor = (ns, name) => pod(ns, name, { metadata: { labels: { role: 'executor' } } });
const addGpu = ({ object }) =>
  object.metadata.labels?.role === 'executor' && {
    patch: [{ op: 'add', path: '/spec/containers/0/resources', value: { limits: { [GPU]: '1' } } }],
  };

async function teamWithWebhook(team, name) {
  const ns = await world.team(team, { gpu: 1, 'gpu/h100': 0 });
  await addWebhook(t, world, 'Mutating', { team }, addGpu, { name });
  await waitFor('the other webhook', async () => {
    const { warnings } = await world.create(pod(ns, 'probe'), { query: { dryRun: 'All' } });
    return warnings.includes('other webhook');
  });
  return ns;
}

for (const name of ['aws-injector', 'spark-operator-webhook', 'zzzz-runs-last'])
  await t.test(`a pod that gets its GPU from ${name} is queued and steered`, async (t) => {
    const ns = await teamWithWebhook(name, name);
    const [first, second] = [executor(ns, 'first'), executor(ns, 'second')];
    const { code, object } = await world.createOnce(first);
    t.strictSame([code, object?.spec.schedulingGates], [200, [{ name: 'berth.dev/quota' }]]);
    t.match(await world.nodeOf(first), /^a100/);
    t.match(JSON.stringify((await world.get(first)).spec.affinity), /"NotIn".*H100|"In".*A100/);
    await world.mustCreate(second);
    await told(t, ns, 'second', /^waiting for room/);
    await world.remove(first);
    await expectReleased(t, ns, 'second');
  });

await t.test("doctor names a configuration that runs after even Berth's", async (t) => {
  const order = async () => (await world.berth(['doctor'])).stdout.match(/^.* order: .*$/m)?.[0];
  t.match(await order(), /^ok /);
  await teamWithWebhook('later', 'z'.repeat(17));
  t.match(await order(), /^warn +order: MutatingWebhookConfiguration z{17} runs after Berth's/);
});

await t.test(
  'with Berth down, a pod that gets no GPU is admitted, and one that gets one is not',
  async (t) => {
    const [replica] = world.sandbox.replicas;
    replica.restarts = false;
    await replica.process.stop();
    const ns = 'spark-operator-webhook';
    t.equal((await world.createOnce(pod(ns, 'driver'))).code, 200);
    t.match(await world.createOnce(executor(ns, 'third')), { code: 500, message: /pods\.berth\.dev/ });
  },
);
