import type { ResourceVersion } from '../api/resource-version.ts';
import { DRA_CLAIM, POD, type ObjectRef } from '../api/resource.ts';
import type { Demand } from './demand.ts';
import type { DraClaimDemand } from './dra-claim-demand.ts';
import type { Namespace } from './namespace.ts';
import type { PodDemand, Queued } from './pod-demand.ts';
import type { Price } from './price.ts';

/** What the view keeps of one object. */
export interface UsageEntry extends ObjectRef {
  uid: string;
  version: ResourceVersion;
  demand: Demand;
  price: Price;
  /** Its namespace as it was when the object was read, since that decides which creation policies were run on it. */
  readIn?: Namespace;
}

export interface PodEntry extends UsageEntry {
  kind: typeof POD;
  demand: PodDemand;
}

/** A pod that has Berth's gate. */
export interface QueuedPod extends PodEntry {
  demand: PodDemand & { queued: Queued };
}

export interface DraClaimEntry extends UsageEntry {
  kind: typeof DRA_CLAIM;
  demand: DraClaimDemand;
}

export const isPod = (entry: UsageEntry | undefined): entry is PodEntry => entry?.kind === POD;

export const isQueued = (entry: UsageEntry | undefined): entry is QueuedPod =>
  isPod(entry) && entry.demand.queued !== undefined;

export const isDraClaim = (entry: UsageEntry | undefined): entry is DraClaimEntry =>
  entry?.kind === DRA_CLAIM;
