import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { getOrCreate, Index } from '../api/collections.ts';
import { expressionsOf, IMPLICIT_RESOURCE_PREFIX, type DeviceClass, type ResourceSlice } from '../api/dra.ts';
import { numaReportOf, type NumaReport } from '../api/numa-report.ts';
import type { StringMap } from '../api/object.ts';
import { withoutPausing, type Pausable } from '../api/pausable.ts';
import { isExtendedResource, type Node, type Taint } from '../api/pod.ts';
import { maxAmounts, parseAmount, parseAmounts, type Amounts } from '../api/quantity.ts';
import { countersIn, DeviceReader, type Device } from './device.ts';
import type { Profile } from './profile.ts';
import { Selections, type Selection } from './selections.ts';

export interface NodeInfo {
  name: string;
  labels?: StringMap;
  /** The extended resources that the node has any of, healthy or not. */
  resources: string[];
  allocatable: Amounts;
  /** The taints that keep pods off it. A cordon, and not being ready, count as the taints that Kubernetes gives for them. */
  taints: Taint[];
  /** Those that only make the scheduler prefer other nodes. */
  softTaints: Taint[];
}

/** The size of each HardwareCache: at most 2048 results, and fewer if tenants have made their keys long. */
const MAX_CACHED_TEXT = 2 ** 21;

const NOT_READY = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };
const CORDON = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };

/** The taints of a node that is out of service for a time. */
export const OUT_OF_SERVICE = [CORDON.key, NOT_READY.key, 'node.kubernetes.io/unreachable'];

/** Whether a node is not ready. Its pods may still run on one that is only cordoned. */
export const isDown = ({ taints }: NodeInfo): boolean => taints.includes(NOT_READY);

interface Slice {
  pool: string;
  generation: number;
  devices: Device[];
  counters: Amounts;
}

/** Holds the results of `Inventory.cached`, by the inventory's epoch and then by key. */
export type HardwareCache<T extends object> = WeakMap<object, LRUCache<string, T>>;

export const poolKey = (driver: string, pool: string) => `${driver}/${pool}`;

function nodeInfoOf(name: string, { metadata, spec, status }: Node): NodeInfo {
  const resources = Object.entries({ ...status?.allocatable, ...status?.capacity })
    .filter(([resource, count]) => isExtendedResource(resource) && parseAmount(count) > 0n)
    .map(([resource]) => resource);
  const isSoft = ({ effect }: Taint) => effect === 'PreferNoSchedule';
  const taints = [
    ...(spec?.taints ?? []).filter((one) => !isSoft(one)),
    ...(spec?.unschedulable ? [CORDON] : []),
    ...(status?.conditions?.some((one) => one.type === 'Ready' && one.status !== 'True') ? [NOT_READY] : []),
  ];
  const [allocatable, softTaints] = [
    parseAmounts(status?.allocatable ?? status?.capacity),
    spec?.taints?.filter(isSoft) ?? [],
  ];
  // The parser adds labels one by one, which leaves them in a hash table. A copy takes a fifth of the memory.
  const labels = metadata.labels && { ...metadata.labels };
  return { name, labels, resources, allocatable, taints, softTaints };
}

/** The nodes, devices and DeviceClasses of the cluster. `setNode` and `setClass` return whether a charge may have changed. */
export class Inventory {
  readonly nodes = new Map<string, NodeInfo>();
  /** The node agents' reports, by node name. */
  readonly reports = new Map<string, NumaReport>();
  /** Goes up with every change, except to `reports`. */
  revision = 0;
  readonly classes = new Map<string, DeviceClass['spec']>();
  readonly #slices = new Map<string, Slice>();
  readonly #slicesByPool = new Index<Slice>();
  /** Has the devices of each pool's highest generation. */
  readonly #selections = new Selections();
  readonly #reader = new DeviceReader();
  /** Replaced on every change, which drops whatever was cached under it. */
  #epoch = {};
  #showsNoAutoscaler = false;

  /**
   * With `defersSelectors`, the selectors of DRA claims are evaluated only by `evaluate`, which can pause. Tenants
   * write those, so a replica must not run them in the middle of other work.
   */
  constructor(private readonly options: { defersSelectors?: boolean } = {}) {}

  /** Whether Berth has looked for a node autoscaler, and found none. Only the leader looks, so no charge may depend on it. */
  get showsNoAutoscaler(): boolean {
    return this.#showsNoAutoscaler;
  }

  set showsNoAutoscaler(value: boolean) {
    if (value !== this.#showsNoAutoscaler) this.#changed();
    this.#showsNoAutoscaler = value;
  }

  setNode(name: string, node: Node | undefined): boolean {
    const report = node && numaReportOf(node.metadata);
    if (!report) this.reports.delete(name);
    else if (!isDeepStrictEqual(this.reports.get(name), report)) this.reports.set(name, report);
    if (!node) return this.nodes.delete(name) && this.#changed();
    const info = nodeInfoOf(name, node);
    if (isDeepStrictEqual(this.nodes.get(name), info)) return false;
    this.nodes.set(name, info);
    return this.#changed();
  }

  setClass(name: string, deviceClass: DeviceClass | undefined): boolean {
    if (isDeepStrictEqual(this.classes.get(name), deviceClass?.spec)) return false;
    if (deviceClass) this.classes.set(name, deviceClass.spec);
    else this.classes.delete(name);
    return this.#changed();
  }

  /** Returns the devices of each pool that this changes, both as they were and as they are. */
  setSlice(name: string, published: ResourceSlice | undefined): Device[] {
    const old = this.#slices.get(name);
    const slice = published && {
      pool: poolKey(published.spec.driver, published.spec.pool.name),
      generation: published.spec.pool.generation,
      devices: this.#reader.devicesOf(published),
      counters: countersIn(published.spec.sharedCounters),
    };
    if (isDeepStrictEqual(old, slice)) return [];
    if (!isDeepStrictEqual(old?.counters ?? new Map(), slice?.counters ?? new Map())) this.#changed();
    this.#slices.delete(name);
    if (old) this.#slicesByPool.delete(old.pool, old);
    if (slice) {
      this.#slices.set(name, slice);
      this.#slicesByPool.add(slice.pool, slice);
    }
    const pools = new Set([old?.pool, slice?.pool].filter((pool) => pool !== undefined));
    return [...pools].flatMap((pool) => this.#rebuild(pool));
  }

  /** Caches something that takes a walk over the nodes, until the hardware next changes. */
  cached<T extends object>(cache: HardwareCache<T>, key: string, compute: () => T): T {
    return getOrCreate(
      getOrCreate(
        cache,
        this.#epoch,
        () =>
          new LRUCache<string, T>({
            maxSize: MAX_CACHED_TEXT,
            sizeCalculation: (_, text) => 1024 + text.length,
          }),
      ),
      key,
      compute,
    );
  }

  isCached<T extends object>(cache: HardwareCache<T>, key: string): boolean {
    return cache.get(this.#epoch)?.has(key) ?? false;
  }

  #changed(): true {
    this.#epoch = {};
    this.revision++;
    return true;
  }

  get sliceNames(): Iterable<string> {
    return this.#slices.keys();
  }

  #currentSlices(pool: string): Slice[] {
    const slices = this.#slicesByPool.get(pool);
    const newest = Math.max(...slices.map((slice) => slice.generation));
    return slices.filter((slice) => slice.generation === newest);
  }

  /** What the partitions of a pool's devices may take together, by `SET/COUNTER`. */
  countersOf(pool: string): Amounts {
    return maxAmounts(this.#currentSlices(pool).map(({ counters }) => counters));
  }

  #rebuild(pool: string): Device[] {
    const devices = this.#currentSlices(pool).flatMap((slice) => slice.devices);
    const before = this.#selections.devicesOf(pool);
    if (isDeepStrictEqual(before, devices)) return [];
    this.#selections.setPool(pool, devices);
    this.#changed();
    return [...before, ...devices];
  }

  device({ driver, pool, device }: { driver: string; pool: string; device: string }): Device | undefined {
    return this.#selections.devicesOf(poolKey(driver, pool)).find(({ name }) => name === device);
  }

  /**
   * The published devices that may match selectors which an admin wrote. It returns the same array until the result
   * changes, so callers can cache by it.
   */
  matching(expressions: readonly string[]): readonly Device[] {
    return this.#selections.devicesIn(withoutPausing(this.#selections.evaluate(expressions)));
  }

  /** The published devices that a request may get: all of its class until its selectors are evaluated, and none while the class is unknown. */
  select(className: string, expressions: readonly string[] = []): readonly Device[] {
    const selection = this.selection(className, expressions) ?? this.selection(className, []);
    return selection ? this.#selections.devicesIn(selection) : [];
  }

  /** A summary of a request's devices, which is kept for as long as they stay the same. */
  summarize<T>(
    selection: Selection,
    cache: WeakMap<object, T>,
    summary: (devices: readonly Device[]) => T,
  ): T {
    const known = cache.get(selection.result) ?? summary(this.#selections.devicesIn(selection));
    if (this.#selections.isCurrent(selection)) cache.set(selection.result, known);
    return known;
  }

  /** Keeps the result of a request's selectors until the function that it returns is called. */
  retain(className: string, expressions: readonly string[]): (() => void) | undefined {
    const all = this.#withClass(className, expressions);
    return all && this.#selections.retain(all);
  }

  /** The last result of a request's selectors, or `undefined` if there is none yet, or the class is unknown. */
  selection(className: string, expressions: readonly string[]): Selection | undefined {
    const all = this.#withClass(className, expressions);
    if (!all) return undefined;
    return this.options.defersSelectors && expressions.length > 0
      ? this.#selections.cached(all)
      : withoutPausing(this.#selections.evaluate(all));
  }

  /** Whether `evaluate` has nothing to do for a request. */
  isEvaluated(className: string, expressions: readonly string[]): boolean {
    return !this.classes.has(className) || this.#selections.isCurrent(this.selection(className, expressions));
  }

  *evaluate(className: string, expressions: readonly string[]): Pausable<void> {
    const all = this.#withClass(className, expressions);
    if (all) yield* this.#selections.evaluate(all);
  }

  #withClass(className: string, expressions: readonly string[]): string[] | undefined {
    const deviceClass = this.classes.get(className);
    return deviceClass && [...expressionsOf(deviceClass), ...expressions];
  }

  /** The profile's DRA classes that pods may also ask for under this extended resource name. */
  classesBehind(profile: Profile, resource: string): string[] {
    return (profile.spec.deviceClasses ?? []).filter(
      (name) =>
        resource === IMPLICIT_RESOURCE_PREFIX + name ||
        this.classes.get(name)?.extendedResourceName === resource,
    );
  }

  /** Every DeviceClass that can serve an extended resource on a node that has no device plugin for it. */
  classesServing(resource: string): string[] {
    if (resource.startsWith(IMPLICIT_RESOURCE_PREFIX))
      return [resource.slice(IMPLICIT_RESOURCE_PREFIX.length)];
    return [...this.classes]
      .filter(([, spec]) => spec.extendedResourceName === resource)
      .map(([name]) => name);
  }

  nodesOffering(profile: Profile, resource: string): NodeInfo[] {
    const throughDra = new Set(
      this.classesBehind(profile, resource).flatMap((name) => this.select(name).map((device) => device.node)),
    );
    return [...this.nodes.values()].filter(
      (node) => node.resources.includes(resource) || throughDra.has(node.name),
    );
  }
}
