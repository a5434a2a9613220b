import t from 'tap';
import { convertNative, resourceQuota } from '../../../src/offline/import/native.ts';
import { namespace, pod } from '../../builders.ts';
import { check, plain, summary, yamlOf } from '../check-text.ts';

t.test('native quotas keep their meaning, and what is left out is named', async (t) => {
  const quota = (name, hard, more = {}) =>
    resourceQuota.parse({ metadata: { name, namespace: 'a' }, spec: { hard, ...more } });
  const { manifests, notes } = convertNative(
    [
      quota('one', { memory: '2Gi', 'requests.storage': '1Ti', 'services.nodeports': 1 }),
      quota('two', { 'requests.memory': '1Gi' }),
      quota('scoped', { pods: 1 }, { scopes: ['BestEffort'] }),
    ],
    'default',
  );
  t.strictSame(plain(manifests.at(-1).spec.allowances), [
    { resourceType: 'memory', amount: '1Gi' },
    { resourceType: 'requests.storage', amount: '1Ti' },
  ]);
  t.equal(notes.length, 4);
  t.match(notes, [
    /services.nodeports was not carried over/,
    /a\/scoped: pods was not carried over: scopes/,
    /limits memory more than once; the least/,
    /allowed to read PersistentVolumeClaim/,
  ]);
  const results = await check(
    yamlOf(
      namespace('a'),
      ...manifests,
      ...['1Gi', '1'].map((memory, i) => pod('a', `p${i}`, { requests: { memory } })),
    ),
  );
  t.strictSame(summary(results), ['p0 admitted 1Gi', 'p1 refused']);
});
