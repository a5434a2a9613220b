import t from 'tap';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { grant, plainProfile, pod } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';
import { BOUND, inZone, volume, volumeClaim } from '../volume-builders.ts';

const answerIn = ({ view }) =>
  queueSnapshotOf(view, { workloads: new Map() }).nodes.volumeClaim?.({ namespace: 'a', name: 'c' });
const bound = (metadata = {}, spec = {}) => volumeClaim('a', 'c', 'v', { ...BOUND, ...metadata }, spec);
const [MISSING, UNJUDGED] = [{ state: 'missing' }, { state: 'unjudged' }];

t.test('a claim is judged only if its volume has all that the scheduler goes by', async (t) => {
  const labelled = (key) => volume('v', undefined, { labels: { [key]: 'x' } });
  const byField = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['n'] }] }];
  const cases = [
    ['no claim', [volume('v')], MISSING],
    ["another namespace's", [volumeClaim('b', 'c', 'v', BOUND), volume('v')], MISSING],
    ['one being deleted', [bound({ deletionTimestamp: '2030-01-01T00:00:00Z' }), volume('v')], MISSING],
    ['bound', [bound(), labelled('other')], { state: 'bound' }],
    ['bound, with affinity', [bound(), volume('v', inZone('x'))], { state: 'bound', terms: inZone('x') }],
    ['unbound', [volumeClaim('a', 'c', undefined), volume('v')], UNJUDGED],
    ['only naming its volume', [volumeClaim('a', 'c', 'v'), volume('v')], UNJUDGED],
    ['for one pod', [bound({}, { accessModes: ['ReadWriteOncePod'] }), volume('v')], UNJUDGED],
    ['no volume', [bound()], UNJUDGED],
    ['a zone label', [bound(), labelled('topology.kubernetes.io/zone')], UNJUDGED],
    ['a beta region label', [bound(), labelled('failure-domain.beta.kubernetes.io/region')], UNJUDGED],
    ['affinity by field', [bound(), volume('v', byField)], UNJUDGED],
    ['a claim that cannot be read', [bound({}, { accessModes: 1 }), volume('v')], UNJUDGED],
  ];
  for (const [what, objects, expected] of cases) {
    t.strictSame(answerIn(clusterWith(plainProfile(), ...objects)), expected, what);
    t.strictSame(answerIn(clusterWith(...objects, plainProfile())), expected, `${what}, in a list`);
  }
});

t.test('the queue is woken when an answer changes, and only then', async (t) => {
  const leader = leaderWith(plainProfile());
  const { cluster, clock } = leader;
  let plans = 0;
  leader.start(Object.assign(new QueueController(leader, {}), { reconcile: async () => (plans++, {}) }));
  await clock.advance(1000);
  const steps = [
    ['a volume that nothing claims', 'store', volume('v', inZone('x')), 0],
    ['a new claim', 'store', volumeClaim('a', 'c', undefined), 1],
    ['it names its volume', 'store', volumeClaim('a', 'c', 'v'), 0],
    ['it is bound', 'store', bound(), 1],
    ['it is labelled', 'store', bound({ labels: { a: 'b' } }), 0],
    ['so is its volume', 'store', volume('v', inZone('x'), { labels: { a: 'b' } }), 0],
    ['its volume moves', 'store', volume('v', inZone('y')), 1],
    ['its volume goes', 'remove', volume('v'), 1],
    ['it goes', 'remove', bound(), 1],
  ];
  for (const [what, verb, object, expected] of steps) {
    plans = 0;
    cluster[verb](object);
    await clock.advance(1000);
    t.equal(plans, expected, what);
  }
});

t.test('while a watch fails there are no answers, and pods are still admitted', async (t) => {
  const cluster = clusterWith(plainProfile(), grant('a', { gpu: 1 }));
  const { volumes } = cluster.view;
  const { revision } = volumes;
  volumes.kinds.get('PersistentVolume').setWatchError(apiError(500));
  t.strictSame([answerIn(cluster), volumes.revision], [undefined, revision + 1]);
  t.equal(verdictOf(await cluster.apply(pod('a', 'p', { gpus: 1 }))), 'ok');
  volumes.kinds.get('PersistentVolume').setWatchError(undefined);
  t.strictSame([answerIn(cluster), volumes.revision], [MISSING, revision + 2]);
});
