// What the write that lifts a pod's gate adds to it.
import { ANNOTATIONS } from '../api/keys.ts';
import { ownValue, valueAt } from '../api/object.ts';
import type { Patch } from '../api/patch.ts';
import { HOSTNAME_LABEL, NAME_FIELD, type PlacementNote } from '../api/placement.ts';
import { PREFERRED_TERMS, REQUIRED_TERMS } from '../api/pod.ts';
import { requireInEveryTerm, type NodeSelectorTerm, type PreferredTerm } from '../api/selector.ts';
import { DEADLINE_FIELD } from '../api/workload-marks.ts';
import type { NodeInfo } from '../devices/inventory.ts';
import type { Placement, PodRelease } from './steps.ts';

/**
 * The scheduler scales these so that the best node gets its full score. The gap is wide, or its own liking for empty
 * nodes would put a less full one before the chosen.
 */
const WEIGHTS = { chosen: 100, itsDomain: 40, partlyUsed: 20 };

const hostnameOf = ({ labels }: NodeInfo) => ownValue(labels, HOSTNAME_LABEL);

/** A requirement on a node's name takes one value, so a list of nodes goes by their label, which need not be their name. */
function byHostname(operator: string, nodes: readonly NodeInfo[]) {
  const values = [...new Set(nodes.flatMap((node) => hostnameOf(node) ?? []))];
  return values.length > 0 ? [{ key: HOSTNAME_LABEL, operator, values }] : [];
}

const byName = (operator: string, name: string) => [{ key: NAME_FIELD, operator, values: [name] }];

/** `mayAddTerms` is for a pod that was submitted with none: one that has terms can only gain requirements in them. */
function narrowed(
  terms: NodeSelectorTerm[] | undefined,
  { operator, nodes }: NonNullable<Placement['required']>,
  mayAddTerms: boolean,
): { terms?: NodeSelectorTerm[]; added?: PlacementNote['added'] } {
  const unlabelled = nodes.filter((node) => hostnameOf(node) === undefined);
  if (operator === 'NotIn' || unlabelled.length === 0) {
    const matchExpressions = byHostname(operator, nodes);
    const matchFields = unlabelled.flatMap(({ name }) => byName(operator, name));
    return {
      terms: requireInEveryTerm(terms, { matchExpressions, matchFields }),
      added: { matchExpressions: matchExpressions.length, matchFields: matchFields.length },
    };
  }
  if (!mayAddTerms) return { terms };
  return {
    terms: nodes.flatMap(({ name }) => requireInEveryTerm(terms, { matchFields: byName('In', name) })),
    added: { matchExpressions: 0, matchFields: 1 },
  };
}

function preferredFor({ node, others, domain }: Placement): PreferredTerm[] {
  const matchExpressions = byHostname('In', others);
  return [
    ...(node === undefined
      ? []
      : [{ weight: WEIGHTS.chosen, preference: { matchFields: byName('In', node) } }]),
    ...(domain?.preferred.length
      ? [{ weight: WEIGHTS.itsDomain, preference: { matchExpressions: domain.preferred } }]
      : []),
    ...(matchExpressions.length > 0
      ? [{ weight: WEIGHTS.partlyUsed, preference: { matchExpressions } }]
      : []),
  ];
}

/** Adds the node affinity that steers and places a pod to its own, and returns a note of that if it needs one. */
function narrowAndPrefer(patch: Patch, { pod, steering, placement }: PodRelease): PlacementNote | undefined {
  const own = pod.demand.unbound?.constraints.terms;
  const [ownOrSteered, inDomain] = [steering?.terms ?? own, placement?.domain?.required ?? []];
  const steered =
    inDomain.length > 0 ? requireInEveryTerm(ownOrSteered, { matchExpressions: inDomain }) : ownOrSteered;
  const { terms = steered, added } = placement?.required ? narrowed(steered, placement.required, !own) : {};
  if (terms !== own) patch.set(REQUIRED_TERMS, terms);
  if (!placement) return undefined;
  const [stored, preferred] = [valueAt(patch.object, PREFERRED_TERMS), preferredFor(placement)];
  if (preferred.length > 0)
    patch.set(PREFERRED_TERMS, (Array.isArray(stored) ? stored : []).concat(preferred));
  const { node, isJudged, modelLabel } = placement;
  const domainLabels = inDomain.length > 0 ? inDomain.map(({ key }) => key) : undefined;
  const { position } = placement.domain ?? {};
  const note: PlacementNote = {
    node,
    unjudged: !isJudged || undefined,
    modelLabel,
    domainLabels,
    position,
    added,
  };
  return (note.node ?? added ?? domainLabels) ? note : undefined;
}

/** Adds a pod's node affinity, and notes what was added. A backfilled pod also gets its terms, and any lower time limit. */
export function addAffinity(patch: Patch, release: PodRelease): void {
  const [note, { backfill, timeLimit, placement }] = [narrowAndPrefer(patch, release), release];
  const guestOf = placement?.guestOf;
  if (timeLimit !== undefined) patch.set(DEADLINE_FIELD, timeLimit);
  if (note ?? backfill ?? guestOf)
    patch.annotate(ANNOTATIONS.placement, JSON.stringify({ ...note, guestOf, ...backfill }));
}
