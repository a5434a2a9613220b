import type { User } from '../../admission/review.ts';
import { metadataOf, type JsonObject } from '../../api/object.ts';
import { POD_GROUP, podGroup as podGroupSchema, sharesDraClaim } from '../../api/pod-group.ts';
import { withValue } from '../../api/patch.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { DRA_CLAIM, DRA_TEMPLATES, kindKey, objectKey, POD } from '../../api/resource.ts';
import { WORKLOADS, type WorkloadKind } from '../../api/workload-kinds.ts';
import { describeNoEstimate, describeReason, isHopeless } from '../../queue/reason.ts';
import { governs } from '../../quota/compiled-policy.ts';
import type { PricingContext } from '../../quota/price.ts';
import { isQueued } from '../../quota/usage-entry.ts';
import { workloadsMadeBy } from '../../quota/workload.ts';
import { isInForce, reservationsByNode, type ReservationReport } from '../../reports/reservations.ts';
import { type ApplyResult, type OfflineCluster, refOf } from '../cluster.ts';
import type { Input } from '../input/manifests.ts';
import {
  claimFrom,
  controlledBy,
  creatorOfPods,
  draClaimOwner,
  MadeNames,
  podGroupMadeBy,
  podsMadeBy,
} from './made-objects.ts';
import { PodDefaults } from './pod-defaults.ts';
import { grantOffline, OfflineQueue } from './queue.ts';
import { bookedFor, type Result, resultOf } from './result.ts';
import { GivenRuntimes } from './runtimes.ts';
import { storeEarnedGrants } from './set-up.ts';
import {
  type OtherInputs,
  scaledWorkloads,
  unjudgedInDraClaim,
  unjudgedInObject,
  unjudgedInPod,
} from './unjudged.ts';

/** One create, with the grant that followed it if it was a quota claim's. */
interface Created {
  source: string;
  first: ApplyResult;
  then?: ApplyResult;
}

/** Admits objects in order, and does what Kubernetes' controllers and Berth's would do next. No scheduler runs. */
export class CheckRun {
  readonly #queue: OfflineQueue;
  readonly #defaults: PodDefaults;
  readonly #names: MadeNames;
  readonly #others: OtherInputs;
  readonly #givenKeys: ReadonlySet<string>;
  readonly #created: Created[] = [];
  /** The objects that were made for each input, by its object key. */
  readonly #made = new Map<string, JsonObject[]>();
  #areGrantsCurrent = false;

  constructor(
    private readonly cluster: OfflineCluster,
    inputs: readonly Input[],
    private readonly creator?: User,
  ) {
    this.#queue = new OfflineQueue(cluster);
    this.#defaults = new PodDefaults(inputs);
    this.#names = new MadeNames(inputs);
    this.#others = { scaled: scaledWorkloads(inputs), runtimes: new GivenRuntimes(inputs) };
    this.#givenKeys = new Set(inputs.map(({ value }) => objectKey(refOf(value))));
  }

  async admit(input: Input): Promise<void> {
    const { cluster } = this;
    const { kind, value, where } = input;
    this.#storeEarnedGrants();
    const key = objectKey(refOf(value));
    await this.#removeMadeFor(key);

    const count = this.#created.length;
    const [source, workload] = [where(), WORKLOADS.get(kind)];
    if (kind === POD) await this.#createPod(value, source, this.creator);
    else {
      const created = await this.#create(value, source, this.creator);
      const { first } = created;
      const context = this.#contextOf(value);
      if (context && !first.refusal && kind !== DRA_CLAIM)
        first.warnings?.push(...unjudgedInObject(input, context, this.#others));
      if (kind === QUOTA_CLAIMS.key && !first.refusal)
        created.then = await grantOffline(cluster, first.object);
      if (kind === POD_GROUP) await this.#makeDraClaims(first, source);
      if (workload && !first.refusal) await this.#makePods(workload, first.object, source);
    }
    if (this.#created.length > count + 1)
      this.#made.set(
        key,
        this.#created.slice(count + 1).map(({ first }) => first.object),
      );
    await this.#queue.runIfDue();
  }

  async results(reservations: readonly ReservationReport[]): Promise<Result[]> {
    this.#storeEarnedGrants();
    await this.#queue.run();
    const { releases, waits } = this.#queue;
    const now = this.cluster.view.clock.now();
    const reservationsOf = reservationsByNode(reservations.filter(isInForce));
    return this.#created.map(({ source, first, then }) => {
      const { uid } = metadataOf(first.object);
      const result = resultOf(
        this.cluster.view.quota,
        source,
        first,
        first.refusal ? undefined : (then ?? releases.get(uid)),
      );
      const wait = first.refusal ? undefined : waits.get(uid);
      if (!wait) return { ...result, ...bookedFor(result, first.object, reservationsOf) };
      const { position, reason, start } = wait;
      const isSilent = isHopeless(reason) && result.warnings.length === 0;
      const warnings = isSilent ? ['it would never start, whatever else ends'] : result.warnings;
      const message = describeReason(reason) + describeNoEstimate(start);
      const estimate = start &&
        'at' in start && { expectedWaitMinutes: Math.max(0, Math.round((start.at - now) / 60_000)) };
      return { ...result, verdict: 'queued', message, position, ...estimate, warnings };
    });
  }

  /** A second object of one name takes the place of the first, and so do its pods. */
  async #removeMadeFor(key: string): Promise<void> {
    const made = this.#made.get(key);
    if (!made) return;
    // Each of them is reported, so each needs its verdict before it goes.
    if (made.some((object) => this.#queue.isUnplanned(object))) await this.#queue.run();
    for (const object of made) {
      this.cluster.remove(object);
      this.#names.free(object);
    }
    this.#made.delete(key);
    this.#queue.noteRemoval();
    await this.#queue.runIfDue();
  }

  #contextOf(object: JsonObject): PricingContext | undefined {
    return this.cluster.view.contexts.of(metadataOf(object).namespace);
  }

  #storeEarnedGrants(): void {
    if (!this.#areGrantsCurrent) storeEarnedGrants(this.cluster);
    this.#areGrantsCurrent = true;
  }

  async #create(object: JsonObject, source: string, userInfo?: User): Promise<Created> {
    const created = { source, first: await this.cluster.apply(object, userInfo && { userInfo }) };
    this.#created.push(created);
    const { kind } = refOf(object);
    if (this.cluster.view.policies.grantPolicies.has(kind)) this.#areGrantsCurrent = false;
    const context = kind === DRA_CLAIM ? this.#contextOf(object) : undefined;
    if (context) created.first.warnings?.push(...unjudgedInDraClaim(object, context));
    return created;
  }

  async #makeWorkloads(kind: WorkloadKind, workload: JsonObject, source: string): Promise<void> {
    const stored: [WorkloadKind, JsonObject][] = [];
    for (const made of workloadsMadeBy(kind, workload, this.#others.runtimes.of(kind, workload))) {
      const owned = withValue(made.object, ['metadata', 'ownerReferences'], controlledBy(workload));
      const { first } = await this.#create(this.#names.unique(owned), source, this.creator);
      if (!first.refusal) stored.push([made.kind, first.object]);
    }
    for (const [madeKind, object] of stored) await this.#makePods(madeKind, object, source);
  }

  async #makePods(kind: WorkloadKind, workload: JsonObject, source: string): Promise<void> {
    if (kind.makes) return this.#makeWorkloads(kind, workload, source);
    const creator = creatorOfPods(kind) ?? this.creator;
    const made = podGroupMadeBy(kind, workload);
    const podGroup = made && (await this.#create(this.#names.unique(made), source, creator)).first;
    if (podGroup) await this.#makeDraClaims(podGroup, source);
    for (const pod of podsMadeBy(kind, workload, podGroup?.object))
      await this.#createPod(this.#names.unique(pod), source, creator);
  }

  async #createPod(given: JsonObject, source: string, creator: User | undefined): Promise<void> {
    const { view } = this.cluster;
    const { first } = await this.#create(this.#defaults.applyTo(given), source, creator);
    const ref = refOf(given);
    const context = this.#contextOf(given);
    if (context)
      first.warnings?.push(
        ...unjudgedInPod(first.object, {
          context,
          defaults: this.#defaults,
          hasDraClaim: (name) => this.#givenKeys.has(objectKey({ ...ref, kind: DRA_CLAIM, name })),
          policyReadingUser: creator
            ? undefined
            : view.policyCache.activeWorkloadPolicies.find(
                (one) => one.readsRequest && governs(one, context.namespace),
              )?.name,
        }),
      );
    if (isQueued(view.usage.get(ref))) this.#queue.noteArrival();
    await this.#makeDraClaims(first, source);
  }

  /** A pod shares its PodGroup's DRA claim only if their entries name the same template. */
  #isShared(namespace: string, podGroup: string | undefined, entry: string, template: string): boolean {
    if (podGroup === undefined || !this.cluster.view.usage.podGroupClaim(namespace, podGroup, entry))
      return false;
    const group = this.cluster.get({ kind: POD_GROUP, namespace, name: podGroup });
    return !group || sharesDraClaim(podGroupSchema.parse(group).spec, entry, template);
  }

  async #makeDraClaims(owner: ApplyResult, source: string): Promise<void> {
    if (owner.refusal) return;
    const { metadata, spec } = draClaimOwner.parse(owner.object);
    const { namespace } = metadata;
    for (const { name: entry, resourceClaimTemplateName: name } of spec.resourceClaims ?? []) {
      if (name === undefined || this.#isShared(namespace, spec.schedulingGroup?.podGroupName, entry, name))
        continue;
      const template = this.cluster.get({ kind: kindKey(DRA_TEMPLATES), namespace, name });
      if (template) await this.#create(this.#names.unique(claimFrom(template, owner.object, entry)), source);
      else
        owner.warnings?.push(
          `the ResourceClaimTemplate ${name} is not among the inputs, so it was not charged`,
        );
    }
  }
}
