import type { JsonObject } from '../api/object.ts';
import type { Device } from '../devices/device.ts';
import { poolKey } from '../devices/inventory.ts';
import type { Changes } from './changes.ts';
import type { KindCaches } from './kind-caches.ts';
import type { PolicyCache } from './policy-cache.ts';
import type { UnallocatedDraClaims } from './unallocated-dra-claims.ts';
import type { UsageIndex } from './usage.ts';

export interface RepricerDeps {
  kinds: KindCaches;
  policyCache: PolicyCache;
  usage: UsageIndex;
  unallocated: UnallocatedDraClaims;
  changes: Changes;
}

/** What has changed since charges were last brought up to date. */
const nothingStale = () => ({
  policies: false,
  devicePools: new Set<string>(),
  namespaces: new Set<string>(),
  nodes: new Set<string>(),
});

/** Keeps charges in step with what they depend on, so that no reader sees new inputs with old charges. */
export class Repricer {
  #stale = nothingStale();

  constructor(private readonly deps: RepricerDeps) {}

  notePolicies(): void {
    this.#stale.policies = true;
  }

  noteNamespace(name: string): void {
    this.#stale.namespaces.add(name);
  }

  noteNode(name: string): void {
    this.#stale.nodes.add(name);
  }

  noteDevices(changed: readonly Device[]): void {
    for (const { driver, pool, node } of changed) {
      this.#stale.devicePools.add(poolKey(driver, pool));
      // A bound pod whose extended resource DRA serves is priced by the devices of its node.
      if (node !== undefined) this.noteNode(node);
    }
  }

  /** Runs the creation policies on an object that was listed again, because its namespace has come under one. */
  recount(kind: string, object: JsonObject): void {
    this.deps.usage.recount(kind, object);
    this.finishChange();
  }

  /** Applies the changes that come from time alone. Call it a few times a second while the usage index has deadlines. */
  tick(): void {
    if (this.deps.usage.tick()) this.finishChange();
  }

  /** Reprices the objects that depend on whatever was noted, and only then announces the change. */
  finishChange(): void {
    const { policies, devicePools, namespaces, nodes } = this.#stale;
    if (policies || devicePools.size + namespaces.size + nodes.size > 0) this.#repriceStale();
    this.deps.changes.announce();
  }

  #repriceStale(): void {
    const { kinds, policyCache, usage, unallocated } = this.deps;
    const { policies, devicePools, namespaces, nodes } = this.#stale;
    this.#stale = nothingStale();
    if (policies) {
      policyCache.rebuild();
      for (const [, cache] of kinds) cache.forgetOldPolicies();
    }
    for (const name of new Set([...namespaces, ...(policies ? usage.uncounted.keys() : [])]))
      usage.findUncounted(name);
    const affected = () =>
      new Set([
        ...[...namespaces].flatMap((name) => usage.withDemand(name)),
        ...[...nodes].flatMap((name) => usage.onNode(name)),
        ...[...devicePools].flatMap((pool) => usage.allocatedFrom(pool)),
      ]);
    usage.reprice(policies ? usage.withDemand() : affected());
    if (devicePools.size > 0) unallocated.noteDeviceChange();
  }
}
