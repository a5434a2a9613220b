// Runs the release on a real control plane, and reads back what it stored.
import { hostname } from 'node:os';
import { waitFor, World } from '../../e2e/world.ts';
import { PROGRESS_RECORD, USAGE_RECORDS } from '../../src/api/usage-record.ts';
import { progressOf } from '../../src/metering/progress.ts';
import { berth, ON_A100 } from '../../test/builders.ts';
import { addAgentNode } from './agent-node.ts';
import { shapeOfSecret } from './certificate-shape.ts';
import { SUBMITTED, tokenless } from './manifests.ts';

const NAMESPACES = SUBMITTED.namespaces.map(({ metadata }) => metadata.name);
const DRA_CLAIMS = 'resourceclaims.resource.k8s.io';
const POD_STATUS = ['phase', 'startTime', 'conditions', 'resourceClaimStatuses'];
/** The first pod of a group waits for the last. */
const GATED = ['waiting', 'sweep-0'];
const only = (object, wanted) => Object.fromEntries(Object.entries(object).filter(([key]) => wanted(key)));

/** Leaves out what describes this machine. Berth wrote none of that but the host name in a block. */
function portable(object) {
  const copy = { ...object, metadata: only(object.metadata, (key) => key !== 'managedFields') };
  if (copy.kind === 'Pod') copy.status = only(copy.status, (key) => POD_STATUS.includes(key));
  if (copy.kind === 'Node') {
    const devices = only(copy.status.allocatable, (key) => key.includes('/'));
    copy.status = { capacity: devices, allocatable: devices };
  }
  for (const block of copy.status?.blocks ?? []) block.replica = block.replica.replace(hostname(), 'berth-0');
  return copy;
}

async function list(world, ...args) {
  const { code, stdout, stderr } = await world.kubectl(['get', ...args, '--all-namespaces', '--output=json']);
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout).items.map(portable);
}

/** Before any policy, a dry run shows an object as it reaches Berth: with the API server's defaults and no more. */
async function unmutated(world) {
  const objects = SUBMITTED.workloads.filter(({ kind, spec }) => kind === 'Pod' || spec?.devices);
  const answers = await Promise.all(objects.map((one) => world.create(one, { query: { dryRun: 'All' } })));
  return answers.map(({ object }, i) => ({ ...objects[i], spec: object.spec }));
}

/** Waits until no bucket has a write in flight, and nothing has changed between two looks. */
async function settle(world) {
  let last;
  await waitFor('the cluster to settle', async () => {
    const objects = await list(world, 'berth');
    const [before, now] = [last, (last = JSON.stringify(objects))];
    const busy = ({ status }) =>
      !(status?.conditions ?? status?.asOf) || status.holds?.length || status.blocks?.length;
    return before === now && !objects.some(busy);
  });
}

/** The claim is too large for the pod's block, so it needs a write of its own while the pod's hold is still there. */
async function busyBucket(world) {
  const resourceRef = { apiGroup: 'example.com', kind: 'Batch', name: '100%' };
  const requests = [{ resourceType: 'gpu', amount: 300 }];
  await world.mustCreate(
    tokenless('bulk', 'first', { gpus: 1, ...ON_A100 }),
    berth('ResourceClaim', 'large', { requests, resourceRef }, { namespace: 'bulk' }),
  );
  return waitFor('a bucket with two holds and a block', async () => {
    const bucket = await world.bucket('bulk');
    return bucket.status.holds.length === 2 && bucket.status.blocks.length === 1 && portable(bucket);
  });
}

async function areBound(world, { metadata, spec }) {
  const pods = await world.pods(metadata.namespace);
  return pods.filter((one) => one.spec.nodeName).length === spec.parallelism;
}

/** The progress record is written once a minute, and a budget has then spent something. */
const usageRecords = (world) =>
  waitFor(
    'a budget to have spent some hours',
    async () => {
      const progress = await world.admin.get(USAGE_RECORDS, { name: PROGRESS_RECORD });
      return (
        progressOf(progress).spent.some(({ hours }) => hours > 0) &&
        list(world, 'usagerecords,pastuserecords')
      );
    },
    { timeout: 180_000 },
  );

async function capture(scope) {
  const world = await World.start(scope, {
    tools: ['kubelet'],
    flags: ['--tls-host=berth.berth-system.svc'],
  });
  for (const { metadata } of SUBMITTED.namespaces) await world.namespace(metadata.name, metadata.labels);
  const resubmitted = await unmutated(world);
  await world.enforce(...SUBMITTED.policies);
  for (const object of SUBMITTED.workloads) {
    await world.mustCreate(object);
    if (object.kind === 'Pod' && !GATED.includes(object.metadata.name)) await world.nodeOf(object);
    if (object.kind === 'Job') await waitFor('its pods to be bound', () => areBound(world, object));
  }
  await addAgentNode(world, scope);
  const records = await usageRecords(world);
  await settle(world);
  const busy = await busyBucket(world);
  await settle(world);

  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace: 'berth-system', name: 'berth-tls' },
  };
  const ours = ({ metadata }) =>
    [...NAMESPACES, 'berth-system'].includes(metadata.namespace ?? metadata.name);
  return {
    objects: (await list(world, 'berth')).map((one) => (one.metadata.uid === busy.metadata.uid ? busy : one)),
    records,
    workloads: [
      ...(await list(world, `namespaces,jobs,pods,${DRA_CLAIMS},resourceclaimtemplates`)).filter(ours),
      ...(await list(world, 'configmaps', '--selector=counted')),
    ],
    hardware: await list(world, 'nodes,deviceclasses,resourceslices'),
    resubmitted,
    secret: shapeOfSecret(await world.get(secret)),
  };
}

export async function captureStored() {
  const teardowns = [];
  try {
    return await capture({ teardown: (step) => teardowns.unshift(step) });
  } finally {
    for (const step of teardowns) await step();
  }
}
