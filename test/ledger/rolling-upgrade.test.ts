// During a rolling upgrade, an older replica lets a dated grant replace the default, and so works out a lower limit.
import t from 'tap';
import { grant, range } from '../builders.ts';
import { gpuPod, scenario, statusOf, trueUsage } from './scenario.ts';

for (const [leader, isLeaderOlder, shown] of [
  ['the older', true, 16],
  ['the newer', false, 48],
])
  t.test(`replicas that disagree on a limit leave its bucket at rest while ${leader} leads`, async (t) => {
    const sim = scenario(1, { 'gpu/h100': 0 });
    const [older, newer] = isLeaderOlder ? sim.replicas : sim.replicas.toReversed();
    const { indexer } = older.view.grants;
    const store = indexer.store.bind(indexer);
    indexer.store = (record) => record.name === 'every-team' || store(record);
    sim.write(grant('*', { gpu: 32 }, { name: 'every-team' }));
    sim.write(grant('a', { gpu: 16 }, { name: 'deadline', notAfter: '2100-01-01T00:00:00Z' }));
    await sim.run(2000);

    const codes = [];
    for (const i of range(14)) {
      codes.push(await sim.ask(i % 2 === 0 || i > 5 ? newer : older, gpuPod(`p${i}`, 4)));
      await sim.run(1500);
    }
    t.strictSame(codes, [...Array(5).fill(200), 403, ...Array(7).fill(200), 403], 'each keeps its own limit');
    t.equal(trueUsage(sim, 'gpu'), 48);

    await sim.run(20_000);
    let writes = 0;
    sim.afterBucketWrite = () => writes++;
    await sim.run(120_000);
    t.equal(writes, 0);
    t.match(statusOf(sim), { limit: shown, allocated: 48 }, "the bucket shows the leader's limit");
  });
