// What a pod's node depends on besides its own spec: its volumes, its DRA claims, and other pods' anti-affinity.
import { NAME_FIELD } from '../../api/placement.ts';
import { DRA_CLAIM } from '../../api/resource.ts';
import type { NodeSelectorTerm } from '../../api/selector.ts';
import { digest } from '../../api/text.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { UnboundPod } from '../../quota/unbound-pod.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { AntiAffinityTerms } from './anti-affinity.ts';
import type { ConstraintLimit } from './constraint-limit.ts';
import type { Surroundings } from './need.ts';
import type { Access } from '../reservations/access.ts';
import type { Applicant } from '../reservations/rights.ts';

/** Most pods have no claims, and no anti-affinity concerns them. */
const PLAIN: Surroundings = { ties: [], draClaims: [], isJudged: true, isWithinLimits: true, signature: '' };

const onNode = (name: string): NodeSelectorTerm[] => [
  { matchFields: [{ key: NAME_FIELD, operator: 'In', values: [name] }] },
];

function addVolumes(to: Surroundings, namespace: string, names: readonly string[], { nodes }: QueueSnapshot) {
  for (const name of names) {
    const claim = nodes?.volumeClaim?.({ namespace, name });
    if (claim?.state === 'missing')
      to.missing ??= { code: 'AwaitsNamedClaim', kind: 'PersistentVolumeClaim', name };
    if (claim?.state !== 'bound') to.isJudged = false;
    else if (claim.terms) to.ties.push(claim.terms);
  }
}

function addDraClaims(
  to: Surroundings,
  pod: PodEntry,
  { draClaims }: UnboundPod,
  { pods, nodes }: QueueSnapshot,
) {
  const made = draClaims.length > 0 ? pods.draClaimsOf(pod) : [];
  to.draClaims = [];
  for (const { name: entry, resourceClaimName: name } of draClaims) {
    const claim =
      name === undefined
        ? made.find(({ demand }) => demand.ownerPod?.entry === entry)
        : pods.get({ kind: DRA_CLAIM, namespace: pod.namespace, name });
    const devices = claim?.demand.draClaim;
    if (!claim && name !== undefined)
      to.missing ??= { code: 'AwaitsNamedClaim', kind: 'ResourceClaim', name };
    // Whichever pod is scheduled first decides where a claim that several may name is allocated.
    if (!devices || (name !== undefined && !devices.results)) to.isJudged = false;
    else if (!devices.results) to.draClaims.push(devices);
    for (const node of new Set(devices?.results?.map((result) => nodes?.inventory.device(result)?.node))) {
      if (node === undefined) to.isJudged = false;
      else to.ties.push(onNode(node));
    }
  }
}

export interface Subject extends Applicant {
  unbound: UnboundPod;
  /** Absent for a pod that a workload has yet to make, whose claims need not exist yet. */
  pod?: PodEntry;
}

/** It gives `undefined` where nothing is known of the nodes. */
export type SurroundingsOf = (subject: Subject) => Surroundings | undefined;

export const withAccess = (found: Surroundings, access: Access | undefined): Surroundings =>
  access ? { ...found, access, signature: found.signature + access.signature } : found;

export function surroundingsOf(
  { namespace, unbound, pod }: Subject,
  terms: AntiAffinityTerms,
  limit: ConstraintLimit,
  snapshot: QueueSnapshot,
): Surroundings {
  const antiAffinity = terms.of(namespace, unbound.footprint);
  const isPlain = pod && !antiAffinity && unbound.volumeClaims.length + unbound.draClaims.length === 0;
  if (isPlain && limit.allows(namespace, unbound.constraints, PLAIN.ties)) return PLAIN;
  const found: Surroundings = {
    ties: [],
    antiAffinity,
    isJudged: antiAffinity?.isJudged ?? true,
    isWithinLimits: true,
    signature: '',
  };
  addVolumes(found, namespace, unbound.volumeClaims, snapshot);
  if (pod) addDraClaims(found, pod, unbound, snapshot);
  else found.missing = undefined;
  const { ties, draClaims = [], isJudged } = found;
  found.isWithinLimits = limit.allows(namespace, unbound.constraints, ties, antiAffinity);
  const ids = [antiAffinity?.holds, antiAffinity?.selectedBy].map((all) =>
    all?.map(({ id }) => id).join(' '),
  );
  const claims = ties.length + draClaims.length > 0 ? digest([ties, draClaims], 16) : '';
  found.signature = [isJudged, found.isWithinLimits, claims, ...ids].join();
  return found;
}
