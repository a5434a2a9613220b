import fc from 'fast-check';
import t from 'tap';
import { admit } from '../../src/admission/admit.ts';
import { parseReview } from '../../src/admission/review.ts';
import { canGroup, groupShapeOf } from '../../src/locality/grouping.ts';
import { fitsNow } from '../../src/locality/numa-fit.ts';
import { alignmentOf } from '../../src/locality/placement.ts';
import {
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  NIC_DRIVER,
  nicDevice,
  pairedSlices,
  simulatedNode,
  sliceOf,
} from '../../src/sandbox/fleet.ts';
import { STALE_AFTER } from '../../src/state/bindings.ts';
import { reviewOf } from '../admission/review.ts';
import { SEEDED } from '../arbitraries.ts';
import {
  container,
  draClaim,
  draTemplate,
  exactly,
  GPU,
  gpus,
  localityPolicy,
  nicProfile,
  nics,
  plainProfile,
  pod,
} from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { claimCase, claimFor, problemsWith } from './generated-claims.ts';

const PCIE = 'resource.kubernetes.io/pcieRoot';
const NUMA = 'resource.kubernetes.io/numaNode';
const under = (policy, hardware = pairedSlices('n', H100, 8)) =>
  clusterWith(
    plainProfile({ quota: 'None' }),
    nicProfile(),
    localityPolicy(policy),
    ...deviceClasses(),
    ...hardware,
  );
const REQUIRE = { mode: 'Require' };

async function paired(cluster, requests, devices = {}, podSpec = {}) {
  cluster.store(draTemplate('a', 't', requests, devices));
  const owner = await cluster.apply(pod('a', 'p', { templates: ['t'], ...podSpec }));
  const made = claimFor(owner.object, 't', requests, devices);
  return { owner, made, claim: await cluster.apply(made, { dryRun: true }) };
}

t.test('a preference is written as alternatives on the first request of each group', async (t) => {
  const config = [{ requests: ['nic'], opaque: { driver: NIC_DRIVER, parameters: {} } }];
  const constraints = [{ requests: ['gpu'], matchAttribute: 'gpu.nvidia.com/clique' }];
  const { claim } = await paired(under({}), [nics(2), gpus(2)], { config, constraints });
  const group = (i) => [
    { name: `gpu-${i}`, firstAvailable: ['pcie', 'numa', 'any'].map((name) => ({ name, ...exactly(1) })) },
    nics(1, {}, `nic-${i}`),
  ];
  const ties = (i) => [
    { requests: [`gpu-${i}/pcie`, `nic-${i}`], matchAttribute: PCIE },
    { requests: [`gpu-${i}/numa`, `nic-${i}`], matchAttribute: NUMA },
  ];
  t.strictSame(claim.object.spec.devices, {
    requests: [...group(0), ...group(1)],
    constraints: [{ ...constraints[0], requests: ['gpu-0', 'gpu-1'] }, ...ties(0), ...ties(1)],
    config: [{ ...config[0], requests: ['nic-0', 'nic-1'] }],
  });
});

t.test(
  'only the levels that can be met are written, and one level under Require is a plain constraint',
  async (t) => {
    const shape = async (cluster, requests) => {
      const { requests: written, constraints = [] } = (await paired(cluster, requests)).claim.object.spec
        .devices;
      return [
        written
          .map(({ name, exactly: plain, firstAvailable }) =>
            plain ? `${name}=${plain.count}` : `${name}=${firstAvailable.map((one) => one.name + one.count)}`,
          )
          .join(' '),
        constraints.length,
      ];
    };
    const [oldRequire, oldPrefer] = [under(REQUIRE), under({})];
    for (const { view } of [oldRequire, oldPrefer]) view.features.prioritizedLists = false;
    const oneBareNic = [
      ...pairedSlices('n', H100, 8),
      sliceOf('m', NIC_DRIVER, [nicDevice('bare', { numa: 0 })]),
    ];
    const cases = [
      [under(REQUIRE), [gpus(1), nics(1)], ['gpu=pcie1,numa1 nic=1', 2]],
      [under(REQUIRE), [gpus(3), nics(2)], ['gpu-0=pcie2,numa2 nic-0=1 gpu-1=pcie1,numa1 nic-1=1', 4]],
      [under(REQUIRE), [gpus(1), nics(2)], ['nic=2 gpu=1', 1]],
      [under({ devices: ['gpu'] }), [gpus(4), nics(1)], ['gpu=numa4,any4 nic=1', 1]],
      [under({}, oneBareNic), [gpus(1), nics(1)], ['gpu=numa1,any1 nic=1', 1]],
      [oldRequire, [gpus(1), nics(1)], ['gpu=1 nic=1', 1]],
      [oldPrefer, [gpus(1), nics(1)], ['gpu=1 nic=1', 0]],
      [under(REQUIRE, []), [gpus(1), nics(1)], ['gpu=pcie1,numa1 nic=1', 2]],
      [under({}, []), [gpus(1), nics(1)], ['gpu=1 nic=1', 0]],
    ];
    for (const [cluster, requests, expected] of cases) t.strictSame(await shape(cluster, requests), expected);
  },
);

t.test('what is left alone is explained at pod creation: Prefer warns, and Require refuses', async (t) => {
  const both = [gpus(2), nics(2)];
  const naming = {
    containers: [{ ...container('main'), resources: { claims: [{ name: 't', request: 'gpu' }] } }],
  };
  const cases = [
    [[gpus('All'), nics(1)], {}, {}, 'template t: the request gpu asks for All; give a count'],
    [[gpus(1, { adminAccess: true }), nics(1)], {}, {}, 'template t: the request gpu has adminAccess'],
    [
      [{ name: 'gpu', firstAvailable: [{ name: 'x', ...exactly(1) }] }, nics(1)],
      {},
      {},
      'template t: the request gpu has alternatives of its own',
    ],
    [
      both,
      { constraints: [{ matchAttribute: 'example.com/rack' }] },
      {},
      'template t: it has a constraint of its own across both kinds of device',
    ],
    [[gpus(20), nics(20)], {}, {}, 'template t: it asks for more than the 32 devices'],
    [both, {}, naming, 'template t: the container main names one of its requests'],
    [
      [...both, gpus(1, { className: 'x' }, 'gpu-0')],
      {},
      {},
      'template t: splitting it would give two requests the name gpu-0',
    ],
    [[nics(1)], {}, { gpus: 1 }, 'a constraint covers one DRA claim'],
    [[gpus(1)], {}, { claims: ['nic-only'] }, 'a constraint covers one DRA claim'],
    [
      [],
      {},
      { claims: ['direct'] },
      'DRA claim direct: only a claim that is made from a template can be split',
    ],
    [[], {}, { claims: ['older'] }, 'DRA claim older: it was stored without constraints'],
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
    t.match([preferred.owner.warnings, preferred.claim.patch.length], [[text], 0]);
    t.match(
      verdictOf((await paired(under(REQUIRE, hardware), requests, devices, spec)).owner),
      `422 ${text}`,
    );
  }
});

t.test(
  "a claim whose own constraints meet a level satisfies both modes, as does Berth's own on a direct claim",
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

t.test(
  'property: every rewritten claim is valid, asks for the same devices, and is not rewritten again',
  async (t) => {
    let rewritten = 0;
    const holds = async ({ policy, hardware, requests, devices }) => {
      const cluster = under(policy, hardware);
      const { owner, made, claim } = await paired(cluster, requests, devices);
      if (owner.refusal || claim.patch.length === 0) return;
      rewritten++;
      const again = await cluster.apply(claim.object, { dryRun: true });
      const problems = [
        ...problemsWith(made.spec.devices, claim.object.spec.devices),
        ...again.patch,
        ...(claim.refusal ? [verdictOf(claim)] : []),
      ];
      if (problems.length > 0) throw new Error(JSON.stringify(problems));
    };
    await t.resolves(fc.assert(fc.asyncProperty(claimCase, holds), SEEDED));
    t.ok(rewritten > 100, `${rewritten} were rewritten`);
  },
);

t.test('property: canGroup agrees with trying every way to group', async (t) => {
  const places = fc.array(fc.constantFrom(0, 1, 2, undefined), { minLength: 1, maxLength: 5 });
  const search = ([size, ...sizes], majors, minors) =>
    size === undefined ||
    minors.some((place, i) => {
      let taken = 0;
      const rest = majors.filter((one) => one !== place || taken++ >= size);
      return place !== undefined && taken >= size && search(sizes, rest, minors.toSpliced(i, 1));
    });
  const holds = (a, b, spare) => {
    const shape = groupShapeOf([Math.max(1, a.length - spare), b.length]);
    return canGroup(shape, [a, b]) === search(shape.sizes, [a, b][shape.major], [b, a][shape.major]);
  };
  t.doesNotThrow(() =>
    fc.assert(fc.property(places, places, fc.nat(2), holds), { ...SEEDED, numRuns: 2000 }),
  );
});

t.test('an alignment is only what the published attributes show', async (t) => {
  const of = (gpu, nic) =>
    alignmentOf(
      ['gpu', 'nic'],
      Object.entries({ gpu, nic }).flatMap(([profile, all]) =>
        all.map(([pcieRoot, numaNode]) => ({ profile, pcieRoot, numaNode })),
      ),
    );
  t.equal(
    of(
      [
        ['a', 0],
        ['b', 1],
      ],
      [
        ['b', 1],
        ['a', 0],
      ],
    ),
    'PCIeRoot',
  );
  t.equal(
    of(
      [
        ['a', 0],
        ['b', 1],
      ],
      [
        ['a', 0],
        ['c', 1],
      ],
    ),
    'NUMA',
  );
  t.equal(
    of(
      [
        ['a', 0],
        ['a', 0],
      ],
      [
        ['a', 0],
        ['c', 1],
      ],
    ),
    'None',
  );
  t.equal(of([['a']], [['b', 0]]), 'Unknown');
  t.equal(of([[]], [[]]), 'Unknown');
});

const NIC = 'rdma/ib';
const report = (...numaNodes) => ({
  devices: numaNodes.flatMap((counts, numaNode) =>
    [GPU, NIC].map((resource, i) => ({ resource, numaNode, total: 2, free: counts[i] })),
  ),
  pods: [],
});
const need = (gpu, nic) =>
  new Map(
    [
      [GPU, gpu],
      [NIC, nic],
    ].filter(([, count]) => count > 0),
  );

t.test('a node fits a pod only if it does wherever the unreported pods land', async (t) => {
  const cases = [
    [report([1, 0], [0, 1]), [], false],
    [report([1, 1], [0, 0]), [], true],
    [report([1, 1], [0, 0]), [need(1, 1)], false],
    [report([1, 1], [1, 1]), [need(1, 1)], true],
    [report([1, 1], [2, 0]), [need(1, 0)], false],
    [report([2, 2], [0, 0]), [need(1, 0)], true],
    [report([2, 2], [0, 0]), [need(2, 0)], false],
  ];
  for (const [published, unreported, expected] of cases)
    t.equal(
      fitsNow(need(1, 1), published, unreported),
      expected,
      JSON.stringify(published.devices.map(({ free }) => free)),
    );
});

t.test(
  'device-plugin pods: preferred affinity, a refusal where no node ever could, and stale data',
  async (t) => {
    const node = simulatedNode('n', {}, { [GPU]: 4, [NIC]: 4 });
    node.metadata.annotations = { 'berth.dev/numa-devices': JSON.stringify(report([1, 1], [1, 0])) };
    const cluster = under(REQUIRE, [node]);
    const create = (name, count) => cluster.apply(pod('a', name, { gpus: count, requests: { [NIC]: 1 } }));
    const bind = async ({ object: { metadata } }) => {
      const binding = {
        apiVersion: 'v1',
        kind: 'Binding',
        metadata: { name: metadata.name, namespace: 'a', uid: metadata.uid },
        target: { name: 'n' },
      };
      return admit('bind', parseReview(reviewOf(binding)), cluster.admissionDeps, 0);
    };
    t.match(
      verdictOf(await create('wide', 3)),
      /^422 .*no node has 3 nvidia.com\/gpu and 1 rdma\/ib on one NUMA node/,
    );
    const [first, second] = [await create('first', 1), await create('second', 1)];
    t.strictSame(Object.keys(first.object.spec.affinity.nodeAffinity), [
      'preferredDuringSchedulingIgnoredDuringExecution',
    ]);
    t.match(
      JSON.stringify(first.object.spec.affinity),
      '{"key":"berth.dev/numa-1.rdma_ib","operator":"Gt","values":["0"]}',
    );
    t.strictSame(
      (
        await cluster.apply(
          { ...first.object, metadata: { ...first.object.metadata, name: 'copy' } },
          { dryRun: true },
        )
      ).patch,
      [],
    );

    t.match(JSON.stringify((await bind(first)).patch), /alignment.{1,6}Unknown/);
    t.match(
      verdictOf(await bind(second)),
      /^422 .*node n has no NUMA node with 1 nvidia.com\/gpu and 1 rdma\/ib free/,
      'the pod just bound counts',
    );
    cluster.store({ ...first.object, spec: { ...first.object.spec, nodeName: 'n' } });
    t.match(verdictOf(await bind(second)), /^422 /);
    const { monotonic } = cluster.clock;
    cluster.clock.monotonic = () => monotonic() + STALE_AFTER + 1;
    t.strictSame(
      [verdictOf(await bind(second)), (await bind(second)).placed],
      ['ok', 'Unknown'],
      'an agent that never reports it is not believed',
    );
  },
);

t.test('the first policy by name that matches applies', async (t) => {
  const labelled = [
    {
      name: 'labelled',
      expression:
        "trigger.metadata.?labels.fast.hasValue() && podRequests['nvidia.com/gpu'].asInteger() == 1",
    },
  ];
  const cluster = under({}, [
    localityPolicy({ devices: ['gpu'], matchConditions: labelled }, 'a-first'),
    sliceOf('n', GPU_DRIVER, [gpuDevice('g', H100)]),
  ]);
  const policyOf = async (metadata) =>
    JSON.parse(
      (await cluster.apply(pod('a', 'p', { gpus: 1, requests: { [NIC]: 1 }, metadata }), { dryRun: true }))
        .object.metadata.annotations['berth.dev/locality'],
    ).policy;
  t.strictSame([await policyOf({}), await policyOf({ labels: { fast: '' } })], ['pairs', 'a-first']);
});
