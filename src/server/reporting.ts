import type { AdmissionResponse } from '../admission/response.ts';
import type { Review } from '../admission/review.ts';
import type { BerthObject } from '../api/kind.ts';
import { NODE_RESERVATIONS } from '../api/node-reservation.ts';
import { controllerOf, metadataOf } from '../api/object.ts';
import { parseAmount, toUnits } from '../api/quantity.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { typeMetaOf } from '../api/resource.ts';
import type { Ledger } from '../ledger/ledger.ts';
import { summarizeFailures } from '../quota/failure-summary.ts';
import { whyNotInForceByStatus } from '../quota/not-in-force.ts';
import type { View } from '../state/view.ts';
import type { EventRecorder } from '../telemetry/events.ts';
import type { Logger } from '../telemetry/logger.ts';
import { MAX_SERIES, seriesOf, type Metrics } from '../telemetry/metrics.ts';

/**
 * Logs a refusal. For exhausted quota it also records an Event, on the object's controller if it has one,
 * because the refused object is never stored.
 */
export function reportRefusal(
  review: Review,
  { refusal }: AdmissionResponse,
  events: EventRecorder,
  log: Logger,
): void {
  if (!refusal || review.dryRun) return;
  const { key: kind, namespace, name, userInfo } = review;
  const { code, message } = refusal.status;
  const level = refusal.reason === 'unavailable' ? 'warn' : refusal.reason === 'retry' ? 'debug' : 'info';
  log[level]({ kind, namespace, name, user: userInfo.username, code, cause: message }, 'refused');
  if (refusal.reason !== 'exceeded') return;

  const meta = metadataOf(review.object);
  const owner = controllerOf(meta);
  const about = owner
    ? { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid }
    : { ...typeMetaOf(review.kind), name: meta.name };
  events.record({ about: { ...about, namespace }, type: 'Warning', reason: 'QuotaExceeded', message });
}

export function reportSteering(review: Review, { steered }: AdmissionResponse, events: EventRecorder): void {
  if (steered === undefined || review.dryRun) return;
  const { name, uid } = metadataOf(review.object);
  const about = { ...typeMetaOf(review.kind), namespace: review.namespace, name, uid };
  events.record({ about, type: 'Normal', reason: 'QuotaSteered', message: steered });
}

/** Sets the gauges that describe state, just before a scrape. */
export function sampleState(metrics: Metrics, view: View, ledger: Ledger): void {
  const { buckets } = ledger;
  for (const gauge of [
    metrics.bucketLimit,
    metrics.bucketAllocated,
    metrics.watchAge,
    metrics.watchFailing,
    metrics.unreadableObjects,
  ])
    gauge.reset();
  const ofTeams = buckets.filter(
    ({ spec }) => !view.policies.isOfUser({ consumer: spec.consumer, type: spec.resourceType }),
  );
  for (const { spec, status } of ofTeams.slice(0, MAX_SERIES)) {
    const labels = seriesOf({ consumer: spec.consumer, type: spec.resourceType });
    metrics.bucketLimit.set(labels, toUnits(parseAmount(status?.limit ?? 0)));
    metrics.bucketAllocated.set(labels, toUnits(parseAmount(status?.allocated ?? 0)));
  }
  for (const list of ['holds', 'blocks'] as const)
    metrics[list].set(buckets.reduce((sum, { status }) => sum + (status?.[list]?.length ?? 0), 0));
  metrics.queueLength.set(view.usage.queued.size);
  for (const [kind, { served, lastHeardAt, watchError, unreadable }] of view.kinds) {
    if (served === null) continue;
    metrics.watchAge.set({ kind }, (view.clock.monotonic() - lastHeardAt) / 1000);
    metrics.watchFailing.set({ kind }, Number(watchError !== undefined));
    metrics.unreadableObjects.set({ kind }, unreadable.size);
  }
  samplePolicies(metrics, view);
}

function samplePolicies(
  { notInForce, failedObjects }: Metrics,
  { policyCache, grants, nodeReservations, usage }: View,
): void {
  for (const gauge of [notInForce, failedObjects]) gauge.reset();
  const count = (kind: string, object: BerthObject) => {
    const { reason } = whyNotInForceByStatus(object) ?? {};
    if (reason !== undefined) notInForce.inc({ kind, reason });
  };
  for (const { kind, items } of policyCache.stores)
    for (const { object } of items.values()) count(kind.kind, object);
  for (const grant of grants.all()) count(GRANTS.kind, grant);
  for (const reservation of nodeReservations.all()) count(NODE_RESERVATIONS.kind, reservation);
  for (const [policy, { objects }] of summarizeFailures(usage.failing, usage.earnedGrants))
    failedObjects.set({ policy }, objects);
}
