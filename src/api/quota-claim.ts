import { z } from 'zod';
import { amount, amountsOf, consumer, resourceType } from './fields.ts';
import { ANNOTATIONS, LABELS } from './keys.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { ownValue, parseJson, type Metadata } from './object.ts';
import { isVersion, type ResourceVersion } from './resource-version.ts';
import { baseStatus, conditionOf, type ConditionUpdate } from './status.ts';
import { getOrCreate } from './collections.ts';
import { workloadRef } from './terms.ts';
import { backfill } from './placement.ts';
import { packedAssignment } from './packed-assignment.ts';

export const QUOTA_CLAIMS = defineKind({
  kind: 'ResourceClaim',
  plural: 'resourceclaims',
  shortNames: ['qclaim', 'quotaclaims'],
  namespaced: true,
  extraVerbs: ['create', 'update', 'delete'],
  description: 'An object holds this much. Written by hand, it reserves quota, and its spec is immutable.',
  spec: z.object({
    requests: amountsOf(amount).describe('Positive amounts, granted all or nothing.'),
    resourceRef: z
      .object({
        apiGroup: z
          .string()
          .max(253)
          .regex(/^[-a-z0-9.]*$/)
          .default(''),
        kind: z
          .string()
          .max(63)
          .regex(/^[A-Za-z][-A-Za-z0-9]*$/),
        name: z
          .string()
          .max(512)
          .regex(/^[^/]+$/),
        uid: z.string().optional().describe('Set by Berth on its own claims.'),
      })
      .optional()
      .describe('The object, in this namespace, that uses the claim.'),
    consumer: consumer
      .optional()
      .describe(
        "Who pays for a cluster-scoped object. Only in Berth's namespace; elsewhere the namespace decides.",
      ),
  }),
  status: baseStatus.extend({
    allocations: z
      .array(z.object({ resourceType, consumer, amount, bucket: z.string() }))
      .optional()
      .describe('What is charged to whom.'),
  }),
  columns: [
    { name: 'Kind', jsonPath: '.spec.resourceRef.kind' },
    { name: 'Object', jsonPath: '.spec.resourceRef.name' },
    { name: 'Type', jsonPath: '.spec.requests[0].resourceType' },
    { name: 'Amount', jsonPath: '.spec.requests[0].amount' },
    ...conditionColumns('Granted'),
  ],
});

export type QuotaClaim = z.infer<typeof QUOTA_CLAIMS.schema>;

export const isAutoCreated = ({ metadata }: { metadata: Metadata }): boolean =>
  metadata.labels?.[LABELS.autoCreated] === 'true';

export const isGranted = (claim: QuotaClaim): boolean =>
  conditionOf(claim.status, 'Granted')?.status === 'True';

export const grantedCondition = (message: string): ConditionUpdate => ({
  type: 'Granted',
  status: 'True',
  reason: 'QuotaAvailable',
  message,
});

/** Whether this is a group's claim: counted like a reservation, but written only by the queue. */
export const isGroupClaim = ({ metadata }: { metadata: Metadata }): boolean =>
  metadata.labels?.[LABELS.groupClaim] === 'true';

/** The value of `berth.dev/group-state`. A view whose pods are older than `podsVersion` may lack members. */
const storedGroupState = z.object({
  /** Which run of the group the claim is for. */
  instance: z.string().optional(),
  /** For when none of its pods is left to name it. */
  workload: workloadRef.optional(),
  /** The newest resourceVersion among the pods that the claim was sized for. */
  podsResourceVersion: z.string().refine(isVersion).optional(),
  /** The same as a number, which rounds a large one. f309f1c wrote only this, and its replicas require it. */
  podsVersion: z.number(),
  /** The uid of one of those pods. */
  firstPod: z.string().optional(),
  /** Set if the group had more pods than its size, so that the claim is not for all those up to `podsVersion`. */
  hasSurplus: z.literal(true).optional(),
  /** How many members it had when the claim was last written. */
  size: z.int().optional(),
  /** Set until it has been whole. A group that an earlier release started counts as having been. */
  isForming: z.literal(true).optional(),
  /** How many of its pods had succeeded when the claim was last written. */
  succeeded: z.int().optional(),
  preemptible: z.literal(true).optional(),
  user: z.string().optional(),
  /** Absent in what f309f1c wrote. */
  assignment: packedAssignment.optional().catch(undefined),
  /** Set if it was backfilled. Every pod that is released under this claim is held to that. */
  backfill: backfill.optional(),
});
export type GroupState = Omit<z.infer<typeof storedGroupState>, 'podsVersion' | 'podsResourceVersion'> & {
  podsVersion: ResourceVersion;
};

/** A plan asks once for each member, and the annotation grows with their number. */
const GROUP_STATES = new WeakMap<object, GroupState>();

export function groupStateOf({ metadata }: { metadata: Pick<Metadata, 'annotations'> }): GroupState {
  return getOrCreate(GROUP_STATES, metadata, () => {
    const stored = parseJson(storedGroupState, metadata.annotations?.[ANNOTATIONS.groupState]);
    if (!stored) return { podsVersion: 0n };
    const { podsResourceVersion, podsVersion, ...state } = stored;
    return { ...state, podsVersion: BigInt(podsResourceVersion ?? Math.trunc(podsVersion)) };
  });
}

export const encodeGroupState = ({ podsVersion, ...state }: GroupState): string =>
  JSON.stringify({
    ...state,
    podsVersion: Number(podsVersion),
    podsResourceVersion: String(podsVersion),
  } satisfies z.infer<typeof storedGroupState>);

/** A closed group's claim holds nothing. It records that the rest of the group is to be evicted. */
export const CLOSED = 'Closed';
export const isClosed = (claim: QuotaClaim): boolean =>
  conditionOf(claim.status, 'Granted')?.reason === CLOSED;

/** The condition that a closed claim also has, by why its group is being evicted. For `maxPendingTime` it has none. */
export const CLOSING_CONDITIONS = {
  Reclaim: { type: 'Reclaimed', status: 'True', reason: 'QuotaReclaimed' },
  Incomplete: { type: 'TakenBack', status: 'True', reason: 'GroupIncomplete' },
} as const;

/**
 * The reason of `Reclaimed` says how the group was to go, so that any leader can finish that. Budgets are overridden only
 * for `AboveShare`, `Backfilled` and `Reserved`, and it does not tell those apart then.
 */
const RECLAIM_REASONS = {
  QuotaReclaimed: { cause: 'AboveShare' },
  ProtectionExpired: { cause: 'AboveShare', overridesBudgets: true },
  Backfilled: { cause: 'Backfilled' },
  LowerPriority: { cause: 'LowerPriority' },
  Rebalance: { cause: 'Rebalance' },
  Reserved: { cause: 'Reserved' },
} as const;

interface ReclaimManner {
  cause: (typeof RECLAIM_REASONS)[keyof typeof RECLAIM_REASONS]['cause'];
  overridesBudgets?: true;
}

export function reclaimReasonOf({ cause, overridesBudgets }: ReclaimManner): keyof typeof RECLAIM_REASONS {
  if (overridesBudgets) return 'ProtectionExpired';
  return cause === 'AboveShare' ? 'QuotaReclaimed' : cause;
}

export const reclaimMannerOf = ({ status }: QuotaClaim): ReclaimManner =>
  ownValue<ReclaimManner>(
    RECLAIM_REASONS,
    conditionOf(status, CLOSING_CONDITIONS.Reclaim.type)?.reason ?? '',
  ) ?? RECLAIM_REASONS.QuotaReclaimed;

export const closingCauseOf = ({ status }: QuotaClaim): keyof typeof CLOSING_CONDITIONS | 'PendingTooLong' =>
  (['Reclaim', 'Incomplete'] as const).find(
    (cause) => conditionOf(status, CLOSING_CONDITIONS[cause].type)?.status === 'True',
  ) ?? 'PendingTooLong';
