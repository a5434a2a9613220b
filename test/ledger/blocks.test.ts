// One test for each rule of blocks in docs/ledger.md. A leads, and B takes the block.
import t from 'tap';
import { BUCKETS } from '../../src/api/allowance-bucket.ts';
import { ampleRoomOnly, BLOCK_EXPIRY } from '../../src/ledger/block.ts';
import { grant, namespace, range } from '../builders.ts';
import { gpuPod, greedy, scenario, statusOf } from './scenario.ts';

const blocksIn = (sim) => statusOf(sim).blocks.map(({ amount }) => amount);
const writesTo = (sim) => sim.history.filter(({ kind }) => kind === BUCKETS.key).length;

/** B has admitted one GPU, and with it has taken a block: of a limit of 3, the other 2. */
function rule(name, body, { limit = 3, sizing = greedy } = {}) {
  t.test(name, async (t) => {
    const sim = scenario(1, { gpu: limit }, 3);
    await sim.run(3000);
    sim.sizing = sizing;
    await sim.ask(sim.replicas[1], gpuPod('first', 1));
    await body(t, sim, ...sim.replicas);
  });
}
const AMPLE = { limit: 10_000, sizing: ampleRoomOnly };

t.test('a block is an eighth of the free room, for 8 to 256 writes', async (t) => {
  for (const [free, amount, size] of [
    [63n, 1n, 0n],
    [64n, 1n, 8n],
    [511n, 8n, 0n],
    [1000n, 8n, 125n],
    [1_000_000n, 2n, 512n],
    [-800n, 1n, 0n],
  ])
    t.equal(ampleRoomOnly(free, amount), size, `${free} free, for writes of ${amount}`);
});

rule(
  'a block admits with no write, is not shown as usage, and goes back when idle',
  async (t, sim, a, b) => {
    t.strictSame([statusOf(sim).allocated, statusOf(sim).available, blocksIn(sim)], [1, 9999, [256]]);
    const before = writesTo(sim);
    for (const i of range(20)) t.equal(await sim.ask(b, gpuPod(`p${i}`, 1)), 200);
    t.equal(writesTo(sim), before);
    await sim.run(2000);
    t.equal(statusOf(sim).allocated, 21, 'the leader keeps the figures current');
    await sim.run(5000);
    t.strictSame([statusOf(sim).holds, blocksIn(sim)], [[], []]);
  },
  AMPLE,
);

rule('other replicas count a block whole, and answer 429 for it and never 403', async (t, sim, a, b) => {
  b.stalled.add(BUCKETS.key);
  const result = sim.request(a, gpuPod('y', 1));
  await sim.run(2000);
  t.match(result, {
    code: 429,
    message: 'waiting for another replica to return the room that it set aside in Team a, gpu; retry',
  });
});

rule(
  'a replica admits no more than its block has',
  async (t, sim, a, b) => {
    b.stalled.add(BUCKETS.key).add('Pod');
    t.equal(await sim.ask(a, gpuPod('x', 1)), 200);
    t.equal(await sim.ask(b, gpuPod('y', 2)), 429);
  },
  { sizing: (free, amount) => amount },
);

rule(
  'a block that is in the way is recalled, and none is taken again for a while',
  async (t, sim, a, b) => {
    const result = sim.request(a, gpuPod('large', 9900));
    await sim.run(100);
    t.match(result, { code: 200 });
    sim.remove(gpuPod('large'));
    await sim.run(100);
    t.equal(await sim.ask(b, gpuPod('y', 1)), 200);
    t.strictSame(blocksIn(sim), []);
    await sim.run(16_000);
    t.equal(await sim.ask(b, gpuPod('z', 1)), 200);
    t.strictSame(blocksIn(sim), [256]);
  },
  AMPLE,
);

rule(
  'a block goes back unasked when room gets tight',
  async (t, sim, a) => {
    t.equal(await sim.ask(a, gpuPod('large', 9740)), 200);
    sim.write(grant('a', { gpu: 9800 }));
    await sim.run(1100);
    t.strictSame(blocksIn(sim), []);
  },
  AMPLE,
);

rule(
  'a lowered limit binds a replica that has a block',
  async (t, sim, a, b) => {
    sim.write(grant('a', { gpu: 1 }));
    await sim.run(10);
    t.equal(await sim.ask(b, gpuPod('y', 1)), 403);
  },
  AMPLE,
);

for (const [how, lower] of [
  ['is deleted', (sim, extra) => sim.remove(extra)],
  ['ends, with no event', (sim) => sim.run(4000)],
]) {
  t.test(`a block is not used once a grant ${how}, though the owner has missed some holds`, async (t) => {
    const sim = scenario(1, { gpu: 501 });
    const [a, b] = sim.replicas;
    const extra = sim.write(grant('a', { gpu: 499 }, { name: 'extra', notAfter: '1970-01-01T00:00:07Z' }));
    await sim.run(3000);
    t.equal(await sim.ask(b, gpuPod('first', 1)), 200);
    b.stalled.add(BUCKETS.key);
    t.equal(await sim.ask(a, gpuPod('x', 500), { lands: 20_000 }), 200);
    await lower(sim, extra);
    await sim.run(10);
    t.equal(await sim.ask(b, gpuPod('y', 100)), 429);
  });
}

rule(
  'a block goes back while requests keep waiting',
  async (t, sim, a, b) => {
    t.equal(await sim.ask(b, gpuPod('x', 8), { lands: Infinity }), 200);
    for (const i of range(3)) {
      sim.request(b, gpuPod(`large${i}`, 96));
      await sim.run(800);
    }
    t.strictSame(blocksIn(sim), []);
  },
  { limit: 100, sizing: ampleRoomOnly },
);

rule(
  'a replica whose view is behind still returns its block, with what it admitted',
  async (t, sim, a, b) => {
    t.equal(await sim.ask(b, gpuPod('x', 100), { lands: 20_000 }), 200);
    b.stalled.add('Namespace');
    sim.write(namespace('new'));
    await sim.run(10);
    t.equal(await sim.ask(a, gpuPod('y', 1)), 200);
    t.equal(await sim.ask(a, gpuPod('large', 9899)), 429);
    t.equal(await sim.ask(a, gpuPod('large', 9898)), 200);
  },
  AMPLE,
);

rule('a dry run neither waits for a block nor spends one', async (t, sim, a, b) => {
  const before = writesTo(sim);
  for (const replica of [a, b, b]) t.equal(await sim.ask(replica, gpuPod('x'), { dryRun: true }), 200);
  t.equal(await sim.ask(b, gpuPod('x')), 200);
  t.equal(writesTo(sim), before);
});

rule('the write that returns a block has what was admitted from it', async (t, sim, a, b) => {
  t.equal(await sim.ask(b, gpuPod('x'), { lands: 20_000 }), 200);
  await sim.run(7000);
  t.strictSame(blocksIn(sim), []);
  t.equal(await sim.ask(a, gpuPod('y')), 429);
});

rule(
  'nothing is admitted from a block once its return may have been sent',
  async (t, sim, a, b) => {
    b.stalled.add(BUCKETS.key);
    await sim.run(4000);
    sim.mishap = () => 'lost reply';
    await sim.run(3000, () => blocksIn(sim).length === 0);
    sim.mishap = () => undefined;
    t.equal(await sim.ask(a, gpuPod('x', 3), { lands: 20_000 }), 200);
    t.equal(await sim.ask(b, gpuPod('y')), 429);
  },
  { limit: 4, sizing: (free, amount) => 2n * amount },
);

for (const halt of ['pause', 'suspend']) {
  rule(`a block ends on time through a ${halt}, though its owner hears nothing`, async (t, sim, a, b) => {
    b.stalled.add(BUCKETS.key).add('Pod');
    b[halt](80_000);
    // Sent now, it is the first thing that B sees on waking.
    const result = sim.request(b, gpuPod('y'));
    await sim.run(70_000);
    t.equal(await sim.ask(a, gpuPod('x')), 200);
    await sim.run(15_000);
    t.equal(result.code, 429);
  });
}

rule(
  "a dead replica's block stays until the last write from it must have landed",
  async (t, sim, a, b) => {
    for (const i of range(3)) {
      await sim.run(4500);
      t.equal(await sim.ask(b, gpuPod(`p${i}`, 1), { lands: 33_900 }), 200);
    }
    b.restart();
    await sim.run(32_500);
    t.equal(await sim.ask(a, gpuPod('y')), 429);
    await sim.run(16_000);
    t.strictSame([blocksIn(sim), statusOf(sim).allocated], [[], 4]);
    t.equal(await sim.ask(a, gpuPod('y', 1)), 200);
  },
  { limit: 5 },
);

rule(
  'an expired block waits for a view that has its pods, and leaves a watermark',
  async (t, sim, a, b, c) => {
    for (const replica of [a, c]) replica.stalled.add('Pod');
    t.equal(await sim.ask(b, gpuPod('x')), 200);
    b.pause(10 * BLOCK_EXPIRY);
    await sim.run(BLOCK_EXPIRY + 10_000);
    t.strictSame(blocksIn(sim), [2]);
    a.resume('Pod');
    await sim.run(5000);
    t.strictSame(blocksIn(sim), []);
    t.equal(await sim.ask(c, gpuPod('y')), 429);
  },
);

rule('a block is not used for a namespace that the watermarks lack', async (t, sim, a, b) => {
  a.stalled.add('Namespace');
  sim.write(namespace('new', { team: 'a' }));
  t.equal(await sim.ask(b, gpuPod('x', 2, 'new')), 200);
  b.pause(10 * BLOCK_EXPIRY);
  await sim.run(BLOCK_EXPIRY + 10_000);
  t.equal(await sim.ask(a, gpuPod('y')), 429);
});

rule(
  'a block whose reply was lost is never used, and is returned',
  async (t, sim, a) => {
    const mishaps = ['lost reply'];
    sim.mishap = () => mishaps.pop();
    sim.request(a, gpuPod('x', 1));
    await sim.run(100);
    t.strictSame(blocksIn(sim), [256, 256]);
    sim.sizing = () => 0n;
    await sim.run(5000);
    t.strictSame(blocksIn(sim), []);
  },
  AMPLE,
);
