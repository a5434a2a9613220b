import { GROUP } from './names.ts';
import { DRA_CLAIM, EVENTS, kindKey, LEASES, NODES, POD } from './resource.ts';

/** The prefix of Berth's labels and annotations. */
export const PREFIX = 'berth.dev/';

export const LABELS = {
  autoCreated: 'berth.dev/auto-created',
  consumerKind: 'berth.dev/consumer-kind',
  consumerName: 'berth.dev/consumer-name',
  probe: 'berth.dev/probe',
  month: 'berth.dev/month',
  together: 'berth.dev/together',
  group: 'berth.dev/group',
  preemptible: 'berth.dev/preemptible',
  groupClaim: 'berth.dev/group-claim',
  marked: 'berth.dev/marked',
} as const;

export const ANNOTATIONS = {
  locality: 'berth.dev/locality',
  deviceLocality: 'berth.dev/device-locality',
  numaDevices: 'berth.dev/numa-devices',
  deferred: 'berth.dev/deferred',
  submittedSpec: 'berth.dev/submitted-spec',
  source: 'berth.dev/source',
  groupSize: 'berth.dev/group-size',
  groupMinSize: 'berth.dev/group-min-size',
  requireTopology: 'berth.dev/require-topology',
  preferTopology: 'berth.dev/prefer-topology',
  preferTopologyFor: 'berth.dev/prefer-topology-for',
  segmentSize: 'berth.dev/segment-size',
  segmentTopology: 'berth.dev/segment-topology',
  priority: 'berth.dev/priority',
  workload: 'berth.dev/workload',
  groupState: 'berth.dev/group-state',
  contested: 'berth.dev/contested',
  reason: 'berth.dev/reason',
  place: 'berth.dev/place',
  placement: 'berth.dev/placement',
  keptRoom: 'berth.dev/kept-room',
  jobsRecorded: 'berth.dev/jobs-recorded',
  suspension: 'berth.dev/suspension',
  deadline: 'berth.dev/deadline',
} as const;

export const QUOTA_GATE = 'berth.dev/quota';

/** The start of the node labels that count free devices, such as `berth.dev/numa-0.nvidia.com_gpu`. */
export const FREE_LABEL_PREFIX = `${PREFIX}numa-`;

/** `webhook` is Berth's mutation of a user's request. `controllers` are Berth's own requests. */
export type KeyWriter = 'tenant' | 'webhook' | 'controllers' | 'agent';

const [QUOTA_CLAIM, GRANT, BUCKET] = [
  `ResourceClaim.${GROUP}`,
  `ResourceGrant.${GROUP}`,
  `AllowanceBucket.${GROUP}`,
];

/** No rule looks a workload's keys up here, so this only words the reference. */
const SUSPENDABLE = ['any workload that can be suspended'];

interface KeyDefinition {
  key: string;
  field: 'labels' | 'annotations' | 'schedulingGates';
  /** The kind keys of the objects that may have it. */
  on: string[];
  /** Who may set it when the object is created. */
  setBy: KeyWriter[];
  /** Who may add, change or remove it after that. */
  changedBy: KeyWriter[];
  /** For the reference. */
  meaning: string;
}

/**
 * Every `berth.dev/` key, and the source of docs/reference/keys.md. Mutation and validation enforce the rows for the
 * labels and annotations of pods and DRA claims. Elsewhere a key has a rule of its own, or only admins can write it.
 */
export const KEYS: readonly KeyDefinition[] = [
  {
    key: LABELS.together,
    field: 'labels',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: '`true`: the pods of its Kueue pod group, or else of the workload that owns it, are a group.',
  },
  {
    key: LABELS.group,
    field: 'labels',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: 'The name of its group, in this namespace.',
  },
  {
    key: ANNOTATIONS.groupSize,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: 'How many pods that use devices that group has.',
  },
  {
    key: ANNOTATIONS.groupMinSize,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: 'Makes its group elastic: the fewest pods that use devices with which the group can start.',
  },
  {
    key: ANNOTATIONS.requireTopology,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: "A level of its profile's `topology`. Its group is inside one domain of that level, or waits.",
  },
  {
    key: ANNOTATIONS.preferTopology,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning:
      'A level. Its group waits for one domain of that level for a time, and then takes the best there is.',
  },
  {
    key: ANNOTATIONS.preferTopologyFor,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: 'That time, as a duration. Without it the group does not wait.',
  },
  {
    key: ANNOTATIONS.segmentSize,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: 'Each so many consecutive ranks of its group are inside one domain.',
  },
  {
    key: ANNOTATIONS.segmentTopology,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: 'The level of that domain, by default the narrowest.',
  },
  {
    key: ANNOTATIONS.priority,
    field: 'annotations',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning:
      "An integer: its place among its own team's pods, the highest first. It may evict that team's preemptible pods of a lower one.",
  },
  {
    key: LABELS.preemptible,
    field: 'labels',
    on: [POD],
    setBy: ['tenant'],
    changedBy: [],
    meaning: '`true`: under a profile with `sharing`, it may run on idle quota, and be evicted.',
  },
  {
    key: ANNOTATIONS.workload,
    field: 'annotations',
    on: [POD, DRA_CLAIM],
    setBy: ['webhook'],
    changedBy: [],
    meaning:
      "The pod's terms: its group, what prepays it, whether it is preemptible, its user, its priority, its time limits and what it asks of the topology.",
  },
  {
    key: QUOTA_GATE,
    field: 'schedulingGates',
    on: [POD],
    setBy: ['webhook'],
    changedBy: ['controllers'],
    meaning:
      'The pod is in the queue. A tenant may add it, and may lift it from a firm pod that is in no group, which is then charged like any other.',
  },
  {
    key: ANNOTATIONS.locality,
    field: 'annotations',
    on: [POD],
    setBy: ['webhook'],
    changedBy: [],
    meaning: 'The devices that the pod asked for, and the LocalityPolicy that applies.',
  },
  {
    key: ANNOTATIONS.deviceLocality,
    field: 'annotations',
    on: [POD],
    setBy: [],
    changedBy: ['controllers', 'agent'],
    meaning:
      "The devices that it got under a LocalityPolicy, and its node's domain if its profile has a `topology`. The webhook puts it on the Binding, so it appears as the pod is bound; if that call fails, the leader adds it afterwards.",
  },
  {
    key: ANNOTATIONS.placement,
    field: 'annotations',
    on: [POD],
    setBy: [],
    changedBy: ['controllers'],
    meaning:
      'Written as the gate is lifted: the `node` that Berth chose, whether the pod is `unjudged`, the `modelLabel` by which it is held to one model, the `domainLabels` by which it is held to one domain, its `position` among the pods that are cut into segments, and how many requirements on names Berth `added` to each term of its node affinity. A [backfilled pod](backfilled-pods.md) has `endsBy` or `yields`.',
  },
  {
    key: ANNOTATIONS.submittedSpec,
    field: 'annotations',
    on: [POD, DRA_CLAIM, 'Job.batch'],
    setBy: ['webhook'],
    changedBy: ['webhook', 'controllers'],
    meaning:
      'A digest of each field that Berth changed, as it was submitted. When a second apply brings that value again, Berth restores the stored one.',
  },
  {
    key: ANNOTATIONS.deferred,
    field: 'annotations',
    on: [DRA_CLAIM],
    setBy: ['webhook'],
    changedBy: ['controllers'],
    meaning: '`true` while the DRA claim waits, uncharged, with its gated pod.',
  },
  {
    key: LABELS.marked,
    field: 'labels',
    on: SUSPENDABLE,
    setBy: [],
    changedBy: ['controllers'],
    meaning: '`true` while Berth has a change to the workload to undo. A new leader finds it by this.',
  },
  {
    key: ANNOTATIONS.suspension,
    field: 'annotations',
    on: SUSPENDABLE,
    setBy: [],
    changedBy: ['controllers'],
    meaning:
      "Berth has [suspended it](eviction.md#by-suspension), and will resume it: the workload's `uid` and `generation`, `at` what time, whether for a `reclaim`, and whether `suspend: true` `wasApplied` with kubectl before.",
  },
  {
    key: ANNOTATIONS.deadline,
    field: 'annotations',
    on: ['Job.batch'],
    setBy: [],
    changedBy: ['webhook', 'controllers'],
    meaning:
      "The Job's own [deadline](eviction.md#a-jobs-deadline) in `seconds`, how long it has `waited` after its `startTime`, and `since` when it has been waiting now.",
  },
  {
    key: ANNOTATIONS.numaDevices,
    field: 'annotations',
    on: [kindKey(NODES)],
    setBy: [],
    changedBy: ['agent'],
    meaning:
      "The agent's report: `devices` with `resource`, `numaNode`, `total` and `free`; and `pods`, the last 12 characters of each uid that it counts.",
  },
  {
    key: `${FREE_LABEL_PREFIX}N.DOMAIN_NAME`,
    field: 'labels',
    on: [kindKey(NODES)],
    setBy: [],
    changedBy: ['agent'],
    meaning: 'The free devices of a resource on NUMA node N.',
  },
  {
    key: LABELS.autoCreated,
    field: 'labels',
    on: [QUOTA_CLAIM, GRANT],
    setBy: ['controllers'],
    changedBy: ['controllers'],
    meaning: '`true` on the quota claims and grants that Berth made.',
  },
  {
    key: ANNOTATIONS.source,
    field: 'annotations',
    on: [QUOTA_CLAIM, GRANT],
    setBy: ['controllers'],
    changedBy: ['controllers'],
    meaning: 'The profile or policy that Berth made it for.',
  },
  {
    key: ANNOTATIONS.contested,
    field: 'annotations',
    on: ['Mutating', 'Validating'].map(
      (phase) => `${phase}WebhookConfiguration.admissionregistration.k8s.io`,
    ),
    setBy: [],
    changedBy: ['controllers'],
    meaning: 'Berth has backed off from its generated configuration, which something else keeps editing.',
  },
  {
    key: ANNOTATIONS.keptRoom,
    field: 'annotations',
    on: [kindKey(LEASES)],
    setBy: ['controllers'],
    changedBy: ['controllers'],
    meaning:
      "On Berth's Lease: the quota that is [kept for waiting groups](../tasks/queueing.md#a-group-under-deny), each with its oldest pod, its priority and its amounts by bucket.",
  },
  {
    key: ANNOTATIONS.jobsRecorded,
    field: 'annotations',
    on: [kindKey(LEASES)],
    setBy: ['controllers'],
    changedBy: ['controllers'],
    meaning:
      "On Berth's Lease: up to when [the history of jobs](job-history.md) is written, its newest part, and its last gap.",
  },
  {
    key: LABELS.groupClaim,
    field: 'labels',
    on: [QUOTA_CLAIM],
    setBy: ['controllers'],
    changedBy: [],
    meaning: "`true` on a group's claim.",
  },
  {
    key: ANNOTATIONS.groupState,
    field: 'annotations',
    on: [QUOTA_CLAIM],
    setBy: ['controllers'],
    changedBy: ['controllers'],
    meaning:
      "Which run of the workload a group's claim is for, the newest resourceVersion of its pods then (also as a number, for f309f1c), the uid of one of them, whether there were more than its size, whether they are preemptible, their user, and the charges and node that each was assigned. There, pods and nodes are 8-digit hashes of their uids and names.",
  },
  {
    key: ANNOTATIONS.reason,
    field: 'annotations',
    on: [kindKey(EVENTS)],
    setBy: ['controllers'],
    changedBy: [],
    meaning: 'On a `QuotaQueued` Event: the [code](reasons.md) of the reason, and its facts.',
  },
  {
    key: ANNOTATIONS.place,
    field: 'annotations',
    on: [kindKey(EVENTS)],
    setBy: ['controllers'],
    changedBy: [],
    meaning: 'On a `QuotaQueued` Event: the pod or group that waits, its position and its cost.',
  },
  {
    key: LABELS.consumerKind,
    field: 'labels',
    on: [BUCKET],
    setBy: ['controllers'],
    changedBy: [],
    meaning: "The consumer's kind.",
  },
  {
    key: LABELS.consumerName,
    field: 'labels',
    on: [BUCKET],
    setBy: ['controllers'],
    changedBy: [],
    meaning: "The consumer's name, hashed if it is not a valid label value.",
  },
  {
    key: LABELS.month,
    field: 'labels',
    on: [`UsageRecord.${GROUP}`],
    setBy: ['controllers'],
    changedBy: [],
    meaning: 'The month of UTC that it counts, such as `2027-01`.',
  },
  {
    key: LABELS.probe,
    field: 'labels',
    on: [GRANT],
    setBy: ['controllers'],
    changedBy: [],
    meaning: 'Only on dry runs, which show whether a webhook configuration has taken effect.',
  },
];

export const keyDefinition = (
  kind: string,
  field: KeyDefinition['field'],
  key: string,
): KeyDefinition | undefined =>
  KEYS.find((one) => one.key === key && one.field === field && one.on.includes(kind));
