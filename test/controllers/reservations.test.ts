import t from 'tap';
import { QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { reservationController } from '../../src/controllers/reservations.ts';
import { accountOf, bucketName } from '../../src/quota/account.ts';
import { grant, namespace, plainProfile, pod, reservation } from '../builders.ts';
import { apiError, leaderWith, RBAC_DENIAL } from '../in-memory-leader.ts';

const GRANTED = 'True QuotaAvailable: reserved';
const asking = (gpu, name = 'r', podName?) => reservation('a', name, { gpu }, podName);

function setUp(...objects) {
  const leader = leaderWith(plainProfile(), grant('a', { gpu: 4 }), ...objects);
  const controller = reservationController(leader);
  const answerTo = (name = 'r', ns = 'a') =>
    leader
      .stored(QUOTA_CLAIMS, name, ns)
      .status?.conditions.map(({ status, reason, message }) => `${status} ${reason}: ${message}`)
      .join();
  return { ...leader, answerTo, reconcile: () => leader.reconcile(controller) };
}

t.test('a reservation that fits is granted in one write, names its bucket, and counts', async (t) => {
  const { reconcile, answerTo, stored, cluster } = setUp(asking(4));
  t.strictSame([await reconcile(), await reconcile()], [['update resourceclaims/status r'], []]);
  t.strictSame([answerTo(), cluster.used()], [GRANTED, 4]);
  const consumer = { kind: 'Team', name: 'a' };
  t.strictSame(stored(QUOTA_CLAIMS, 'r', 'a').status.allocations, [
    { resourceType: 'gpu', consumer, amount: 4, bucket: bucketName(accountOf(consumer, 'gpu')) },
  ]);
});

t.test('a reservation that cannot be granted says why', async (t) => {
  const cases = [
    ['no room', asking(5), 'QuotaExceeded: exceeded quota: Team a, gpu: requested 5, used 0, limited 4'],
    [
      'an unknown type',
      reservation('a', 'r', { gpus: 1 }),
      'ValidationFailed: no DeviceProfile or ResourceRegistration registers the type "gpus"; did you mean "gpu"?',
    ],
    [
      'an exempt namespace',
      reservation('kube-system', 'r', { gpu: 1 }),
      'ValidationFailed: nothing is charged in the namespace kube-system',
    ],
    [
      'a namespace that the profile does not select',
      reservation('plain', 'r', { gpu: 1 }),
      'ValidationFailed: DeviceProfile gpu does not govern this namespace',
    ],
  ];
  for (const [what, object, expected] of cases) {
    const { reconcile, answerTo } = setUp(namespace('kube-system'), namespace('plain', {}), object);
    await reconcile();
    t.equal(answerTo('r', object.metadata.namespace), `False ${expected}`, what);
  }
});

t.test('the oldest reservation gets the room, and the next gets it when that one goes', async (t) => {
  const older = asking(3, 'z');
  const { reconcile, answerTo, cluster } = setUp(older, asking(3));
  cluster.store(older);
  await reconcile();
  t.strictSame(
    [answerTo('z'), answerTo()],
    [GRANTED, 'False QuotaExceeded: exceeded quota: Team a, gpu: requested 3, used 3, limited 4'],
  );
  cluster.remove(older);
  await reconcile();
  t.equal(answerTo(), GRANTED);
});

t.test('a reservation needs no more room for a pod that is already charged', async (t) => {
  const { reconcile, answerTo, cluster } = setUp(pod('a', 'p', { gpus: 4 }), asking(4, 'r', 'p'));
  await reconcile();
  t.strictSame([answerTo(), cluster.used()], [GRANTED, 4]);
});

t.test('a granted reservation stays granted when the limit falls', async (t) => {
  const { reconcile, answerTo, cluster } = setUp(asking(4));
  await reconcile();
  cluster.store(grant('a', { gpu: 1 }));
  t.strictSame([await reconcile(), answerTo()], [[], GRANTED]);
});

t.test("the webhook's refusal to grant becomes the condition, and any other failure is thrown", async (t) => {
  const refusal = (code) => apiError(code, 'admission webhook "berth.dev" denied the request: why');
  for (const [what, error, expected] of [
    ['no room after all', refusal(403), [undefined, 'False QuotaExceeded: why']],
    ['holds are settling', refusal(429), [undefined, 'False PendingEvaluation: why']],
    ['the ledger is unavailable', refusal(503), [undefined, 'False PendingEvaluation: why']],
    ['a missing permission', apiError(403, RBAC_DENIAL), [403, undefined]],
    ['a failing server', apiError(500), [500, undefined]],
  ]) {
    const { reconcile, answerTo, client } = setUp(asking(1));
    client.fault = () => client.writes.length === 1 && error;
    const thrown = await reconcile().catch((failure) => failure);
    t.strictSame([thrown.code, answerTo()], expected, what);
  }
});

t.test('nothing is granted from a partial view, or to a reservation that is being deleted', async (t) => {
  const leaving = asking(1);
  leaving.metadata.deletionTimestamp = '2030-01-01T00:00:00Z';
  for (const [what, arrange, expected] of [
    ['grants', ({ breakWatch }) => breakWatch('ResourceGrant.berth.dev'), undefined],
    ['quota claims', ({ breakWatch }) => breakWatch(QUOTA_CLAIMS.key), undefined],
    ['pods', ({ breakWatch }) => breakWatch('Pod'), 'False PendingEvaluation: cannot list pods: HTTP 500'],
    ['a deletion', ({ cluster }) => cluster.store(leaving), undefined],
  ]) {
    const leader = setUp(asking(1));
    arrange(leader);
    await leader.reconcile();
    t.equal(leader.answerTo(), expected, what);
  }
});
