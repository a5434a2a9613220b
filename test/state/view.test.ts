import t from 'tap';
import { claimPolicy, configMap, registration } from '../builders.ts';
import { clusterWith } from '../cluster.ts';

t.test('a policy that reads the namespace follows it without a new list', async (t) => {
  const weighted = (weight) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'a', labels: { team: 'a', weight } },
  });
  const cluster = clusterWith(
    weighted('2'),
    registration('r'),
    claimPolicy('r', 'v1 ConfigMap', { r: '{{ namespaceObject.metadata.labels.weight }}' }),
    configMap('a', 'm'),
  );
  t.equal(cluster.used('r'), 2);
  cluster.store(weighted('3'));
  t.equal(cluster.used('r'), 3);
});
