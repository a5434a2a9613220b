import fc from 'fast-check';
import t from 'tap';
import { pod as podSchema } from '../../src/api/pod.ts';
import { parseAmount } from '../../src/api/quantity.ts';
import { derivedName } from '../../src/quota/quota-claim-name.ts';
import { podRequests } from '../../src/quota/pod-requests.ts';
import { TallyWithHolds, Tally } from '../../src/quota/tally.ts';
import { podSpec, SEEDED } from '../arbitraries.ts';
import { container, GPU, pod } from '../builders.ts';

const requestsOf = (spec, status?) => podRequests(podSchema.parse({ ...pod('a', 'p', spec), status }));
const cpu = (amount, more?) => container('main', { cpu: amount }, more);
const SIDECAR = { restartPolicy: 'Always' };

t.test('a pod asks for what the scheduler would set aside for it', async (t) => {
  const running = (amount, conditions = []) => ({ conditions, containerStatuses: [cpu(amount)] });
  const cases = [
    ['containers add up', { containers: [cpu(1), cpu('500m')] }, undefined, 1500n],
    [
      'an init container runs beside the sidecars before it',
      { containers: [cpu(1)], initContainers: [cpu(1), cpu(1, SIDECAR), cpu(2)] },
      undefined,
      3000n,
    ],
    [
      'but not those after it',
      { containers: [cpu(1)], initContainers: [cpu(3), cpu(1, SIDECAR)] },
      undefined,
      3000n,
    ],
    [
      'pod-level requests replace the sum',
      { containers: [cpu(1)], resources: { requests: { cpu: 4 } } },
      undefined,
      4000n,
    ],
    [
      'overhead comes on top',
      { containers: [cpu(1)], resources: { requests: { cpu: 4 } }, overhead: { cpu: '250m' } },
      undefined,
      4250n,
    ],
    ['a shrinking container holds what it has', { containers: [cpu(1)] }, running(2), 2000n],
    ['a growing one what it asks for', { containers: [cpu(3)] }, running(2), 3000n],
    [
      'unless that is infeasible',
      { containers: [cpu(3)] },
      running(2, [{ type: 'PodResizePending', reason: 'Infeasible' }]),
      2000n,
    ],
    [
      'which was said of this resize, and not of an earlier one',
      { containers: [cpu(3)], metadata: { generation: 2 } },
      running(2, [{ type: 'PodResizePending', reason: 'Infeasible', observedGeneration: 1 }]),
      3000n,
    ],
  ];
  for (const [what, spec, status, expected] of cases)
    t.equal(requestsOf(spec, status).get('cpu'), expected, what);
  t.equal(
    requestsOf({ gpus: 2, resources: { requests: { [GPU]: 0 } } }).get(GPU),
    2000n,
    'pod-level requests cannot hide a device',
  );
});

t.test('property: a pod asks for the most that it uses at any moment of its start', async (t) => {
  const holds = (spec) =>
    ['cpu', 'memory', GPU].every((name) => {
      const of = ({ resources }) => parseAmount(resources.requests[name] ?? 0);
      let [running, peak] = [0n, 0n];
      for (const one of [...spec.initContainers, ...spec.containers.map((app) => ({ ...app, ...SIDECAR }))]) {
        if (running + of(one) > peak) peak = running + of(one);
        if (one.restartPolicy) running += of(one);
      }
      return (requestsOf(spec).get(name) ?? 0n) === peak;
    });
  t.doesNotThrow(() => fc.assert(fc.property(podSpec, holds), SEEDED));
});

t.test(
  'property: an amount is within the room of a charge key exactly when the total with it is within the limit',
  async (t) => {
    const chargeKey = fc.record({
      target: fc.constantFrom('x', 'y'),
      holder: fc.constantFrom(
        'Pod/a/x',
        'Claim/a/z',
        'ResourceClaim.berth.dev/a/c',
        'ResourceClaim.berth.dev/a/d',
      ),
    });
    const amount = fc.bigInt(1n, 5n);
    const holds = (entries, place, demand, limit) => {
      const tally = new Tally();
      for (const [where, value] of [...entries, [place, 0n]]) tally.set(where, value);
      const projection = new TallyWithHolds(tally);
      return demand <= projection.room(place, limit) === projection.totalWith(place, demand) <= limit;
    };
    t.doesNotThrow(() =>
      fc.assert(
        fc.property(fc.array(fc.tuple(chargeKey, amount)), chargeKey, amount, fc.bigInt(0n, 15n), holds),
        SEEDED,
      ),
    );
  },
);

t.test('the name of a quota claim depends on the policy and the whole identity of the object', async (t) => {
  const [source, object] = [
    { kind: 'DeviceProfile', name: 'gpu' },
    { kind: 'Pod', namespace: 'vision-serve', name: 'server' },
  ];
  // Stored quota claims are found by this name, so it can never change.
  t.equal(derivedName(source, object), 'pod-server-2e1f2cbabe0a');
  const others = [
    derivedName({ ...source, kind: 'ClaimCreationPolicy' }, object),
    derivedName({ ...source, name: 'nic' }, object),
    ...[{ kind: 'Pod.example.com' }, { namespace: 'b' }, { name: 'Server' }].map((change) =>
      derivedName(source, { ...object, ...change }),
    ),
  ];
  t.equal(new Set([derivedName(source, object), ...others]).size, 6);
});
