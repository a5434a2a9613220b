import { isDeepStrictEqual } from 'node:util';
import { Interner } from '../api/collections.ts';
import type { JsonObject } from '../api/object.ts';
import { hasFinished, pod } from '../api/pod.ts';
import { POD } from '../api/resource.ts';
import { footprintOf, type Occupant } from '../devices/footprint.ts';
import { podLifeOf, type JobPod, type PodLife } from '../history/pod-life.ts';
import { podDemand } from '../quota/pod-demand.ts';
import { podRequests } from '../quota/pod-requests.ts';
import { FREE, type PricingContext } from '../quota/price.ts';
import { isPod, type PodEntry, type UsageEntry } from '../quota/usage-entry.ts';
import { networkOf, type PodNetwork } from './pod-addresses.ts';

/**
 * All that the view keeps of a pod. A cluster can have 150,000, so it is one flat object, which every index shares.
 * It has a `node` and a `footprint` from when the pod is bound until it has finished.
 */
export type PodRecord = PodEntry &
  PodNetwork &
  Partial<Pick<Occupant, 'node' | 'footprint'>> & { life?: PodLife };

export interface PodIndex {
  /** Takes a pod's new record in place of its old one. A pod that comes or goes has only one of them. */
  replace(old: PodRecord | undefined, next: PodRecord | undefined): void;
}

const isPodRecord = (entry: UsageEntry | undefined): entry is PodRecord => isPod(entry) && 'since' in entry;

export const asPodRecord = (entry: UsageEntry | undefined): PodRecord | undefined =>
  isPodRecord(entry) ? entry : undefined;

export const isJobPod = (entry: UsageEntry | undefined): entry is JobPod =>
  asPodRecord(entry)?.life !== undefined;

/** Kubernetes supports 5,000 nodes, and a list of pods is in no order of node. */
const NODE_NAMES = 8192;

/** Makes the record of a pod from one parse, and shares what pods repeat. */
export class PodReader {
  readonly #nodes = new Interner<string>(NODE_NAMES);
  readonly #serviceAccounts = new Interner<string>();

  /** If the pod takes what it did in `old`, it keeps that very footprint. */
  read(
    object: JsonObject,
    { namespace, name, uid, version }: Pick<UsageEntry, 'namespace' | 'name' | 'uid' | 'version'>,
    context: PricingContext,
    old: PodRecord | undefined,
  ): PodRecord {
    const parsed = pod.parse(object);
    const { nodeName } = parsed.spec;
    const requests = hasFinished(parsed) ? undefined : podRequests(parsed);
    const footprint = nodeName && requests ? footprintOf(parsed, requests) : undefined;
    const { serviceAccount, address, secondAddress, since } = networkOf(parsed);
    const demand = podDemand(object, context, parsed, requests);
    // V8 stores the fields of a literal in the object itself. A spread would take more memory.
    return {
      kind: POD,
      namespace,
      name,
      uid,
      version,
      demand,
      life: podLifeOf(object, parsed, demand),
      price: FREE,
      readIn: context.namespace,
      node: nodeName && footprint ? this.#nodes.share(nodeName) : undefined,
      footprint: old && isDeepStrictEqual(old.footprint, footprint) ? old.footprint : footprint,
      serviceAccount: serviceAccount && this.#serviceAccounts.share(serviceAccount),
      address,
      secondAddress,
      since,
    };
  }
}
