import { readPlacement } from '../admission/placement.ts';
import { domainOfPod } from '../state/pod-domain.ts';
import { groupBy } from '../api/collections.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { jsonObject, parseJson } from '../api/object.ts';
import { pod } from '../api/pod.ts';
import { POD, PODS } from '../api/resource.ts';
import { localityRequestOf } from '../api/locality-policy.ts';
import { governs } from '../quota/compiled-policy.ts';
import { isExempt } from '../quota/price.ts';
import { nodeOf } from '../quota/pod-demand.ts';
import { isPod, type PodEntry, type UsageEntry } from '../quota/usage-entry.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import { anyChange, forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';

/** For each namespace, so that one with many such pods keeps no other waiting. */
const PODS_PER_ROUND = 10;

/**
 * Adds `berth.dev/device-locality` to pods that were bound without it: the binding webhook timed out, Berth was down,
 * or the pod named its node. It adds a `topology` that is missing in the same way, as when a profile gains its levels.
 * The containers may have started by then.
 */
export function placementController(leader: LeaderContext): Controller {
  const { view, client } = leader;
  const malformed = new WeakSet<UsageEntry>();
  /** Elsewhere nothing stops a tenant from writing `berth.dev/locality` itself. */
  const isGoverned = ({ namespace }: UsageEntry) => {
    const context = view.contexts.of(namespace);
    return (
      context !== undefined &&
      !isExempt(context) &&
      view.policyCache.activeLocalityPolicies.some((one) => governs(one, context.namespace))
    );
  };
  const lacksDevices = (entry: PodEntry) =>
    entry.demand.locality === 'lacksPlacement' && isGoverned(entry) && !malformed.has(entry);
  const missingDomainOf = (entry: PodEntry) => {
    const node = entry.demand.showsDomain ? undefined : nodeOf(entry.demand);
    return node === undefined ? undefined : domainOfPod(view, entry, node);
  };
  const annotate = async (entry: PodEntry) => {
    const object = await client.get(PODS, entry);
    const parsed = object && pod.parse(object);
    const node = parsed?.spec.nodeName;
    if (!parsed || !node || parsed.metadata.uid !== entry.uid) return;
    const { annotations, resourceVersion } = parsed.metadata;
    const request = isGoverned(entry) ? localityRequestOf(parsed.metadata) : undefined;
    if (!request) malformed.add(entry);
    const stored = parseJson(jsonObject, annotations?.[ANNOTATIONS.deviceLocality]);
    const topology = stored?.topology ? undefined : missingDomainOf(entry);
    const read =
      request && !stored && (await readPlacement({ view, apiReader: client }, parsed, request, node));
    if (!read && !topology) return;
    const annotation = JSON.stringify({ node, ...(read ? read.placement : stored), topology });
    // The resourceVersion keeps this from overwriting the node agent's fuller report.
    await client.patch(PODS, entry, {
      metadata: { resourceVersion, annotations: { [ANNOTATIONS.deviceLocality]: annotation } },
    });
  };
  /** The pods that were tried longest ago go first, so that one which another webhook refuses holds up no other. */
  const triedAt = new WeakMap<UsageEntry, number>();
  return {
    name: 'placements',
    minInterval: 1000,
    needs: [...INPUT_KINDS, ...HARDWARE_KINDS, POD],
    inputs: anyChange,
    async reconcile() {
      const pods =
        view.policies.profilesWithLevels.length > 0
          ? view.usage.withDemand().filter(isPod)
          : [...view.usage.lackingPlacement];
      const lacking = pods
        .filter((entry) => lacksDevices(entry) || missingDomainOf(entry))
        .sort((a, b) => (triedAt.get(a) ?? 0) - (triedAt.get(b) ?? 0));
      const due = [...groupBy(lacking, ({ namespace }) => namespace).values()].flatMap((some) =>
        some.slice(0, PODS_PER_ROUND),
      );
      for (const entry of due) triedAt.set(entry, view.clock.monotonic());
      await forEachWhileLeading(leader, due, annotate);
      return lacking.length > due.length ? { requeueAfter: 0 } : {};
    },
  };
}
