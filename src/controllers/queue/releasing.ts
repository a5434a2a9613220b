// The writes that release a pod, or start a group.
import pMap from 'p-map';
import { groupBy } from '../../api/collections.ts';
import { ANNOTATIONS, QUOTA_GATE } from '../../api/keys.ts';
import { FIELD_MANAGER } from '../../api/names.ts';
import { metadataOf, valueAt, type JsonObject } from '../../api/object.ts';
import { Patch, withValue } from '../../api/patch.ts';
import { DRA_CLAIMS, PODS } from '../../api/resource.ts';
import { ignoreCodes } from '../../kube/api-error.ts';
import type { CallOptions, KubeClient } from '../../kube/client.ts';
import type { PodRelease } from '../../queue/steps.ts';
import type { DraClaimEntry } from '../../quota/usage-entry.ts';
import { recordSubmitted } from '../../admission/mutate/submitted-spec.ts';
import { pod, gatesOf } from '../../api/pod.ts';
import { addAffinity } from '../../queue/release-patch.ts';

const DRY_RUN = { query: { dryRun: 'All' } };
const DRY_RUNS_AT_ONCE = 32;

type Client = Pick<KubeClient, 'get' | 'patch' | 'create' | 'update' | 'delete'>;

/**
 * Removes Berth's scheduling gate, and no other, and throws a 409 if the pod has changed. Returns the pod
 * as it then is, or `undefined` if it did not have the gate.
 */
export async function liftGate(
  client: Pick<KubeClient, 'patch'>,
  object: JsonObject,
  release?: PodRelease,
  options?: CallOptions,
): Promise<JsonObject | undefined> {
  const parsed = pod.parse(object);
  const gates = gatesOf(parsed);
  if (!gates.includes(QUOTA_GATE)) return undefined;
  const others = gates.filter((gate) => gate !== QUOTA_GATE);
  const patch = new Patch(object);
  if (release) addAffinity(patch, release);
  recordSubmitted(patch, object);
  return client.patch(
    PODS,
    parsed.metadata,
    [
      // `replace` makes the API server answer 409 if the pod has changed. A `test` operation would fail with
      // 422.
      {
        op: 'replace',
        path: '/metadata/resourceVersion',
        value: valueAt(object, ['metadata', 'resourceVersion']),
      },
      // The whole list is set, because a `remove` would also fail with 422 if the gate had gone already.
      { op: 'add', path: '/spec/schedulingGates', value: others.map((name) => ({ name })) },
      ...patch.operations,
    ],
    options,
  );
}

/** Adding to a pod's own affinity needs the whole of that. Otherwise the view has all that the patch needs, which saves a read. */
async function podToPatch(
  client: Client,
  { pod, steering, placement, backfill }: PodRelease,
): Promise<JsonObject> {
  const { namespace, name, version, demand } = pod;
  const schedulingGates = demand.queued.gates.map((gate) => ({ name: gate }));
  const { stored } = demand.queued;
  const spec = { schedulingGates, activeDeadlineSeconds: demand.unbound?.timeLimit };
  const known = { metadata: { namespace, name, ...stored }, spec };
  const object =
    (!stored && (steering ?? placement ?? backfill) ? await client.get(PODS, pod) : undefined) ?? known;
  return withValue(object, ['metadata', 'resourceVersion'], String(version));
}

/** Asks the other webhooks whether they will let a pod's gate go. */
export async function tryRelease(client: Client, release: PodRelease): Promise<void> {
  await liftGate(client, await podToPatch(client, release), release, DRY_RUN);
}

export function removeDeferred(client: Client, draClaim: DraClaimEntry): Promise<unknown> {
  return client.patch(DRA_CLAIMS, draClaim, {
    metadata: { uid: draClaim.uid, annotations: { [ANNOTATIONS.deferred]: null } },
  });
}

/**
 * Adding to a pod's own affinity, or lowering its time limit, makes Berth the manager of that field, and a second
 * server-side apply of the pod's manifest would conflict with it. Only a later write can give the field up.
 */
export async function disownSpec(client: Client, released: JsonObject, triesLeft = 3): Promise<void> {
  const stored = valueAt(released, ['metadata', 'managedFields']);
  const entries: unknown[] = Array.isArray(stored) ? stored : [];
  const ownedIn = (entry: unknown) =>
    ['f:affinity', 'f:activeDeadlineSeconds'].filter((field) =>
      valueAt(entry, ['fieldsV1', 'f:spec', field]),
    );
  const own = entries.findIndex(
    (entry) => valueAt(entry, ['manager']) === FIELD_MANAGER && ownedIn(entry).length > 0,
  );
  if (own < 0 || !entries.some((entry) => valueAt(entry, ['operation']) === 'Apply')) return;
  const path = `/metadata/managedFields/${own}`;
  const operations = [
    { op: 'test', path: `${path}/manager`, value: FIELD_MANAGER },
    ...ownedIn(entries[own]).map((field) => ({ op: 'remove', path: `${path}/fieldsV1/f:spec/${field}` })),
  ];
  // These mean that the pod has gone, or that another write has moved the entry. The release stands all the same.
  const isDone = await ignoreCodes(client.patch(PODS, metadataOf(released), operations), 404, 409, 422);
  const current = isDone || triesLeft === 1 ? undefined : await client.get(PODS, metadataOf(released));
  if (current) await disownSpec(client, current, triesLeft - 1);
}

export async function releasePod(client: Client, release: PodRelease): Promise<void> {
  for (const draClaim of release.draClaims) await removeDeferred(client, draClaim);
  const released = await liftGate(client, await podToPatch(client, release), release);
  if (released) await disownSpec(client, released);
}

/** Tries the release of one member of each pod set, except those in `passed`, to which it adds. A retry then need not repeat them. */
export async function tryReleases(
  client: Client,
  members: readonly PodRelease[],
  passed: Set<string>,
  signal: AbortSignal,
): Promise<void> {
  const untried = [...groupBy(members, ({ podSet }) => podSet).values()]
    .map(([first]) => first)
    .filter(({ pod }) => !passed.has(pod.uid));
  const tryOne = async (member: PodRelease) => {
    await tryRelease(client, member);
    passed.add(member.pod.uid);
  };
  await pMap(untried, tryOne, { concurrency: DRY_RUNS_AT_ONCE, signal });
}
