// Seeded manifests go to `berth check` and to a real control plane, which must come to the same end.
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { QUOTA_SUMMARIES } from '../src/api/quota-summary.ts';
import { DRA_CLAIMS, LEASES } from '../src/api/resource.ts';
import { H100, labelsOf } from '../src/sandbox/fleet.ts';
import {
  deployment,
  draClaim,
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  job,
  namespace,
  pod,
  range,
  workloadPolicy,
} from '../test/builders.ts';
import { fleet } from '../test/cluster.ts';
import { check, yamlOf } from '../test/offline/check-text.ts';
import { inDraVersion } from '../test/offline/dra-betas.ts';
import { generator } from '../src/api/random.ts';
import { eventually, waitFor, World } from './world.ts';

const SEEDS = Number(process.env.SEEDS ?? 8);
const STEPS = 6;
const TYPES = ['gpu', 'gpu/h100'];

const world = await World.start(t, {
  apiServerFlags: ['--runtime-config=resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true'],
});
const SET_UP = [
  gpuProfile(),
  grant('*', { gpu: 6, 'gpu/h100': 2 }, { name: 'every-team' }),
  workloadPolicy('queue', { namespaceSelector: { matchLabels: { mode: 'Queue' } }, whenExhausted: 'Queue' }),
  { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', metadata: { name: 'high' }, value: 10 },
];
await world.priorityClass('high', 10);
await world.enforce(...SET_UP.slice(0, -1));

/** Each step is some manifests. No scheduler answers for the pods, since `check` runs none. */
function stepsOf(seed, ns) {
  const random = generator(seed);
  const pick = (values) => values[Math.floor(random() * values.length)];
  return range(STEPS).map((i) => {
    const [name, count] = [`s${i}`, pick([1, 1, 2, 3])];
    const version = ['v1', 'v1beta1', 'v1beta2'][(seed + i) % 3];
    const common = {
      schedulerName: 'none',
      metadata: { labels: { step: name } },
      ...pick([{}, {}, { priorityClassName: 'high' }]),
    };
    const options = {
      ...common,
      gpus: count,
      ...pick([{}, {}, { nodeSelector: labelsOf(H100) }]),
    };
    const limitsOnly = {
      ...common,
      containers: [{ name: 'c', image: 'i', resources: { limits: { [GPU]: count } } }],
    };
    return pick([
      () => [pod(ns, name, options)],
      () => [pod(ns, name, limitsOnly)],
      () => [job(ns, name, 2, options)],
      () =>
        range(2).map((member) => pod(ns, `${name}-${member}`, { ...options, metadata: inGroup(name, 2) })),
      () => [deployment(ns, name, 1, options)],
      () => [inDraVersion(draClaim(ns, name, [gpus(count)]), version)],
      () => [
        inDraVersion(draTemplate(ns, name, [gpus(count)]), version),
        pod(ns, name, { ...common, templates: [name] }),
      ],
    ])();
  });
}

const lineOf = (kind, name, verdict) => `${kind} ${name.split('-')[0]} ${verdict}`;
const seen = [];

async function offlineState(objects) {
  const results = await check(yamlOf(...fleet(), ...SET_UP, ...objects));
  const charges = results.flatMap((result) => result.charges);
  seen.push(...results.map(({ verdict }) => verdict));
  return {
    stored: results
      .filter(({ kind, verdict }) => /^(Pod|ResourceClaim)/.test(kind) && verdict !== 'refused')
      .map(({ kind, name, verdict }) => lineOf(kind.split('.')[0], name, verdict))
      .sort(),
    used: TYPES.map((type) =>
      charges
        .filter(({ resourceType }) => resourceType === type)
        .reduce((sum, { amount }) => sum + Number(amount), 0),
    ),
    // A controller's create may not have been tried yet, so its refusal is waited for.
    refusedFor: [
      ...new Set(
        results
          .filter(({ name, verdict }) => verdict === 'refused' && name.includes('-'))
          .map(({ name }) => name.split('-')[0]),
      ),
    ].sort(),
    line: [
      ...new Set(
        results.flatMap(({ name, position }) => (position ? `${position} ${name.split('-')[0]}` : [])),
      ),
    ].sort(),
  };
}

async function liveState(ns) {
  const [pods, claims, refusals] = await Promise.all([
    world.pods(ns),
    world.admin.list(DRA_CLAIMS, { namespace: ns }),
    world.events(ns, 'QuotaExceeded'),
  ]);
  return {
    stored: [
      ...pods.map(({ metadata, spec }) =>
        lineOf('Pod', metadata.name, spec.schedulingGates ? 'queued' : 'admitted'),
      ),
      ...claims.map(({ metadata }) => lineOf('ResourceClaim', metadata.name, 'admitted')),
    ].sort(),
    used: await Promise.all(TYPES.map(async (type) => (await world.used(ns, type)) ?? 0)),
    refusedFor: refusals.map(({ involvedObject }) => involvedObject.name.split('-')[0]),
  };
}

/** What is kept for a waiting group goes out with the Lease. The first renewal may have left before the plan. */
async function keptRoomPublished() {
  const renewals = new Set();
  await waitFor('two renewals', async () => {
    const { spec } = await world.admin.get(LEASES, DEFAULT_INSTALLATION);
    return renewals.add(spec.renewTime).size > 2;
  });
}

t.jobs = 8;
await Promise.all(
  range(SEEDS).map((i) =>
    t.test(`berth check and the cluster agree on the manifests of seed ${i + 1}`, async (t) => {
      const labels = { team: `seed${i}`, mode: ['Deny', 'Queue'][i % 2] };
      const ns = await world.namespace(labels.team, labels);
      const objects = [namespace(ns, labels)];
      let expected;
      for (const step of stepsOf(i + 1, ns)) {
        for (const object of step) await world.create(object);
        objects.push(...step);
        expected = await offlineState(objects);
        const { stored, used, refusedFor } = expected;
        const read = async () => {
          const live = await liveState(ns);
          return { ...live, refusedFor: refusedFor.filter((name) => live.refusedFor.includes(name)) };
        };
        await eventually(
          t,
          read,
          { stored, used, refusedFor },
          `after ${step.map(({ apiVersion, kind }) => `${apiVersion} ${kind}`).join(', ')}`,
        );
        const queued = stored.filter((one) => one === lineOf('Pod', step[0].metadata.name, 'queued'));
        if (queued.length > 1) await keptRoomPublished();
      }
      const line = async () =>
        ((await world.admin.get(QUOTA_SUMMARIES, { namespace: ns, name: 'gpu' }))?.status.waiting ?? [])
          .map(({ position, name }) => `${position} ${name.split('-')[0]}`)
          .sort();
      await eventually(t, line, expected.line, 'the order of the queue');
    }),
  ),
);

t.test('the seeds reach every verdict', async (t) => {
  t.strictSame([...new Set(seen)].sort(), ['admitted', 'queued', 'refused']);
});
