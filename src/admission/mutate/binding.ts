import { z } from 'zod';
import { draClaim } from '../../api/dra.ts';
import { ANNOTATIONS } from '../../api/names.ts';
import { Patch } from '../../api/patch.ts';
import { pod, type Pod } from '../../api/pod.ts';
import { DRA_CLAIMS, POD, PODS } from '../../api/resource.ts';
import { intentOf } from '../../locality/intent.ts';
import { describeNeed, fitsNow, needOf, toNeed } from '../../locality/numa-fit.ts';
import { alignmentOf, allocatedDevices } from '../../locality/placement.ts';
import { devicesOfPod } from '../../quota/demand.ts';
import { allowed, invalid } from '../answer.ts';
import type { Call, Rule } from '../call.ts';

const binding = z.object({ target: z.object({ name: z.string() }) });

/** The allocation is written milliseconds before the binding, so no cache can be trusted to have it. */
async function claimsOf({ cluster }: Call, { metadata: { namespace }, spec, status }: Pod) {
  const named = [
    ...(spec.resourceClaims ?? []),
    ...(status?.resourceClaimStatuses ?? []),
    status?.extendedResourceClaimStatus,
  ];
  const names = new Set(named.flatMap((one) => one?.resourceClaimName ?? []));
  const claims = await Promise.all([...names].map((name) => cluster.get(DRA_CLAIMS, { namespace, name })));
  return claims.flatMap((claim) => (claim ? [draClaim.parse(claim)] : []));
}

/** Puts the outcome on the Binding, so that it is on the pod before any container starts; or makes the pod wait. */
export const bind: Rule = async (call) => {
  const { view, review } = call;
  const node = binding.parse(review.object).target.name;
  const ref = { kind: POD, namespace: review.namespace, name: call.meta.name };
  const remember = (uid: string, requests: Iterable<[string, bigint]> | undefined) => {
    if (requests && !review.dryRun && view.inventory.reports.has(node))
      view.bindings.note(node, uid, toNeed(requests));
  };
  // Every pod in the cluster comes this way, and most must cost no read.
  const entry = view.usage.get(ref);
  if (entry?.uid === call.meta.uid && !entry.demand.hasLocality) {
    remember(entry.uid, entry.demand.pod?.requests);
    return allowed();
  }
  const object = await call.cluster.get(PODS, ref);
  if (!object) return allowed();
  const parsed = pod.parse(object);
  const intent = intentOf(parsed.metadata);
  const extended = devicesOfPod(parsed);
  const profiles = Object.keys(intent?.devices ?? {}).flatMap(
    (name) => view.policies.profiles.find((one) => one.name === name)?.profile ?? [],
  );
  const need = extended && needOf(extended, profiles, view.inventory);
  const state = need?.size ? view.bindings.stateOf(node, parsed.metadata.uid) : undefined;
  const required = view.rules.localities.some(
    ({ name, spec }) => name === intent?.policy && spec.mode === 'Require',
  );
  if (required && need && state && !fitsNow(need, state.report, state.unreported)) {
    return invalid(
      '',
      `LocalityPolicy ${intent?.policy ?? ''}: node ${node} has no NUMA node with ${describeNeed(need)} free; the pod waits for one that has`,
    );
  }
  remember(parsed.metadata.uid, extended?.requests);
  if (!intent) return allowed();

  const claims = await claimsOf(call, parsed);
  const devices = profiles.flatMap((profile) =>
    claims.flatMap((claim) => allocatedDevices(profile, claim, view.inventory)),
  );
  const awaitsKubelet = Boolean(need?.size) && !parsed.status?.extendedResourceClaimStatus;
  const alignment = awaitsKubelet ? 'Unknown' : alignmentOf(Object.keys(intent.devices), devices);
  const patch = new Patch(review.object);
  patch.annotate(ANNOTATIONS.deviceLocality, JSON.stringify({ node, alignment, devices }));
  // Where an agent will report, it is the one to count the placement.
  return { patch: patch.operations, placed: awaitsKubelet && state ? undefined : alignment };
};
