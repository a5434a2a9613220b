// The writes that release a pod, or start a group.
import pMap from 'p-map';
import { ANNOTATIONS } from '../../api/keys.ts';
import type { JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { DRA_CLAIMS, PODS } from '../../api/resource.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { PodRelease } from '../../queue/steps.ts';
import type { DraClaimEntry } from '../../quota/usage-entry.ts';
import { liftGate } from './gate.ts';

const DRY_RUN = { query: { dryRun: 'All' } };
const DRY_RUNS_AT_ONCE = 32;

type Client = Pick<KubeClient, 'get' | 'patch' | 'create' | 'update' | 'delete'>;

/** Steering needs the whole pod. Otherwise the view has all that the patch needs, which saves a read. */
async function podToPatch(client: Client, { pod, steering }: PodRelease): Promise<JsonObject> {
  const { namespace, name, version, demand } = pod;
  const schedulingGates = demand.queued.gates.map((gate) => ({ name: gate }));
  const known = { metadata: { namespace, name }, spec: { schedulingGates } };
  const object = (steering && (await client.get(PODS, pod))) ?? known;
  return withValue(object, ['metadata', 'resourceVersion'], String(version));
}

/** Asks the other webhooks whether they will let a pod's gate go. */
export async function tryRelease(client: Client, release: PodRelease): Promise<void> {
  await liftGate(client, await podToPatch(client, release), release.steering?.terms, DRY_RUN);
}

export function removeDeferred(client: Client, draClaim: DraClaimEntry): Promise<unknown> {
  return client.patch(DRA_CLAIMS, draClaim, {
    metadata: { uid: draClaim.uid, annotations: { [ANNOTATIONS.deferred]: null } },
  });
}

export async function releasePod(client: Client, release: PodRelease): Promise<void> {
  for (const draClaim of release.draClaims) await removeDeferred(client, draClaim);
  await liftGate(client, await podToPatch(client, release), release.steering?.terms);
}

/** Tries every member's release, except those in `passed`, to which it adds. A retry then need not repeat them. */
export async function tryReleases(
  client: Client,
  members: readonly PodRelease[],
  passed: Set<string>,
  signal: AbortSignal,
): Promise<void> {
  const untried = members.filter(({ pod }) => !passed.has(pod.uid));
  const tryOne = async (member: PodRelease) => {
    await tryRelease(client, member);
    passed.add(member.pod.uid);
  };
  await pMap(untried, tryOne, { concurrency: DRY_RUNS_AT_ONCE, signal });
}
