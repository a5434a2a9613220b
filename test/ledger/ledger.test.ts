// One test for each rule of holds in docs/ledger.md. A and B are replicas.
import t from 'tap';
import { ApiError } from '../../src/kube/api-error.ts';
import { MAX_HOLDS } from '../../src/ledger/draft.ts';
import { grant, namespace, range, reservation } from '../builders.ts';
import { BERTH_USER } from '../cluster.ts';
import { QUOTA_CLAIM, gpuPod, granted, scenario, sized, statusOf } from './scenario.ts';

const GRANTING = { update: true, subResource: 'status', username: BERTH_USER };
const holdsIn = (sim, type?) => statusOf(sim, type).holds;

function rule(name, body, limit = 2) {
  t.test(name, async (t) => {
    const sim = scenario(1, { gpu: limit, maps: 2, bytes: 2 });
    sim.sizing = () => 0n;
    await sim.run(3000);
    await body(t, sim, ...sim.replicas);
  });
}

rule('watermarks: B does not judge until it has seen what a retired hold stood for', async (t, sim, a, b) => {
  b.stalled.add('Pod');
  t.equal(await sim.ask(a, gpuPod('x')), 200);
  await sim.run(7000);
  t.strictSame(holdsIn(sim), []);
  t.equal(await sim.ask(b, gpuPod('y')), 429);
  b.resume('Pod');
  t.equal(await sim.ask(b, gpuPod('y')), 403);
});

rule('a hold must fit even when it adds nothing', async (t, sim, a, b) => {
  await sim.ask(a, gpuPod('x'));
  await sim.run(7000);
  b.stalled.add('Pod');
  sim.remove(gpuPod('x'));
  await sim.run(10);
  t.equal(await sim.ask(a, gpuPod('y'), { lands: 20_000 }), 200);
  t.equal(await sim.ask(b, gpuPod('x')), 429);
});

rule('a refused update withdraws only its own hold', async (t, sim, a) => {
  await sim.ask(a, sized('a', 'x', 1));
  await sim.ask(a, sized('a', 'filler', 0, 2), { lands: Infinity });
  const resized = (maps, bytes) => ({
    ...sim.get(sized('a', 'x', 1)),
    data: sized('a', 'x', maps, bytes).data,
  });
  t.equal(await sim.ask(a, resized(2, 0), { update: true, lands: 20_000 }), 200);
  t.equal(await sim.ask(a, resized(2, 1), { update: true }), 429);
  await sim.run(2000);
  t.equal(holdsIn(sim, 'maps').length, 1, 'its own is gone');
  t.equal(await sim.ask(a, sized('a', 'y', 1)), 429);
});

rule('a reservation made again for another object is a new charge', async (t, sim, a, b) => {
  t.equal(await sim.ask(a, granted(sim.write(reservation('a', 'c', { gpu: 2 }, 'x'))), GRANTING), 200);
  t.equal(await sim.ask(a, gpuPod('x')), 200);
  await sim.run(7000);
  b.stalled.add(QUOTA_CLAIM);
  sim.remove(reservation('a', 'c', {}));
  t.equal(await sim.ask(b, granted(sim.write(reservation('a', 'c', { gpu: 2 }, 'y'))), GRANTING), 403);
});

rule("Berth's own writes are judged when they are made", async (t, sim, leader, b) => {
  const claim = granted(sim.write(reservation('a', 'c', { gpu: 2 })));
  t.equal(await sim.ask(leader, claim, { ...GRANTING, lands: Infinity }), 200);
  await sim.run(55_000);
  t.equal(await sim.ask(b, gpuPod('y')), 200);
  t.equal(await sim.ask(leader, claim, GRANTING), 403);
});

rule('watermarks on the inputs: B waits for a namespace that it has not seen', async (t, sim, a, b) => {
  b.stalled.add('Namespace');
  sim.write(namespace('new', { team: 'a' }));
  t.equal(await sim.ask(a, gpuPod('x', 2, 'new')), 200);
  t.equal(await sim.ask(b, gpuPod('y')), 429);
});

rule('watermarks on the inputs: B waits for a grant that has been lowered', async (t, sim, a, b) => {
  b.stalled.add('ResourceGrant.berth.dev');
  sim.write(grant('a', { gpu: 1 }));
  await sim.run(10);
  t.equal(await sim.ask(a, gpuPod('x', 1)), 200);
  t.equal(await sim.ask(b, gpuPod('y', 1)), 429);
});

rule('absence settles nothing until the hold time has passed', async (t, sim, a, b) => {
  t.equal(await sim.ask(a, gpuPod('x'), { lands: Infinity }), 200);
  await sim.run(40_000);
  t.equal(await sim.ask(b, gpuPod('y')), 429);
  await sim.run(6000);
  t.equal(await sim.ask(b, gpuPod('y')), 200);
});

rule("an expired hold leaves the live read's version as the watermark", async (t, sim, a, b) => {
  b.stalled.add('Pod');
  await sim.ask(a, gpuPod('x'), { lands: Infinity });
  sim.write(gpuPod('x'));
  await sim.run(55_000);
  t.strictSame(holdsIn(sim), []);
  t.equal(await sim.ask(b, gpuPod('y')), 429);
});

const refusals = (results) => results.filter(({ code }) => code !== 200).length;

rule(
  'settled holds stay a second, so a replica 200 ms behind keeps up',
  async (t, sim, a, b) => {
    b.lag = () => 200;
    const results = [];
    for (const i of range(250)) {
      results.push(sim.request(i % 5 ? a : b, gpuPod(`p${i}`, 1)));
      await sim.run(20);
      // Whatever its watch of buckets does, each conflict shows B the newest watermark.
      b.relist('AllowanceBucket.berth.dev');
    }
    await sim.run(10_000);
    t.equal(refusals(results), 0);
  },
  1000,
);

rule(
  'the winner pauses, so the other replica gets its turn',
  async (t, sim, a, b) => {
    const results = [];
    for (const i of range(2500)) {
      sim.request(a, gpuPod(`a${i}`, 1));
      if (i % 250 === 1) results.push(sim.request(b, gpuPod(`b${i}`, 1)));
      await sim.run(4);
    }
    await sim.run(10_000);
    t.equal(refusals(results), 0);
  },
  10_000,
);

rule("a watermark is an object's version, which a quiet watch reaches", async (t, sim, a, b) => {
  for (const kind of ['Namespace', 'Pod']) a.relist(kind);
  t.equal(await sim.ask(a, gpuPod('x', 1)), 200);
  await sim.run(7000);
  t.equal(await sim.ask(b, gpuPod('y', 1)), 200);
});

rule('a kind that cannot be watched stops only the types that it can charge', async (t, sim, a) => {
  const action = { verb: 'watch', group: '', resource: 'configmaps' };
  a.view.kinds
    .add('ConfigMap')
    .setWatchError(new ApiError(action, 403, 'forbidden: User "berth" cannot watch'));
  t.equal(await sim.ask(a, gpuPod('x')), 200);
  t.equal(await sim.ask(a, sized('a', 'x', 1)), 503);
});

rule('a lost reply is retried, and holds once', async (t, sim, a) => {
  const mishaps = ['lost reply'];
  sim.mishap = () => mishaps.pop();
  t.equal(await sim.ask(a, gpuPod('x'), { lands: Infinity }), 200);
  t.equal(holdsIn(sim).length, 1);
});

rule(
  'a bucket takes 1,000 holds, and answers 429 past that',
  async (t, sim, a) => {
    const results = range(MAX_HOLDS + 1).map((i) => sim.request(a, gpuPod(`p${i}`, 1), { lands: Infinity }));
    await sim.run(3000);
    t.strictSame(
      results.filter(({ code }) => code !== 200).map(({ message }) => message),
      ['waiting for 1000 admitted writes to settle in Team a, gpu; retry'],
    );
  },
  10_000,
);

rule('a bucket goes when it has no grant, hold or usage', async (t, sim, a) => {
  await sim.ask(a, gpuPod('x'));
  sim.remove(grant('a', {}));
  await sim.run(5000);
  t.strictSame(
    sim.all('AllowanceBucket.berth.dev').map(({ spec }) => spec.resourceType),
    ['gpu'],
  );
  sim.remove(gpuPod('x'));
  await sim.run(5000);
  t.strictSame(sim.all('AllowanceBucket.berth.dev'), []);
});

rule('a refusal whose room has come back by the time it is sent is a 429', async (t, sim, a) => {
  await sim.ask(a, sized('a', 'x', 2));
  await sim.ask(a, sized('a', 'filler', 0, 2), { lands: Infinity });
  await sim.run(7000);
  a.stalled.add('ConfigMap');
  a.view.kinds.add('ConfigMap').version = 0n;
  const result = sim.request(a, sized('a', 'y', 1, 1));
  await sim.run(10);
  a.relist('ConfigMap');
  await sim.run(10);
  sim.remove(sized('a', 'x', 2));
  a.relist('ConfigMap');
  await sim.run(2000);
  t.match(result, { code: 429, message: 'Team a, maps was full a moment ago; retry' });
});

t.test('a bucket admits nothing while a namespace that has joined it has yet to be counted', async (t) => {
  const sim = scenario(1, { gpu: 3, maps: 2, bytes: 9 });
  sim.write(namespace('joining', {}));
  await sim.run(1000);
  sim.write(sized('joining', 'm', 2));
  await sim.run(1000);
  sim.write(namespace('joining', { team: 'a' }));
  await sim.run(1000);
  const [replica] = sim.replicas;
  t.strictSame([await sim.ask(replica, sized('a', 'm', 1)), await sim.ask(replica, gpuPod('p'))], [429, 200]);
  replica.view.repricer.recount('ConfigMap', sim.get(sized('joining', 'm', 2)));
  t.equal(await sim.ask(replica, sized('a', 'm', 1)), 403);
});
