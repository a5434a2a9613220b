import type { Installation } from '../api/names.ts';
import { NODE_RESERVATIONS } from '../api/node-reservation.ts';
import { withoutPausing } from '../api/pausable.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { DISRUPTION_BUDGET, NAMESPACE } from '../api/resource.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { Inventory } from '../devices/inventory.ts';
import type { Clock } from '../kube/clock.ts';
import { namespaceOf, type Namespace } from '../quota/namespace.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { Logger } from '../telemetry/logger.ts';
import { BindingTracker } from './bindings.ts';
import { Changes } from './changes.ts';
import { DisruptionBudgetIndex } from './disruption-budgets.ts';
import { GrantIndex } from './grants.ts';
import { hardwareIndexers } from './hardware.ts';
import { HoursIndex } from './hours.ts';
import { indexerByName, type Indexer } from './indexer.ts';
import { KindCaches } from './kind-caches.ts';
import { NodeReservationIndex } from './node-reservations.ts';
import { Occupants } from './occupants.ts';
import { PodAddresses } from './pod-addresses.ts';
import { PolicyCache } from './policy-cache.ts';
import { Pools } from './pools.ts';
import { PricingContexts } from './pricing-contexts.ts';
import { QuotaClaimIndex } from './quota-claims.ts';
import { Quota } from './quota.ts';
import { Repricer } from './repricer.ts';
import type { Turns } from './turns.ts';
import { UnallocatedDraClaims } from './unallocated-dra-claims.ts';
import { UsageIndex } from './usage.ts';
import { VolumeIndex } from './volumes.ts';
import { WaitingUnderDeny } from './waiting-under-deny.ts';

/** Of Berth's own kinds, only a quota claim is ever charged. */
const isGovernable = (kind: string) => kind === QUOTA_CLAIMS.key || !kind.endsWith(`.${QUOTA_CLAIMS.group}`);

/**
 * One replica's cache of the cluster, like a set of informers. It does no I/O: watches, a simulation or files
 * fill it. This class only connects the parts, and a reader that needs one or two takes just those.
 */
export class View {
  // How objects come in, and what follows a change.
  readonly kinds: KindCaches;
  readonly repricer: Repricer;
  readonly changes: Changes;

  // What is kept of the objects.
  readonly policyCache = new PolicyCache();
  readonly grants = new GrantIndex();
  readonly disruptionBudgets = new DisruptionBudgetIndex();
  readonly nodeReservations = new NodeReservationIndex();
  readonly hours = new HoursIndex();
  readonly inventory: Inventory;
  readonly namespaces = new Map<string, Namespace>();
  readonly quotaClaims: QuotaClaimIndex;
  readonly usage: UsageIndex;
  readonly occupants = new Occupants();
  readonly addresses = new PodAddresses();
  readonly volumes: VolumeIndex;
  readonly unallocated: UnallocatedDraClaims;
  readonly bindings: BindingTracker;
  /** Feature gates of the cluster. Each is absent until it has been detected. */
  readonly features: { prioritizedLists?: boolean } = {};

  // What is worked out from that.
  readonly contexts: PricingContexts;
  readonly quota: Quota;
  readonly pools: Pools;
  readonly waitingUnderDeny: WaitingUnderDeny;

  constructor(
    readonly installation: Installation,
    readonly clock: Clock,
    log: Logger,
    /** A replica evaluates tenants' DRA selectors in turns. Without this, they are evaluated as soon as they are needed. */
    readonly turns?: Turns,
  ) {
    const { policyCache, grants, hours } = this;
    const inventory = (this.inventory = new Inventory({ defersSelectors: turns !== undefined }));
    const contexts = (this.contexts = new PricingContexts(this.namespaces, () => ({
      policies: policyCache.policies,
      inventory,
      installation,
    })));
    const unallocated = (this.unallocated = this.#createUnallocated(log));
    const usage = (this.usage = new UsageIndex(clock, contexts, unallocated, [
      this.occupants,
      this.addresses,
    ]));
    const changes = (this.changes = new Changes(clock));
    const kinds = (this.kinds = new KindCaches({
      clock,
      log,
      usageIndexer: (kind) => (isGovernable(kind) ? usage.indexer(kind) : undefined),
      revisions: (kind) => this.policies.creationPolicies.get(kind)?.map(({ revision }) => revision) ?? [],
      afterChange: () => {
        this.repricer.finishChange();
      },
    }));
    this.repricer = new Repricer({ kinds, policyCache, usage, unallocated, changes });
    this.volumes = new VolumeIndex(clock, log, changes);
    this.quotaClaims = new QuotaClaimIndex(installation);
    this.bindings = new BindingTracker(inventory, usage, clock);
    this.quota = new Quota({ clock, policyCache, grants, usage, hours });
    this.pools = new Pools({ kinds, contexts, policyCache, grants });
    this.waitingUnderDeny = new WaitingUnderDeny(usage, contexts, this.quotaClaims, clock);
    for (const [kind, indexer] of this.#createIndexers()) kinds.addIndexer(kind, indexer);
  }

  get policies(): PolicySet {
    return this.policyCache.policies;
  }

  #createUnallocated(log: Logger): UnallocatedDraClaims {
    const { contexts, turns } = this;
    return new UnallocatedDraClaims({
      context: (namespace) => contexts.of(namespace) ?? contexts.base(),
      run: (namespace, work) => {
        if (!turns) withoutPausing(work);
        else
          turns.run(namespace, work).catch((error: unknown) => {
            log.error({ err: error, namespace }, 'cannot reprice the DRA claims of a namespace');
          });
      },
      reprice: (entry) => {
        this.usage.reprice([entry]);
        if (turns) this.repricer.finishChange();
      },
    });
  }

  #createIndexers(): Map<string, Indexer> {
    const { inventory, namespaces, repricer } = this;
    const notePolicies = () => {
      repricer.notePolicies();
    };
    return new Map([
      ...this.policyCache.stores.map((store) => [store.kind.key, store.indexer(notePolicies)] as const),
      [GRANTS.key, this.grants.indexer],
      [NODE_RESERVATIONS.key, this.nodeReservations.indexer],
      [USAGE_RECORDS.key, this.hours.indexer],
      [DISRUPTION_BUDGET, this.disruptionBudgets.indexer],
      [QUOTA_CLAIMS.key, this.quotaClaims.indexer],
      [
        NAMESPACE,
        indexerByName(
          namespaceOf,
          () => namespaces.keys(),
          (name, namespace) => {
            if (namespace) namespaces.set(name, namespace);
            else namespaces.delete(name);
            repricer.noteNamespace(name);
          },
        ),
      ],
      ...hardwareIndexers(inventory, repricer),
    ]);
  }
}
