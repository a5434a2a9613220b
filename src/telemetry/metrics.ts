import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { z } from 'zod';
import type { Account } from '../quota/account.ts';

const SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

function instruments(registry: Registry) {
  const options = <L extends string>(name: string, help: string, labelNames: L[]) => ({
    name: `berth_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  return {
    counter: <L extends string = never>(name: string, help: string, labels: L[] = []) =>
      new Counter(options(name, help, labels)),
    gauge: <L extends string = never>(name: string, help: string, labels: L[] = []) =>
      new Gauge(options(name, help, labels)),
    histogram: <L extends string = never>(name: string, help: string, buckets: number[], labels: L[] = []) =>
      new Histogram({ ...options(name, help, labels), buckets }),
  };
}

const BUCKET = ['consumer_kind', 'consumer_name', 'resource_type'] as const;

/** Bounds each gauge that has those labels, however many consumers the policies produce. */
export const MAX_SERIES = 5000;

export const seriesOf = ({ consumer, type }: Pick<Account, 'consumer' | 'type'>) => ({
  consumer_kind: consumer.kind,
  consumer_name: consumer.name,
  resource_type: type,
});

/** The webhook's metrics. Every label takes its values from a fixed set, or from objects that only an admin writes. */
export function createMetrics(registry = new Registry()) {
  const { counter, gauge, histogram } = instruments(registry);
  return {
    registry,
    admissionSeconds: histogram('admission_duration_seconds', 'Time to answer a review.', SECONDS, ['phase']),
    verdicts: counter('admission_verdicts_total', 'Reviews answered, by outcome.', ['phase', 'reason']),
    refusedCallers: counter(
      'refused_callers_total',
      "Requests from tenants' pods: calls that the webhook refused, and scrapes that got no team's series.",
      ['port'],
    ),
    resolutions: counter(
      'existing_claim_resolutions_total',
      "What the leader found when it looked for a charged object's ResourceClaim.",
      ['resolution'],
    ),
    bucketWrites: counter('bucket_writes_total', 'Writes to buckets: stored, conflict or failed.', [
      'result',
    ]),
    bucketLimit: gauge('bucket_limit', "The sum of a bucket's active grants.", [...BUCKET]),
    bucketAllocated: gauge('bucket_allocated', 'What live objects hold in a bucket.', [...BUCKET]),
    waitingPods: gauge('consumer_waiting_pods', 'Queued pods that a consumer will pay for.', [...BUCKET]),
    longestWait: gauge('consumer_longest_wait_seconds', 'The age of the oldest of those.', [...BUCKET]),
    borrowed: gauge(
      'consumer_borrowed',
      "How far a team's use is above its share. Departments have no series.",
      [...BUCKET],
    ),
    pastHours: gauge(
      'consumer_past_use_hours',
      "A team's past use, in device hours. It is up to 5 minutes old.",
      [...BUCKET],
    ),
    hoursSpent: gauge('consumer_hours_spent', 'What a budget has spent in this period.', [...BUCKET]),
    hoursBudget: gauge('consumer_hours_budget', 'The limit of that budget.', [...BUCKET]),
    meteringLag: gauge(
      'metering_lag_seconds',
      'Time since the last instant that the UsageRecords are complete for.',
    ),
    holds: gauge('ledger_holds', 'Holds in all buckets.'),
    blocks: gauge('ledger_blocks', 'Blocks of room that replicas have set aside, in all buckets.'),
    watchAge: gauge('watch_staleness_seconds', "Time since a kind's watch last opened or delivered.", [
      'kind',
    ]),
    eventLoopLag: histogram(
      'event_loop_lag_seconds',
      'The longest stall of the event loop in each second. It can be up to 100 ms too low.',
      [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10],
    ),
    failures: counter(
      'failures_total',
      'Failed requests to the API server, and failed rounds of background work.',
      ['task'],
    ),
    notInForce: gauge(
      'not_in_force',
      'Profiles, policies, grants and NodeReservations that are not wholly in force, and are not meant to be off.',
      ['kind', 'reason'],
    ),
    failedObjects: gauge(
      'failed_objects',
      "Stored objects that a policy's expressions fail on, and that it does not charge.",
      ['policy'],
    ),
    unreadableObjects: gauge(
      'unreadable_objects',
      'Stored objects that Berth cannot parse, and leaves out.',
      ['kind'],
    ),
    watchFailing: gauge('watch_failing', '1 while a kind cannot be listed or watched.', ['kind']),
    contested: gauge(
      'webhook_configuration_contested',
      '1 while Berth has backed off from a webhook configuration that something else keeps editing.',
      ['configuration'],
    ),
    missingPermissions: gauge('missing_permissions', 'Requests that the authorizer is refusing.'),
    queueLength: gauge('queue_length', "Pods that have Berth's scheduling gate."),
    queueWait: histogram(
      'queue_wait_seconds',
      "Time from a queued pod's creation to its release.",
      [1, 2, 10, 60, 300, 1800, 7200, 28_800, 86_400],
    ),
    backfills: counter(
      'backfills_total',
      'Pods and groups that were let into room that is kept for another: by their `end`, or by `yielding` to eviction.',
      ['reason'],
    ),
    evictions: counter('evictions_total', 'Pods that Berth has evicted, by cause.', ['reason']),
    budgetOverrides: counter(
      'disruption_budget_overrides_total',
      'Preemptible pods that Berth has ended whatever their PodDisruptionBudgets allowed.',
    ),
    suspensions: counter(
      'suspensions_total',
      'Workloads that Berth has `suspended` to evict their pods, `resumed`, `left` suspended for someone else, or was `refused` to suspend.',
      ['outcome'],
    ),
    evictedDeviceSeconds: counter(
      'evicted_device_seconds_total',
      'How long reclaimed pods had run, times their devices. It is the work lost if none of it was saved.',
      ['resource_type'],
    ),
    entitledWait: histogram(
      'entitled_wait_seconds',
      'Time from when a pod or group is within its share and ready, until it has its quota.',
      [1, 2, 10, 30, 60, 150, 300, 900, 3600, 28_800],
    ),
    reclaimBlocked: gauge(
      'reclaim_blocked',
      "1 while a team's PodDisruptionBudget keeps another pod from its share.",
      ['consumer_kind', 'consumer_name'],
    ),
    incompleteGroups: gauge(
      'incomplete_groups',
      'Started groups that have fewer running pods than they need, by team and by the code of the cause.',
      ['consumer_kind', 'consumer_name', 'code'],
    ),
    bookedNodes: gauge('booked_nodes', 'The nodes of each NodeReservation that has yet to end.', [
      'reservation',
      'phase',
    ]),
    podsInTheWay: gauge('booked_nodes_pods_in_the_way', 'The pods that keep those nodes from being clear.', [
      'reservation',
      'phase',
    ]),
    placements: counter('placements_total', 'Pods bound under a LocalityPolicy, by the alignment reached.', [
      'alignment',
    ]),
    serverVersion: gauge(
      'kubernetes_version_supported',
      '1 if the API server is within the supported range. A version that it does not report has no label.',
      ['binary', 'emulation', 'min_compatibility'],
    ),
    certificateExpiry: gauge('certificate_expiry_timestamp_seconds', 'When the serving certificate expires.'),
    leader: gauge('leader', '1 on the replica that runs the controllers.'),
  };
}

export type Metrics = ReturnType<typeof createMetrics>;

/** A consumer can be a namespace, and a policy or a reservation is often named for its team. */
const TEAM_LABELS = ['consumer_name', 'policy', 'reservation'];
const labelled = z.object({ labelNames: z.array(z.string()).default([]) });

/** The same metrics, less those with a label that can name a team. */
export function withoutTeams(registry: Registry): Registry {
  const rest = Registry.merge([registry]);
  for (const metric of registry.getMetricsAsArray())
    if (labelled.parse(metric).labelNames.some((label) => TEAM_LABELS.includes(label)))
      rest.removeSingleMetric(metric.name);
  return rest;
}

export function createAgentMetrics(registry = new Registry()) {
  const { counter, gauge } = instruments(registry);
  return {
    registry,
    placements: counter(
      'agent_placements_total',
      'Pods with device-plugin devices, by the alignment reached.',
      ['alignment'],
    ),
    kubeletCalls: counter('agent_kubelet_calls_total', "Calls to the kubelet's PodResources API.", [
      'method',
      'result',
    ]),
    usesGet: gauge('agent_uses_get', '1 while the agent calls Get, and 0 once it relies on List.'),
  };
}

export type AgentMetrics = ReturnType<typeof createAgentMetrics>;
