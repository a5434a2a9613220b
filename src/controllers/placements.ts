import { readPlacement } from '../admission/placement.ts';
import { groupBy } from '../api/collections.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { pod } from '../api/pod.ts';
import { POD, PODS } from '../api/resource.ts';
import { localityRequestOf } from '../api/locality-policy.ts';
import { governs } from '../quota/compiled-policy.ts';
import { isExempt } from '../quota/price.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from '../state/kind-caches.ts';
import { anyChange, forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';

/** For each namespace, so that one with many such pods keeps no other waiting. */
const PODS_PER_ROUND = 10;

/**
 * Adds `berth.dev/device-locality` to pods that were bound without it: the binding webhook timed out, Berth was down,
 * or the pod named its node. The containers may have started by then.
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
  const annotate = async (entry: UsageEntry) => {
    const object = await client.get(PODS, entry);
    const parsed = object && pod.parse(object);
    const request = parsed && localityRequestOf(parsed.metadata);
    const { annotations, resourceVersion } = parsed?.metadata ?? {};
    if (parsed && !request) malformed.add(entry);
    if (!request || !parsed.spec.nodeName || annotations?.[ANNOTATIONS.deviceLocality]) return;
    const { annotation } = await readPlacement(
      { view, apiReader: client },
      parsed,
      request,
      parsed.spec.nodeName,
    );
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
      const lacking = [...view.usage.lackingPlacement]
        .filter((entry) => isGoverned(entry) && !malformed.has(entry))
        .sort((a, b) => (triedAt.get(a) ?? 0) - (triedAt.get(b) ?? 0));
      const due = [...groupBy(lacking, ({ namespace }) => namespace).values()].flatMap((pods) =>
        pods.slice(0, PODS_PER_ROUND),
      );
      for (const entry of due) triedAt.set(entry, view.clock.monotonic());
      await forEachWhileLeading(leader, due, annotate);
      return lacking.length > due.length ? { requeueAfter: 0 } : {};
    },
  };
}
