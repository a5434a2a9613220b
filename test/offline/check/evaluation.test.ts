import t from 'tap';
import {
  claimPolicy,
  deployment,
  GPU,
  grant,
  namespace,
  plainProfile,
  pod,
  registration,
  reservation,
} from '../../builders.ts';
import { check, summary, yamlOf } from '../check-text.ts';

t.test('workloads become pods with the defaults of the API server, and a reservation prepays', async (t) => {
  const limitsOnly = { containers: [{ name: 'c', resources: { limits: { [GPU]: 2 } } }] };
  const limitRange = {
    apiVersion: 'v1',
    kind: 'LimitRange',
    metadata: { name: 'l' },
    spec: { limits: [{ type: 'Container', default: { cpu: '500m' } }] },
  };
  const rules = [
    namespace('a'),
    plainProfile(),
    registration('cpu'),
    claimPolicy('cpu', 'v1 Pod', { cpu: '{{ podRequests.cpu }}' }),
    grant('a', { gpu: 5, cpu: 9 }),
    limitRange,
  ];
  const results = await check(
    yamlOf(
      reservation('a', 'r', { gpu: 1 }, 'late'),
      deployment('a', 'd', 3, limitsOnly),
      pod('a', 'late', { gpus: 1 }),
      ...rules,
    ),
  );
  t.strictSame(summary(results), [
    'r admitted 1',
    'd admitted',
    'd-0 admitted 2 500m',
    'd-1 admitted 2 500m',
    'd-2 refused',
    'late admitted 1 500m',
  ]);
});
