// Who wins a Lease whose holder has died. e2e/kube-client.test.ts has the election on a real API server.
import t from 'tap';
import { LeaderElector } from '../../src/kube/leader-election.ts';
import { apiError, manualClock } from '../in-memory-leader.ts';

function election() {
  const [clock, leaders, dead] = [manualClock(), [], new Set()];
  let [lease, version] = [undefined, 0];
  const write = async (_, { metadata, spec }) => {
    if (metadata.resourceVersion !== lease?.metadata.resourceVersion) throw apiError(409);
    return (lease = { metadata: { ...metadata, resourceVersion: String(++version) }, spec });
  };
  const campaign = (identity, more = {}) =>
    void new LeaderElector({
      client: {
        get: async () => (dead.has(identity) ? new Promise(() => {}) : lease),
        create: write,
        update: write,
      },
      clock,
      installation: { namespace: 'berth-system', name: 'berth' },
      identity,
      lead: () => leaders.push(identity),
      onError: t.error,
      ...more,
    }).run(new AbortController().signal);
  return { clock, leaders, dead, campaign };
}

t.test("every replica hears the leader's annotations with each renewal, and no longer", async (t) => {
  const { clock, dead, campaign } = election();
  const heard = { first: [], standby: [] };
  for (const identity of ['first', 'standby']) {
    campaign(identity, {
      annotations: () => ({ from: identity }),
      onRenewal: (annotations, validFor) => heard[identity].push([annotations?.from, validFor]),
    });
    await clock.advance(100);
  }
  await clock.advance(4000);
  const renewals = [undefined, 'first', 'first'].map((from) => [from, 15_000]);
  t.strictSame(heard, { first: renewals, standby: renewals });
  dead.add('first');
  await clock.advance(14_000);
  t.strictSame(heard.standby, renewals);
});

t.test('a standby wins before the leader that has restarted, whenever it looks', async (t) => {
  for (const offset of [100, 1000, 1900]) {
    const { clock, leaders, dead, campaign } = election();
    campaign('first');
    await clock.advance(offset);
    campaign('standby');
    await clock.advance(10_050 - offset);
    dead.add('first');
    campaign('restarted');
    await clock.advance(30_000);
    t.strictSame(leaders, ['first', 'standby'], `${offset} ms after each renewal`);
  }
});

t.test('with no standby, the one that has restarted wins', async (t) => {
  const { clock, leaders, dead, campaign } = election();
  campaign('first');
  await clock.advance(10_000);
  dead.add('first');
  campaign('restarted');
  await clock.advance(20_000);
  t.strictSame(leaders, ['first', 'restarted']);
});
