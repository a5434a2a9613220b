// What one pod needs of a node, and how far Berth decides where it goes.
import { type Amounts } from '../../api/quantity.ts';
import type { NodeSelectorTerm } from '../../api/selector.ts';
import { type DraClaimDevices } from '../../devices/dra-claim-cost.ts';
import { type AntiAffinityTerm, type HostPort } from '../../devices/footprint.ts';
import { type NodePool } from '../../devices/node-pool.ts';
import type { Profile } from '../../devices/profile.ts';
import type { NodeConstraints } from '../../quota/unbound-pod.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { Levels } from '../../api/topology.ts';
import type { Domain } from '../../devices/topology.ts';
import type { Bond, Place } from '../racks/bonds.ts';
import type { DomainShortage, NodeShortage, Reason } from '../reason.ts';
import { leastCountOf, type DraNeed } from './dra-search.ts';
import type { Access } from '../reservations/access.ts';

/** A term of anti-affinity. Equal terms of one namespace have the same `id`, in every plan. */
export interface Term extends AntiAffinityTerm {
  id: string;
  /** That of the pods which hold it. */
  namespace: string;
}

/** How one pod stands to the terms of the cluster. */
export interface AntiAffinity {
  holds: readonly Term[];
  selectedBy: readonly Term[];
  /** False if some term that concerns it is past a limit. */
  isJudged: boolean;
}

/** What a pod's node depends on besides its own spec. */
export interface Surroundings {
  /** The node affinity of each of its volumes and allocated DRA claims. */
  ties: NodeSelectorTerm[][];
  /** Its own DRA claims that have yet to be allocated. Absent for a pod that does not exist yet. */
  draClaims?: DraClaimDevices[];
  antiAffinity?: AntiAffinity;
  access?: Access;
  isJudged: boolean;
  /** False if it has too many constraints to check, or its namespace has. */
  isWithinLimits: boolean;
  /** A claim that it names, and that does not exist. */
  missing?: Extract<Reason, { code: 'AwaitsNamedClaim' }>;
  /** Equal for the pods of one template whose surroundings are the same. */
  signature: string;
}

/** What a pod takes of a node, apart from DRA devices. */
export interface Load {
  requests: Amounts;
  hostPorts?: readonly HostPort[];
  antiAffinity?: AntiAffinity;
}

/** A node may serve an extended resource through a device plugin, or else through DRA. */
interface ExtendedNeed {
  resource: string;
  count: number;
  throughDra: DraNeed[];
}

export interface NodeNeed {
  /** The profile that decides how it is placed, and what that makes of the nodes. */
  profile: Profile;
  nodePool: NodePool;
  /** Whether Berth leaves its node to the scheduler, and only keeps it off those that are kept. */
  isLeftAlone: boolean;
  /** False if it has too many constraints to check. `constraints` then allow any node. */
  isRead: boolean;
  /** Whether Berth has read all that the scheduler will go by. */
  isJudged: boolean;
  constraints: NodeConstraints;
  ties: readonly NodeSelectorTerm[][];
  /** Set while some NodeReservation restricts its nodes. */
  access?: Access;
  /** The one model that its pod set is to get. */
  model?: string;
  /** Set if Berth chooses its node, and a profile that it uses has a topology. */
  levels?: Levels;
  extended: ExtendedNeed[];
  /** For each DRA request, its alternatives. Any one will do. */
  dra: DraNeed[][];
  /** Its other requests, apart from those that no node advertises. */
  others: [resource: string, amount: bigint][];
  load: Load;
  /** Each is equal for pods that are alike: in their devices; in those and the nodes that they may use; in all that they take; in everything. */
  keys: Record<'devices' | 'eligibility' | 'size' | 'whole', string>;

  // The rest differs from pod to pod.
  /** Absent for a pod that does not exist yet. */
  pod?: PodEntry;
  /** For one that is on its way to a node, in milliseconds since the epoch. */
  releasedAt?: number;
  isPreemptible: boolean;
  /** The node that it has been assigned. Another is taken if that one has no room. */
  node?: string;
  /** Set if loans are all that is in its way on that node, so that no other is likely to free sooner. */
  awaitsLoans?: true;
  /** Set if it has room there only once the scheduler has preempted pods: those that Berth does not govern, or any. */
  preempts?: 'ungoverned' | 'any';
  /** For a pod of a group, under `levels`. */
  place?: Place;
  /** For a pod of a group that has yet to start. */
  bonds?: readonly Bond[];
  /** For a pod of a started group: the domains to try before any other. */
  near?: readonly Domain[];
  /** Set by `pin`, with the keys that it had before. */
  pinned?: { domain: Domain; keys: NodeNeed['keys'] };
}

/** Whether a pod stays gated until there is a node for it. */
export const waitsForNode = ({ nodePool, isLeftAlone }: NodeNeed): boolean =>
  nodePool !== 'Autoscaled' && !isLeftAlone;

/** Each request is taken as its first alternative. */
const countsOf = ({ extended, dra }: NodeNeed): [count: number, what: string][] => [
  ...extended.map(({ count, resource }): [number, string] => [count, resource]),
  ...dra.flatMap(([first]): [number, string][] => (first ? [[leastCountOf(first), first.className]] : [])),
];

export const deviceCountOf = ({ extended, dra }: NodeNeed): number =>
  extended.reduce((sum, { count }) => sum + count, 0) +
  dra.reduce((sum, [first]) => sum + (first ? leastCountOf(first) : 0), 0);

/** A pod that found no node. `lacks` is what else a node that had its devices was short of. */
export interface Unplaced {
  need: NodeNeed;
  lacks?: string;
  /** Set if it needs a domain. */
  topology?: DomainShortage;
}

export const nodeShortageOf = ({ need, lacks, topology }: Unplaced, pods: number): NodeShortage => ({
  devices: countsOf(need)
    .map((one) => one.join(' '))
    .join(' and '),
  pods,
  ...(need.model !== undefined && pods > 1 && { isOneModel: true }),
  ...(lacks !== undefined && { lacks }),
  ...(topology && { topology }),
  ...(need.nodePool === 'AssumedFixed' && { assumedBy: need.profile.name }),
});
