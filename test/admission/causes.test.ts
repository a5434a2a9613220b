import t from 'tap';
import { invalid } from '../../src/admission/response.ts';
import { parseReview, toAdmissionReview } from '../../src/admission/review.ts';
import {
  container,
  draClaim,
  draTemplate,
  GPU,
  gpus,
  grant,
  namespace,
  nicProfile,
  plainProfile,
  pod,
} from '../builders.ts';
import { clusterWith, fleet } from '../cluster.ts';
import { reviewOf } from './review.ts';

t.test('a refusal names the field at fault in its causes', async (t) => {
  const cluster = clusterWith(
    ...fleet(),
    plainProfile(),
    nicProfile(),
    grant('a', { gpu: 2 }),
    namespace('b', { team: '' }),
    draTemplate('a', 'many', [gpus(3)]),
  );
  cluster.store(pod('a', 'taken', { gpus: 1 }));
  const pretender = {
    metadata: { annotations: { 'resource.kubernetes.io/extended-resource-claim': 'true' } },
  };
  const twoMistakes = plainProfile(
    { extendedResources: [], deviceClasses: [], drivers: [], limitMemory: true },
    'other',
  );
  for (const [what, object, expected] of [
    ['a pod past its quota', pod('a', 'big', { gpus: 3 }), ['QuotaExceeded spec.containers']],
    [
      'an init container past it',
      pod('a', 'init', { initContainers: [container('init', { [GPU]: '3' })] }),
      ['QuotaExceeded spec.initContainers'],
    ],
    [
      "a pod's template past it",
      pod('a', 'dra', { templates: ['many'] }),
      ['QuotaExceeded spec.resourceClaims'],
    ],
    ['a DRA claim past it', draClaim('a', 'big', [gpus(3)]), ['QuotaExceeded spec.devices.requests']],
    ['a namespace with no consumer', pod('b', 'lost', { gpus: 1 }), ['FieldValueInvalid metadata.namespace']],
    [
      'each mistake of a profile',
      twoMistakes,
      ['FieldValueInvalid spec', 'FieldValueInvalid spec.limitMemory'],
    ],
    [
      'an annotation that only a scheduler may set',
      draClaim('a', 'free', [gpus(1)], pretender),
      ['FieldValueForbidden metadata.annotations[resource.kubernetes.io/extended-resource-claim]'],
    ],
    [
      'an object that cannot be read',
      pod('a', 'odd', { gpus: 1, priority: 'high' }),
      ['FieldValueInvalid spec.priority'],
    ],
  ]) {
    const { causes } = (await cluster.apply(object)).refusal.status.details;
    t.strictSame(
      causes.map(({ reason, field }) => `${reason} ${field}`),
      expected,
      what,
    );
  }
});

t.test('the details name the object, as kubectl needs for its message', async (t) => {
  const review = parseReview(reviewOf(grant('a', { gpu: 1 })));
  t.strictSame(toAdmissionReview(review, invalid('spec.notAfter', 'is too early')).response.status.details, {
    group: 'berth.dev',
    kind: 'ResourceGrant',
    name: 'a',
    causes: [{ reason: 'FieldValueInvalid', field: 'spec.notAfter', message: 'is too early' }],
  });
});
