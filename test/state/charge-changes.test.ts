import t from 'tap';
import { namespace, plainProfile, pod } from '../builders.ts';
import { clusterWith } from '../cluster.ts';

function listening(...objects) {
  const cluster = clusterWith(plainProfile(), ...objects);
  const describe = (lineItems) =>
    lineItems
      .flatMap(({ charges }) =>
        charges.map(({ account, amount }) => `${account.consumer.name}:${amount / 1000n}`),
      )
      .join();
  const heard = [];
  cluster.view.usage.chargeListeners.add(({ type, object, before, after }) =>
    heard.push(`${object.uid} ${type} [${describe(before)}] to [${describe(after)}], used ${cluster.used()}`),
  );
  return { cluster, take: () => heard.splice(0) };
}

const trainer = (options = {}, metadata = {}) =>
  pod('a', 'trainer', { gpus: 2, metadata: { uid: 'one', ...metadata }, ...options });

t.test("listeners hear a pod's charge start, change and end, and nothing of other updates", async (t) => {
  const { cluster, take } = listening();
  cluster.store(trainer({ gates: ['other'] }));
  t.strictSame(take(), [], 'a gated pod is not charged');
  cluster.store(trainer());
  t.strictSame(take(), ['one started [] to [a:2], used 2']);
  cluster.store(trainer({}, { labels: { step: '1' } }));
  cluster.store(plainProfile({ whenExhausted: 'Warn' }));
  t.strictSame(take(), [], 'the same charge again');
  cluster.store(namespace('a', { team: 'b' }));
  t.strictSame(take(), ['one changed [a:2] to [b:2], used 0']);
  cluster.remove(trainer());
  t.strictSame(take(), ['one ended [b:2] to [], used 0']);
});

t.test(
  'a charge ends when its pod finishes, passes its deletion deadline or loses its profile',
  async (t) => {
    for (const [what, end] of Object.entries({
      finishes: (cluster) => cluster.store({ ...trainer(), status: { phase: 'Succeeded' } }),
      deadline(cluster) {
        cluster.store(trainer({}, { deletionTimestamp: '2030-01-01T00:00:30Z' }));
        cluster.clock.time += 30_000;
        cluster.view.repricer.tick();
      },
      profile: (cluster) => cluster.remove(plainProfile()),
    })) {
      const { cluster, take } = listening(trainer());
      end(cluster);
      t.strictSame(take(), ['one ended [a:2] to [], used 0'], what);
    }
  },
);

t.test('a pod made again under its name, with the deletion missed, is an end and a start', async (t) => {
  const { cluster, take } = listening(trainer());
  cluster.view.kinds.get('Pod').upsert(trainer({}, { uid: 'two', resourceVersion: '100' }));
  t.strictSame(take(), ['one ended [a:2] to [], used 0', 'two started [] to [a:2], used 2']);
});
