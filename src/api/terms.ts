import { z } from 'zod';
import { ANNOTATIONS } from './keys.ts';
import { GROUP } from './names.ts';
import { parseJson, type Metadata } from './object.ts';
import { canonicalJson } from './text.ts';
import { topologyTerms } from './topology.ts';

/** The most pods that one group may have. */
export const MAX_GROUP_SIZE = 10_000;

const target = z.object({ kind: z.string(), name: z.string() });

export const workloadRef = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  uid: z.string(),
});

const group = target.extend({
  /** Tells apart successive groups of one name: its workload's uid, and which restart this is. */
  instance: z.string().optional(),
  /** For a group that its pods declare. The size of Kueue's, and of a PodGroup, also counts pods without devices. */
  size: z.int().positive().optional(),
  /** For an elastic group: the fewest pods with which it can start. */
  minSize: z.int().positive().optional(),
  /** For a workload's group: the object whose spec gives the size. */
  workload: workloadRef.optional(),
});
export type GroupRef = z.infer<typeof group>;
export type WorkloadRef = NonNullable<GroupRef['workload']>;

/** The value of `berth.dev/workload`. It is fixed when the pod is created, whatever becomes of its policy or owner. */
const terms = z.object({
  group: group.optional(),
  /** The object that quota claims must name to prepay this pod, if that is not the pod itself. */
  prepaidAs: target.optional(),
  preemptible: z.literal(true).optional(),
  user: z.string().optional(),
  /** From `berth.dev/priority`, or a WorkloadPolicy. */
  priority: z.int32().optional(),
  /** For a pod that `Deny` applies to, and that is gated only to take back what `sharing` has lent, or to be placed under `nodePool: Fixed`. */
  whenExhausted: z.literal('Deny').optional(),
  /** Set if its PodGroup has a topology, by which the scheduler chooses the nodes of all its pods. */
  placedByPodGroup: z.literal(true).optional(),
  /** The WorkloadPolicy that the time limits came from. */
  policy: z.string().optional(),
  maxRunTime: z.string().optional(),
  maxPendingTime: z.string().optional(),
  maxIncompleteTime: z.string().optional(),
  /** For a pod of a group. */
  topology: topologyTerms.optional(),
});
export type Terms = z.infer<typeof terms>;

export const parseTerms = (text: string | undefined): Terms | undefined => parseJson(terms, text);

export const termsOf = (meta: Metadata): Terms | undefined =>
  parseTerms(meta.annotations?.[ANNOTATIONS.workload]);

/** The annotation's value, or `undefined` if the terms say nothing. */
export function encodeTerms(value: Terms): string | undefined {
  const text = canonicalJson(value);
  return text === '{}' ? undefined : text;
}

/** The kind keys of the groups that pods declare by label. No object of these kinds exists. */
export const LABELLED_GROUP = `Group.${GROUP}`;
export const KUEUE_GROUP = 'PodGroup.kueue.x-k8s.io';

export const KUEUE_GROUP_NAME = 'kueue.x-k8s.io/pod-group-name';
export const KUEUE_GROUP_SIZE = 'kueue.x-k8s.io/pod-group-total-count';

export const kueueGroupOf = ({ labels, annotations }: Metadata): string | undefined =>
  labels?.[KUEUE_GROUP_NAME] ?? annotations?.[KUEUE_GROUP_NAME];
