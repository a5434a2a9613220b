// Berth's check of nodes, against the real scheduler's filters. No replica runs, so nothing steers the scheduler: the
// planner reads a view of what the API server stored, and the test then lifts each gate itself.
// BERTH_PLACEMENT_SEEDS=COUNT[,FIRST] runs other seeds.
import pMap from 'p-map';
import t from 'tap';
import { groupBy } from '../src/api/collections.ts';
import { DRA_CLAIMS, NODES, PODS, SLICES, typeMetaOf } from '../src/api/resource.ts';
import { claimFrom } from '../src/offline/check/made-objects.ts';
import { planAtOnce } from '../src/queue/planner.ts';
import { GPU_DRIVER, gpuDevice, H100, NIC_DRIVER, nicDevice, sliceOf } from '../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../src/state/queue-snapshot.ts';
import {
  draTemplate,
  gpus,
  grant,
  localityPolicy,
  nicProfile,
  plainProfile,
  range,
} from '../test/builders.ts';
import { clusterWith } from '../test/cluster.ts';
import {
  Case,
  caseOf,
  COMMON,
  FEATURES,
  loneFeatureOf,
  NODE_LABEL,
  SEEDS_IN_A_ROUND,
} from './placement-cases.ts';
import { tally, waitFor, World } from './world.ts';

const [COUNT = 3 * SEEDS_IN_A_ROUND, FIRST = 0] =
  process.env.BERTH_PLACEMENT_SEEDS?.split(',').map(Number) ?? [];
const CASES_AT_ONCE = 300;

const POLICIES = [
  plainProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', tolerations: undefined }),
  nicProfile(),
  grant('a', { gpu: 1_000_000 }),
  ...Object.entries({ pcie: ['PCIeRoot'], numa: ['NUMA'], either: ['PCIeRoot', 'NUMA'] }).map(
    ([name, align]) =>
      localityPolicy({ mode: 'Require', align, namespaceSelector: { matchLabels: { align: name } } }, name),
  ),
];

const world = await World.start(t, {
  replicas: 0,
  fleet: false,
  // A node then keeps the taints that it is made with.
  apiServerFlags: ['--disable-admission-plugins=TaintNodesByCondition'],
});
for (const object of COMMON) {
  if (object.kind === 'Namespace') await world.namespace(object.metadata.name, object.metadata.labels);
  else await world.apply(object);
}

const each = (items, act) => pMap(items, act, { concurrency: 16 });
const asJson = (object) => JSON.parse(JSON.stringify(object));

/** Only its admission is used. Its node can align any pair, so that Require refuses no pod outright. */
const webhook = clusterWith(
  ...COMMON,
  ...POLICIES,
  sliceOf(
    'ideal',
    GPU_DRIVER,
    range(4).map((i) => gpuDevice(`gpu-${i}`, H100, { root: 0, numa: 0 })),
  ),
  sliceOf(
    'ideal',
    NIC_DRIVER,
    range(4).map((i) => nicDevice(`nic-${i}`, { root: 0, numa: 0 })),
  ),
);

async function admitted(object) {
  const result = await webhook.apply(asJson(object));
  if (result.refusal) throw new Error(`${object.metadata.name}: ${result.refusal.status.message}`);
  return result.object;
}

/** The pod with its gate, after a template that gives it a DRA claim as Berth would have written it. */
async function mutated({ name, pod, devices }) {
  const { namespace, labels } = pod.metadata;
  const template = devices && webhook.store(asJson(draTemplate(namespace, name, devices.requests, devices)));
  const gated = await admitted(pod);
  const claim = template && (await admitted(claimFrom(template, gated, 'devices')));
  const written = claim && { metadata: { annotations: claim.metadata.annotations }, spec: claim.spec };
  return [
    ...(claim ? [{ ...template, metadata: { namespace, name }, spec: written }] : []),
    { ...gated, metadata: { namespace, name, labels, annotations: gated.metadata.annotations } },
  ];
}

/** After a conflict the volume controller leaves a claim for 15 s, unless it changes. */
const untilBound = (claim) =>
  waitFor(`${claim.metadata.name} to be bound`, async () => {
    const { object } = await world.patch(claim, {
      metadata: { annotations: { asked: String(performance.now()) } },
    });
    return object.status.phase === 'Bound';
  });

async function build(cases) {
  await each(cases, (c) => world.mustCreate(...c.volumes, ...c.nodes, ...c.slices));
  await each(cases, async (c) => {
    await world.mustCreate(...c.volumeClaims, ...(await mutated(c)));
    for (const { object, status, terminating } of [...c.residents, ...c.allocated]) {
      await world.mustCreate(object);
      const { code = 200, message } = status ? await world.patch(object, { status }, 'status') : {};
      if (code !== 200) throw new Error(message);
      if (terminating) await world.admin.delete(PODS, object.metadata, { gracePeriodSeconds: 3600 });
    }
  });
  await each(cases, async (c) => {
    for (const claim of c.volumeClaims.filter(({ spec }) => spec.volumeName)) await untilBound(claim);
    if (c.devices)
      await waitFor('a DRA claim', async () => (await world.get(c.pod)).status.resourceClaimStatuses);
  });
}

/** Lifts the gate, and gives the node that the pod is bound to, or why it has none. */
async function schedulersAnswer({ pod }, onlyNode?) {
  const nodeSelector = onlyNode && { [NODE_LABEL]: onlyNode };
  await world.admin.patch(PODS, pod.metadata, { spec: { schedulingGates: null, nodeSelector } });
  const answer = await waitFor(`the scheduler to try ${pod.metadata.name}`, async () => {
    const { spec, status } = await world.get(pod);
    const refusal = status.conditions?.find(({ reason }) => reason === 'Unschedulable')?.message;
    return (spec.nodeName ?? refusal) && { node: spec.nodeName, refusal };
  });
  // It would be tried again whenever another case's objects change.
  if (!answer.node) await world.remove(pod);
  return answer;
}

/** The scheduler has a watch for each kind. Once it binds a pod that needs the last object of each, it has seen them all. */
async function untilSchedulerHasCaughtUp(name) {
  const last = new Case(name, 0);
  for (const node of last.candidates) last.publish(node, GPU_DRIVER, [gpuDevice('gpu', H100)], 0);
  last.claim({ requests: [gpus(1)] });
  last.volume(last.mount(), undefined, { isBound: true });
  await build([last]);
  await world.admin.patch(PODS, last.pod.metadata, { spec: { schedulingGates: null } });
  await world.nodeOf(last.pod);
}

const STORED_KINDS = [
  ...new Map(COMMON.map(({ apiVersion, kind }) => [kind, { apiVersion, kind }])).values(),
  ...['PersistentVolume', 'PersistentVolumeClaim'].map((kind) => ({ apiVersion: 'v1', kind })),
  ...[NODES, SLICES, DRA_CLAIMS, PODS].map(typeMetaOf),
];

/** What the API server has stored, by the name of its case. What they all share is under `undefined`. */
async function storedByCase() {
  const lists = await each(STORED_KINDS, async (type) =>
    (await world.admin.list(await world.resourceOf(type))).map((object) => ({ ...type, ...object })),
  );
  return groupBy(lists.flat(), ({ metadata }) => /^(case|after)-\d+/.exec(metadata.name)?.[0]);
}

/** Each case has a view of its own. Together they would pass Berth's limits on one namespace's anti-affinity. */
function berthsAnswer({ name }, stored) {
  const { view } = clusterWith(...POLICIES, ...stored.get(undefined), ...stored.get(name));
  return planAtOnce(queueSnapshotOf(view, { workloads: new Map() })).steps.find((step) => step.name === name);
}

async function compare(seed, c, { type, placement, reason }) {
  const berth = type === 'wait' ? 'waits' : placement?.isJudged ? 'fits' : 'unjudged';
  const { node, refusal } = await schedulersAnswer(c, berth === 'fits' ? placement.node : undefined);
  const isUnjudged = c.features.some((name) => FEATURES[name].unjudged);
  const agrees = {
    fits: !isUnjudged && node !== undefined && node === placement?.node,
    waits: node === undefined,
    unjudged: isUnjudged,
  }[berth];
  const isSingle = c.candidates.length === 1;
  return {
    seed,
    features: c.features,
    isSingle,
    agrees,
    berth,
    chosen: placement?.node,
    reason,
    node,
    refusal,
  };
}

async function runSeeds(seeds) {
  const cases = seeds.map(caseOf);
  await build(cases);
  await untilSchedulerHasCaughtUp(`after-${seeds.at(-1)}`);
  const stored = await storedByCase();
  const steps = cases.map((c) => berthsAnswer(c, stored));
  return each(cases, (c, i) => compare(seeds[i], c, steps[i]));
}

/** The ways in which a feature has yet to decide a case that has no other. */
const undecidedIn = (results) =>
  Object.entries(FEATURES).flatMap(([name, { refusal, unjudged, neverFits }]) => {
    const own = results.filter(
      ({ seed, berth }) => loneFeatureOf(seed) === name && (berth === 'unjudged') === Boolean(unjudged),
    );
    return [
      ...(neverFits || own.some(({ node }) => node) ? [] : [{ name, way: 'bound' }]),
      ...(own.some((one) => refusal.test(one.refusal ?? '')) ? [] : [{ name, way: 'refused' }]),
    ];
  });

t.test('Berth says that a pod fits exactly where the scheduler binds it, or calls it unjudged', async (t) => {
  const results = [];
  const seeds = range(COUNT).map((i) => FIRST + i);
  while (seeds.length > 0) results.push(...(await runSeeds(seeds.splice(0, CASES_AT_ONCE))));
  // Any change to the cases moves what a seed does, so a feature that has gone only one way gets more.
  for (let next = FIRST + COUNT, tries = 0; tries < 5; tries++) {
    const names = new Set(undecidedIn(results).map(({ name }) => name));
    const more = range(4 * SEEDS_IN_A_ROUND).map(() => next++);
    if (names.size > 0)
      results.push(...(await runSeeds(more.filter((seed) => names.has(loneFeatureOf(seed))))));
  }
  t.strictSame(
    results.filter(({ agrees }) => !agrees),
    [],
    'no seed has a disagreement',
  );
  t.strictSame(undecidedIn(results), [], 'every feature decided a case each way');
  const counts = tally(
    results.map(({ berth, isSingle }) => `${berth}, ${isSingle ? 'one node' : 'several'}`),
  );
  t.equal(
    Object.keys(counts).length,
    6,
    `each answer came for one node and for several: ${JSON.stringify(counts)}`,
  );
});
