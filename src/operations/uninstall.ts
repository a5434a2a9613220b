import { ANNOTATIONS, FREE_LABEL_PREFIX, QUOTA_GATE } from '../api/keys.ts';
import { agentOf, exemptNamespaces, type Installation } from '../api/names.ts';
import { metadataOf, type JsonObject } from '../api/object.ts';
import { PAST_USE_RECORDS } from '../api/past-use-record.ts';
import { certificateSecretName, generatedName } from '../api/permissions.ts';
import { gatesOf, pod } from '../api/pod.ts';
import {
  DAEMON_SETS,
  DEPLOYMENTS,
  DRA_CLAIMS,
  LEASES,
  MUTATING_CONFIGURATIONS,
  NODES,
  PODS,
  SECRETS,
  VALIDATING_CONFIGURATIONS,
  type Resource,
} from '../api/resource.ts';
import { pluralize } from '../api/text.ts';
import { SUSPENDABLE_KINDS, type SuspendableKind } from '../api/workload-marks.ts';
import { liftGate } from '../controllers/queue/releasing.ts';
import { listOwnPods, ONLY_MARKED, patchWorkload } from '../controllers/queue/workload-requests.ts';
import { isAllowed } from '../kube/access.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { sleep, systemClock as clock } from '../kube/clock.ts';
import { listIfServed } from '../kube/list.ts';
import { isSafeToResume, nextWrite, standingSuspension } from '../queue/marks/suspension.ts';

/**
 * How long to wait for Berth's pods to stop: longer than their grace period. A pod on a dead node never goes,
 * but cannot write anything either.
 */
const MAX_WAIT = 45_000;

async function stopPods(client: KubeClient, installation: Installation): Promise<void> {
  await ignoreCodes(
    client.patch(DEPLOYMENTS, { ...installation, subresource: 'scale' }, { spec: { replicas: 0 } }),
    404,
  );
  await client.delete(DAEMON_SETS, agentOf(installation));
  const labelSelector = `app.kubernetes.io/name=${installation.name},app.kubernetes.io/component in (webhook,agent)`;
  const running = async () =>
    (await client.list(PODS, { namespace: installation.namespace, query: { labelSelector } })).length > 0;
  const deadline = clock.monotonic() + MAX_WAIT;
  while ((await running()) && clock.monotonic() < deadline) await sleep(clock, 500);
}

async function deleteConfigurations(client: KubeClient, owner: string): Promise<void> {
  for (const kind of [VALIDATING_CONFIGURATIONS, MUTATING_CONFIGURATIONS]) {
    for (const name of [owner, generatedName(kind, owner)]) await client.delete(kind, { name });
  }
}

/**
 * Patches every object that `needs` it, and lists again until none is left. A patch can fail on a conflict,
 * or on a webhook that an API server has not yet dropped.
 */
async function sweep(
  client: KubeClient,
  resource: Resource,
  needs: (object: JsonObject) => boolean,
  repair: (object: JsonObject) => Promise<unknown>,
  query?: Record<string, string>,
) {
  const repaired = new Set<string>();
  for (let pass = 0; pass < 20; pass++) {
    const found: JsonObject[] = [];
    await ignoreCodes(
      client.forEach(resource, (object) => needs(object) && found.push(object), { query }),
      404,
    );
    if (found.length === 0) return repaired.size;
    if (pass > 0) await sleep(clock, 500);
    for (const object of found)
      if (await ignoreCodes(repair(object), 404, 409, 500)) repaired.add(metadataOf(object).uid);
  }
  throw new Error(`some ${resource.plural} could not be changed; run this again`);
}

/** Resumes what Berth has suspended, gives Jobs their deadlines back, and returns how many workloads that was. */
async function unmarkWorkloads(client: KubeClient, exempt: readonly string[]): Promise<number> {
  const waitUntil = clock.monotonic() + MAX_WAIT;
  const unmark = async (kind: SuspendableKind, object: JsonObject) => {
    // A pod that ended after the resume could count as failed.
    const mustWait = async () =>
      standingSuspension(kind, object) &&
      !isSafeToResume(
        kind,
        (await client.get(kind, metadataOf(object))) ?? {},
        await listOwnPods(client, kind, object),
        clock.now(),
      );
    while (clock.monotonic() < waitUntil && (await mustWait())) await sleep(clock, 500);
    const write = nextWrite(kind, object, { now: clock.now(), mayResume: true, isFinal: true });
    return write && patchWorkload(client, kind, object, write.operations);
  };
  let count = 0;
  for (const kind of SUSPENDABLE_KINDS) {
    // Where Berth was never allowed to patch workloads, the chart does not let this list them.
    if (!(await isAllowed(client, { verb: 'list', group: kind.group, resource: kind.plural }))) continue;
    const isGoverned = (object: JsonObject) => !exempt.includes(metadataOf(object).namespace);
    count += await sweep(client, kind, isGoverned, (object) => unmark(kind, object), ONLY_MARKED);
  }
  return count;
}

const withMetadata = PAST_USE_RECORDS.schema.pick({ metadata: true });

const removal = (map: object | undefined, test: (key: string) => boolean) =>
  Object.fromEntries(
    Object.keys(map ?? {})
      .filter(test)
      .map((key) => [key, null]),
  );

/** Removes what Berth created at run time, which Helm does not track. */
export async function uninstallBerth(
  client: KubeClient,
  installation: Installation,
  { keepSecret, print }: { keepSecret?: boolean; print: (text: string) => void },
): Promise<void> {
  // Delete the webhook configurations before stopping the replicas, so that nothing is refused meanwhile,
  // and again afterwards, in case the leader recreated one.
  await deleteConfigurations(client, installation.name);
  await stopPods(client, installation);
  await deleteConfigurations(client, installation.name);
  print('Stopped the replicas, and deleted the webhook configurations');

  const gated = await sweep(
    client,
    PODS,
    (object) => gatesOf(pod.parse(object)).includes(QUOTA_GATE),
    (object) => liftGate(client, object),
  );
  print(`Lifted the gate of ${pluralize(gated, 'pod')}`);
  print(
    `Resumed, or restored the deadline of, ${pluralize(await unmarkWorkloads(client, exemptNamespaces(installation)), 'workload')}`,
  );
  for (const [resource, ours] of [
    [DRA_CLAIMS, (key: string) => key === ANNOTATIONS.deferred],
    [NODES, (key: string) => key.startsWith(FREE_LABEL_PREFIX)],
  ] as const) {
    const changes = (object: JsonObject) => ({
      labels: removal(metadataOf(object).labels, ours),
      annotations: removal(metadataOf(object).annotations, ours),
    });
    const marked = (object: JsonObject) =>
      Object.values(changes(object)).some((map) => Object.keys(map).length > 0);
    await sweep(client, resource, marked, (object) =>
      client.patch(resource, metadataOf(object), { metadata: changes(object) }),
    );
  }
  for (const { metadata } of await listIfServed(client, PAST_USE_RECORDS, withMetadata))
    await client.delete(PAST_USE_RECORDS, metadata);
  await client.delete(LEASES, installation);
  if (!keepSecret)
    await client.delete(SECRETS, { ...installation, name: certificateSecretName(installation.name) });
}
