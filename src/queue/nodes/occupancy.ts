import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { ONE_UNIT, type Amounts } from '../../api/quantity.ts';
import { POD, type NamespacedName } from '../../api/resource.ts';
import { DraRoom, type DraAllocation } from '../../devices/dra-room.ts';
import type { Occupant } from '../../devices/footprint.ts';
import type { Inventory } from '../../devices/inventory.ts';
import { consumptionIn } from '../../devices/share.ts';
import { topologyOf, type Topology } from '../../devices/topology.ts';
import type { Levels } from '../../api/topology.ts';
import type { NodeNeed } from './need.ts';
import { isEnforced } from '../../quota/fitting.ts';
import { nodeOf } from '../../quota/pod-demand.ts';
import { isPod, type DraClaimEntry, type PodEntry, type UsageEntry } from '../../quota/usage-entry.ts';
import { withDraClaims, type NodeReader, type PodReader } from '../snapshot.ts';
import { endOf } from '../time/ends.ts';
import type { UndoLog } from '../undo-log.ts';
import type { AntiAffinityTerms } from './anti-affinity.ts';
import { Candidates } from './candidates.ts';
import { choicesFor, searchDevices } from './dra-search.ts';
import { draNeedsOf } from './need-of.ts';
import { FreeRoom, type Allocation } from './free-room.ts';
import type { Population } from './neighbours.ts';

/** A pod that holds devices on a node. `endsAt` is in milliseconds since the epoch, and infinite without a time limit. */
export interface Holder {
  devices: number;
  isPreemptible: boolean;
  isEnding: boolean;
  endsAt: number;
  pod?: PodEntry;
}

const NO_REQUESTS: Amounts = new Map();

/** Which pods stay on a node. The answer for each node lasts until its pods change. */
interface Staying {
  stays: (occupant: Occupant) => boolean;
  known: WeakMap<readonly Occupant[], readonly Occupant[]>;
}

const PERMANENT: Staying = { stays: ({ footprint }) => footprint.isPermanent === true, known: new WeakMap() };
const WITHOUT_DEVICES: Staying = {
  stays: ({ footprint }) => footprint.isPermanent ?? !footprint.hasDevices,
  known: new WeakMap(),
};

/** What runs on the nodes. It stays the same to every part of a plan while the view moves on. */
export class Occupancy {
  readonly inventory: Inventory;
  readonly candidates: Candidates;
  readonly #occupants = new Map<string, readonly Occupant[]>();
  readonly #holders = new Map<string, Holder[]>();
  readonly #topologies = new Map<Levels, Topology>();
  #withAntiAffinity?: Occupant[];
  #allocated: DraAllocation[] = [];

  constructor(
    private readonly nodes: NodeReader,
    private readonly pods: PodReader,
    readonly antiAffinity: AntiAffinityTerms,
    private readonly time: number,
  ) {
    this.inventory = nodes.inventory;
    this.candidates = new Candidates(nodes.inventory);
  }

  readonly on = (node: string): readonly Occupant[] =>
    getOrCreate(this.#occupants, node, () => this.nodes.occupantsOf(node));

  topologyOf({ levels }: NodeNeed): Topology | undefined {
    return levels && getOrCreate(this.#topologies, levels, () => topologyOf(levels, this.inventory));
  }

  /**
   * Reads every node again, at once. What its caller reads before the first pause is of the same moment. The pods
   * that are `stillThere` have just ended, and count as if they had not.
   */
  *freeze(stillThere: readonly PodEntry[]): Pausable<void> {
    for (const name of this.inventory.nodes.keys()) this.#occupants.set(name, this.nodes.occupantsOf(name));
    for (const pod of stillThere) {
      const [{ namespace, name }, node, footprint] = [pod, nodeOf(pod.demand), this.nodes.footprintOf(pod)];
      if (node && footprint)
        this.#occupants.set(node, [...this.on(node), { namespace, name, node, footprint }]);
    }
    this.#withAntiAffinity = [...this.nodes.withAntiAffinity];
    const lagging = [...this.nodes.unallocatedDraClaims].flatMap((claim) => this.#ofBoundPod(claim));
    this.#allocated = [];
    for (const [i, claim] of [...this.nodes.allocatedDraClaims].entries()) {
      this.#allocated.push(...this.#usesOf(claim));
      if (i % 64 === 0) yield;
    }
    if (lagging.length === 0) return;
    const room = new DraRoom(this.inventory);
    for (const use of this.#allocated) room.change(use, 1);
    for (const { node, devices } of lagging) {
      const choices = choicesFor(draNeedsOf(devices, 0), (need) => this.candidates.on(node, need), room);
      const found = choices && searchDevices(choices, room);
      for (const use of Array.isArray(found) ? found : []) {
        room.change(use, 1);
        this.#allocated.push(use);
      }
      yield;
    }
  }

  /** A bound pod's DRA claims are allocated. If one does not seem so, the watch of those lags, and its devices are guessed. */
  #ofBoundPod({ namespace, demand: { ownerPod, draClaim } }: DraClaimEntry) {
    const pod = ownerPod && this.#entryOf({ namespace, name: ownerPod.name });
    const name = pod && pod.uid === ownerPod.uid ? nodeOf(pod.demand) : undefined;
    const node = name === undefined ? undefined : this.inventory.nodes.get(name);
    return node && draClaim ? [{ node, devices: draClaim }] : [];
  }

  /** The nodes as they were when they were frozen. */
  asItIs(undoLog: UndoLog): FreeRoom {
    return new FreeRoom(
      this.#population(this.on, () => true),
      this.#allocated,
      undoLog,
    );
  }

  /** The nodes once every pod has ended that holds devices. */
  drained(undoLog: UndoLog): FreeRoom {
    return this.#leftWith(WITHOUT_DEVICES, undoLog);
  }

  /** The nodes once every pod has ended that ever will, apart from those that are `staying`. */
  emptied(undoLog: UndoLog, staying: readonly PodEntry[] = []): FreeRoom {
    const room = this.#leftWith(PERMANENT, undoLog);
    for (const allocation of staying.flatMap((pod) => this.heldBy(pod))) room.change(allocation, 1);
    return room;
  }

  #leftWith({ stays, known }: Staying, undoLog: UndoLog): FreeRoom {
    const on = (node: string) => {
      const all = this.on(node);
      return getOrCreate(known, all, () => all.filter(stays));
    };
    return new FreeRoom(this.#population(on, stays), [], undoLog);
  }

  /** What a running pod and its DRA claims have. */
  heldBy(pod: PodEntry): Allocation[] {
    return withDraClaims(pod, this.pods).flatMap((entry) => this.allocationsOf(entry));
  }

  /** What a running pod, or an allocated DRA claim, has. */
  allocationsOf(entry: UsageEntry): Allocation[] {
    const node = isPod(entry) ? nodeOf(entry.demand) : undefined;
    const occupant =
      node === undefined
        ? undefined
        : this.on(node).find((one) => one.name === entry.name && one.namespace === entry.namespace);
    const claims = isPod(entry) ? this.nodes.servingClaimsOf(entry) : [entry];
    return [
      ...(occupant ? [this.allocationOf(occupant)] : []),
      ...claims
        .flatMap((claim) => this.#usesOf(claim))
        .map((use) => ({ node: use.device.node ?? '', load: { requests: NO_REQUESTS }, devices: [use] })),
    ];
  }

  /** What a pod has, apart from DRA devices. */
  allocationOf({ node, namespace, footprint }: Occupant): Allocation {
    const { requests, hostPorts } = footprint;
    return {
      node,
      load: { requests, hostPorts, antiAffinity: this.antiAffinity.of(namespace, footprint) },
      devices: [],
    };
  }

  /** Whether a limit that Berth enforces counts a pod, or one of its DRA claims. */
  isGoverned(occupant: Occupant): boolean {
    const pod = this.#entryOf(occupant);
    return (
      pod !== undefined && withDraClaims(pod, this.pods).some(({ price }) => price.lineItems.some(isEnforced))
    );
  }

  hasHolders(node: string): boolean {
    return this.nodes.hasDevicePods(node);
  }

  holdersOn(node: string): readonly Holder[] {
    return getOrCreate(this.#holders, node, () =>
      this.nodes.devicePodsOn(node).map((pod) => {
        const { pod: extended, draNode, preemptible = false, afterDeletion } = pod.demand;
        let devices = 0;
        for (const amount of extended?.requests.values() ?? []) devices += Number(amount / ONE_UNIT);
        if (draNode !== undefined)
          for (const { demand } of this.pods.draClaimsOf(pod))
            devices += demand.draClaim?.results?.length ?? 0;
        return {
          devices,
          isPreemptible: preemptible,
          isEnding: afterDeletion !== undefined,
          endsAt: endOf(pod.demand, this.time),
          pod,
        };
      }),
    );
  }

  #population(on: Population['on'], stays: (occupant: Occupant) => boolean): Population {
    const { inventory, candidates, antiAffinity } = this;
    return {
      inventory,
      candidates,
      antiAffinity,
      on,
      withAntiAffinity: () => (this.#withAntiAffinity ??= [...this.nodes.withAntiAffinity]).filter(stays),
    };
  }

  #entryOf({ namespace, name }: NamespacedName): PodEntry | undefined {
    const entry = this.pods.get({ kind: POD, namespace, name });
    return isPod(entry) ? entry : undefined;
  }

  #usesOf({ demand }: UsageEntry): DraAllocation[] {
    return (demand.draClaim?.results ?? []).flatMap((result) => {
      const device = result.adminAccess ? undefined : this.inventory.device(result);
      return device ? [{ device, consumed: consumptionIn(result, device) }] : [];
    });
  }
}
