import t from 'tap';
import { admit } from '../../src/admission/admit.ts';
import { parseReview } from '../../src/admission/review.ts';
import { H100, pairedSlices } from '../../src/sandbox/fleet.ts';
import { reviewOf } from '../admission/review.ts';
import { container, draClaim, exactly, gpus, nics, pod } from '../builders.ts';
import { verdictOf } from '../cluster.ts';
import { REQUIRE, paired, under } from './cluster-under-policy.ts';

const NUMA = 'resource.kubernetes.io/numaNode';

t.test('what is left alone is explained at pod creation: Prefer warns, and Require refuses', async (t) => {
  const both = [gpus(2), nics(2)];
  const naming = {
    containers: [{ ...container('main'), resources: { claims: [{ name: 't', request: 'gpu' }] } }],
  };
  const apart =
    'a constraint covers one DRA claim, and these devices are not all in one; put them in the same claim';
  const cases = [
    [[gpus('All'), nics(1)], {}, {}, 'template t: the request gpu asks for All; give a count'],
    [
      [gpus(1, { adminAccess: true }), nics(1)],
      {},
      {},
      'template t: the request gpu has adminAccess; put it in a pod of its own',
    ],
    [
      [{ name: 'gpu', firstAvailable: [{ name: 'x', ...exactly(1) }] }, nics(1)],
      {},
      {},
      'template t: the request gpu has alternatives of its own; use `exactly`, or add the constraints yourself',
    ],
    [
      both,
      { constraints: [{ matchAttribute: 'example.com/rack' }] },
      {},
      'template t: it has a constraint of its own across both kinds of device; remove it, or make it meet a level of the policy',
    ],
    [
      [gpus(20), nics(20)],
      {},
      {},
      'template t: it asks for more than the 32 devices that a DRA claim can hold; split it',
    ],
    [
      both,
      {},
      naming,
      'template t: the container main names one of its requests, which splitting would rename; name only the DRA claim',
    ],
    [
      [...both, gpus(1, { className: 'x' }, 'gpu-0')],
      {},
      {},
      'template t: splitting it would give two requests the name gpu-0; rename one',
    ],
    [[nics(1)], {}, { gpus: 1 }, apart],
    [[gpus(1)], {}, { claims: ['nic-only'] }, apart],
    [
      [],
      {},
      { claims: ['direct'] },
      'DRA claim direct: only a DRA claim that is made from a template can be split into groups; use a ResourceClaimTemplate',
    ],
    [
      [],
      {},
      { claims: ['older'] },
      'DRA claim older: it was stored without constraints; create it again, or add them yourself',
    ],
  ];
  const hardware = [
    ...pairedSlices('n', H100, 8),
    draClaim('a', 'nic-only', [nics(1)]),
    draClaim('a', 'direct', both),
    draClaim('a', 'older', [gpus(1), nics(1)]),
  ];
  for (const [requests, devices, spec, cause] of cases) {
    const text = `LocalityPolicy pairs: cannot align gpu with nic: ${cause}`;
    const preferred = await paired(under({}, hardware), requests, devices, spec);
    t.strictSame([preferred.owner.warnings, preferred.claim.patch.length], [[text], 0]);
    t.equal(
      verdictOf((await paired(under(REQUIRE, hardware), requests, devices, spec)).owner),
      `422 ${text}`,
    );
  }
});

t.test(
  "a DRA claim whose own constraints meet a level satisfies both modes, as does Berth's own on a direct one",
  async (t) => {
    for (const policy of [{}, REQUIRE]) {
      const { owner, claim } = await paired(under(policy), [gpus(2), nics(2)], {
        constraints: [{ matchAttribute: NUMA }],
      });
      t.strictSame([verdictOf(owner), owner.warnings, claim.patch], ['ok', [], []]);
      const cluster = under(policy);
      t.ok((await cluster.apply(draClaim('a', 'c', [gpus(1), nics(1)]))).patch.length > 0);
      const user = await cluster.apply(pod('a', 'p', { claims: ['c'] }));
      t.strictSame([verdictOf(user), user.warnings], ['ok', []]);
    }
  },
);

t.test('Require holds even if mutation was skipped', async (t) => {
  const cluster = under(REQUIRE);
  const { made } = await paired(cluster, [gpus(2), nics(2)]);
  t.match(
    verdictOf(await admit('require', parseReview(reviewOf(made)), cluster.admissionDeps, 0)),
    /^422 LocalityPolicy pairs: this DRA claim would not be aligned/,
  );
});
