// What Berth adds to a pod as it lifts its gate, so that the scheduler puts it where the plan did.
import { z } from 'zod';
import { ANNOTATIONS } from './keys.ts';
import { parseJson, type Metadata } from './object.ts';
import { isEmptyTerm, type NodeSelectorTerm, type Requirement } from './selector.ts';

export const HOSTNAME_LABEL = 'kubernetes.io/hostname';
export const NAME_FIELD = 'metadata.name';

/** The terms on which a unit uses room that is kept for one ahead of it, or nodes that are draining. */
export const backfill = z.object({
  /** When it must have gone, grace included, in seconds since the epoch. */
  endsBy: z.number().optional(),
  /** Set if that is the start of this NodeReservation. */
  reservation: z.string().optional(),
  /** Set if an entitled unit that it passed may evict it, whatever the shares. */
  yields: z.literal(true).optional(),
});
export type Backfill = z.infer<typeof backfill>;

/** The value of `berth.dev/placement`. */
const placementNote = z.object({
  node: z.string().optional(),
  unjudged: z.literal(true).optional(),
  /** Set if Berth required one value of this label, so that a pod set gets one model. */
  modelLabel: z.string().optional(),
  /** The labels of which Berth required one value each, so that the pod is in one domain. */
  domainLabels: z.array(z.string()).optional(),
  /** Its position among the pods that are cut into segments, from 0. */
  position: z.int().nonnegative().optional(),
  /** How many requirements on the names of nodes Berth added to each required term. */
  added: z.object({ matchExpressions: z.int().nonnegative(), matchFields: z.int().nonnegative() }).optional(),
  /** The NodeReservations whose nodes it may use because no PodDisruptionBudget covered it at its release. */
  guestOf: z.array(z.string()).optional(),
  ...backfill.shape,
});
export type PlacementNote = z.infer<typeof placementNote>;

export const placementNoteOf = ({ annotations }: Metadata): PlacementNote | undefined =>
  parseJson(placementNote, annotations?.[ANNOTATIONS.placement]);

export function backfillOf(metadata: Metadata): Backfill | undefined {
  // This saves a parse for each change of each pod that Berth has placed.
  if (!/"(endsBy|yields)"/.test(metadata.annotations?.[ANNOTATIONS.placement] ?? '')) return undefined;
  const { endsBy, reservation, yields } = placementNoteOf(metadata) ?? {};
  if (endsBy === undefined) return yields && { yields };
  return { endsBy, ...(reservation !== undefined && { reservation }), ...(yields && { yields }) };
}

export const hostsOf = (metadata: Metadata): string[] | undefined =>
  metadata.annotations?.[ANNOTATIONS.placement]?.includes('"guestOf"')
    ? placementNoteOf(metadata)?.guestOf
    : undefined;

/** Steering may have appended to a list since, so Berth's requirements are the last with their key. */
function withoutLast(count: number, key: string, requirements: readonly Requirement[] = []): Requirement[] {
  const added = new Set(count > 0 ? requirements.filter((one) => one.key === key).slice(-count) : []);
  return requirements.filter((one) => !added.has(one));
}

/** A released pod's required terms, as they were before Berth named any node, model or domain in them. */
export function ownTermsOf(
  terms: NodeSelectorTerm[] | undefined,
  { added, modelLabel, domainLabels = [] }: PlacementNote,
): NodeSelectorTerm[] | undefined {
  const labels = modelLabel === undefined ? domainLabels : [modelLabel, ...domainLabels];
  if (!added && labels.length === 0) return terms;
  const own = terms
    ?.map((term) => {
      const unnamed = withoutLast(added?.matchExpressions ?? 0, HOSTNAME_LABEL, term.matchExpressions);
      return {
        matchExpressions: labels.reduce((left, label) => withoutLast(1, label, left), unnamed),
        matchFields: withoutLast(added?.matchFields ?? 0, NAME_FIELD, term.matchFields),
      };
    })
    .filter((term) => !isEmptyTerm(term));
  return own?.length ? own : undefined;
}
