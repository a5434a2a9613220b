// The units that wait or run now. They are worked out from the pods as a replica does it, and nothing is planned.
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { JsonObject } from '../api/object.ts';
import { pod } from '../api/pod.ts';
import type { QuotaSummary } from '../api/quota-summary.ts';
import { DEVICE_CLASSES, DRA_CLAIMS, NAMESPACES, NODES, objectKey, PODS, SLICES } from '../api/resource.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { LABELS } from '../api/keys.ts';
import { compareText } from '../api/text.ts';
import { Profile } from '../devices/profile.ts';
import type { LiveUnit } from '../history/listing.ts';
import type { Handover } from '../history/part.ts';
import { mayUseDevices, type JobPod } from '../history/pod-life.ts';
import { adoptRunNotes } from '../history/run-notes.ts';
import { idOf, type Unit } from '../history/unit.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { groupRefOf } from '../queue/groups.ts';
import type { GatedUnit } from '../reports/queue.ts';
import { jobPodsIn, profilesIn, trackerOver } from '../state/job-watch.ts';
import type { Warn } from '../telemetry/logger.ts';
import { LazyView } from './lazy-view.ts';
import type { QueueReader } from './queue-reader.ts';
import type { Sources } from './sources.ts';

interface Readers {
  client: KubeClient;
  sources: Sources;
  queue: QueueReader;
  warn: Warn;
}

/** What a summary says of its profile is enough to count devices, but not to name their model. */
function profilesOfSummaries(summaries: readonly QuotaSummary[], namespace: string): Profile[] {
  return summaries.flatMap(({ metadata, status }) =>
    metadata.namespace === namespace && status?.devices
      ? [new Profile(DEVICE_PROFILES.schema.parse({ metadata, spec: status.devices }))]
      : [],
  );
}

/** Most of a large cluster's pods use no device, and are not kept. */
function hasDevices(object: JsonObject): boolean {
  const parsed = pod.safeParse(object).data;
  return parsed !== undefined && mayUseDevices(parsed);
}

async function readView({ client, sources, queue, warn }: Readers, namespace: string | undefined) {
  const lazyView = new LazyView(client, warn, sources);
  const { view } = lazyView;
  let profilesOf = (name: string) => profilesIn(view, name);
  try {
    await lazyView.follow([DEVICE_PROFILES, NAMESPACES]);
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
    const summaries = (await queue.summaries())?.() ?? [];
    profilesOf = (name) => profilesOfSummaries(summaries, name);
  }
  for (const kind of [NODES, DEVICE_CLASSES, SLICES]) await ignoreCodes(lazyView.follow([kind]), 403);
  await ignoreCodes(lazyView.follow([DRA_CLAIMS], { namespace }), 403);
  const query = { labelSelector: LABELS.groupClaim };
  await ignoreCodes(lazyView.follow([QUOTA_CLAIMS], { namespace, query }), 403);
  await lazyView.follow([PODS], { namespace, keeps: hasDevices });
  return { view, profilesOf };
}

const RELEASED = 'it has its quota, and waits for the scheduler';
const GATED_BY_OTHERS = "it has a scheduling gate that is not Berth's";

/** A group is published under its own name until it starts, and then each pod that still waits is. */
function waitOf(unit: Unit, pods: readonly JobPod[], published: ReadonlyMap<string, GatedUnit>) {
  const queued = pods.filter(({ demand }) => demand.queued);
  const refs = [...(queued.some(groupRefOf) ? [unit] : []), ...queued];
  const found = refs.map((ref) => published.get(objectKey(ref))).find((one) => one !== undefined);
  if (found ?? queued.length > 0) return { reason: found?.reason, expectedStart: found?.expectedStart };
  return { reason: pods.some(({ demand }) => demand.deferred) ? GATED_BY_OTHERS : RELEASED };
}

export async function readLiveJobs(readers: Readers, namespace: string | undefined, now: number) {
  const { view, profilesOf } = await readView(readers, namespace);
  const tracker = trackerOver(view, () => undefined, profilesOf);
  tracker.apply(jobPodsIn(view), { now, listedAfter: 0 });
  const { waiting, unplaced, notes } = await readers.queue.read();
  const published = new Map([...waiting, ...unplaced].map((one) => [objectKey(one), one]));
  const pods = [...jobPodsIn(view)].map((one) => one.pod);
  function units(runs: Handover['runs'] = []): LiveUnit[] {
    adoptRunNotes(runs, tracker, []);
    return tracker
      .unitsNow(pods, now)
      .map(({ unit, pods: own }): LiveUnit => {
        const wait = unit.outcome === 'Waiting' ? waitOf(unit, own, published) : undefined;
        const ids = own.map(({ uid }) => idOf(uid));
        return { unit: { ...unit, reason: wait?.reason }, ids, expectedStart: wait?.expectedStart };
      })
      .sort((a, b) => a.unit.submitted - b.unit.submitted || compareText(a.unit.name, b.unit.name));
  }
  return { units, notes };
}
