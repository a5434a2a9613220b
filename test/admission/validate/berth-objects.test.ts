import t from 'tap';
import {
  berth,
  claimPolicy,
  GPU,
  grant,
  localityPolicy,
  plainProfile,
  registration,
  reservation,
} from '../../builders.ts';
import { verdictOf } from '../../cluster.ts';
import { governed } from '../governed-cluster.ts';

t.test("Berth's own objects: what is wrong is refused, and what is missing warns", async (t) => {
  const twice = [
    { resourceType: 'gpu', amount: 1 },
    { resourceType: 'gpu', amount: 2 },
  ];
  const cases = [
    [
      grant('a', {}, { allowances: twice }),
      '422 spec.allowances: names the type gpu twice; add the amounts together',
    ],
    [
      grant('a', { gpu: 1 }, { notBefore: '2031-01-01T00:00:00Z', notAfter: '2030-01-01T00:00:00Z' }),
      '422 spec.notAfter: must be later than spec.notBefore',
    ],
    [reservation('a', 'c', { gpu: 0 }), '422 spec.requests[0].amount: must be positive'],
    [
      berth('DeviceProfile', 'x', {}),
      '422 spec: names no device; set extendedResources, deviceClasses or drivers',
    ],
    [
      plainProfile({ models: [{ name: 'memory', extendedResource: GPU }] }),
      '422 spec.models[0].name: memory is reserved for the memory type',
    ],
    [
      plainProfile({ tolerations: [{ operator: 'Equal' }] }),
      '422 spec.tolerations[0]: needs a key, or the operator Exists',
    ],
    [
      claimPolicy('x', 'coordination.k8s.io/v1 Lease', { gpu: 1 }),
      "422 spec.trigger: cannot be one of Berth's own kinds, a Lease or an Event",
    ],
    [
      claimPolicy('x', 'v1 Secret', { gpu: '{{ podRequests.cpu }}' }),
      '422 spec.claim.requests[0].amount: line 1, column 4: Unknown variable: podRequests',
    ],
    [
      localityPolicy({ annotations: { 'berth.dev/x': 'y' } }),
      '422 spec.annotations[berth.dev/x]: berth.dev/ is reserved for Berth',
    ],
    [
      claimPolicy('x', 'v1 Secret', { gpus: 1 }),
      'no DeviceProfile or ResourceRegistration registers the type "gpus"; did you mean "gpu"?',
    ],
    [
      localityPolicy({ devices: ['gpu', 'nics'] }),
      'there is no DeviceProfile named "nics"; did you mean "nic"?',
    ],
    [
      grant('b', { gpu: 1 }, { kind: 'team' }),
      'nothing charges a consumer of the kind "team"; did you mean "Team"?',
    ],
    [registration('gpu'), 'the type gpu already belongs to DeviceProfile gpu'],
  ];
  for (const [object, expected] of cases) {
    const outcome = await governed().apply(object);
    t.equal(outcome.refusal ? verdictOf(outcome) : outcome.warnings.join(), expected);
  }
});
