import { controllerOf, messageOf, metadataOf, type JsonObject } from '../../api/object.ts';
import { isGated, type Pod } from '../../api/pod.ts';
import { PODS, typeMetaOf } from '../../api/resource.ts';
import { DNS_SUBDOMAIN } from '../../api/selector.ts';
import type { WorkloadRef } from '../../api/terms.ts';
import type { SuspendableKind } from '../../api/workload-marks.ts';
import { hasCode, ignoreCodes } from '../../kube/api-error.ts';
import { groupRefOf } from '../../queue/groups.ts';
import {
  isLive,
  isSuspended,
  managingOwnerOf,
  MAX_OWNERS,
  suspendableKindOf,
  whyNotBySuspension,
  whyNotSuspendable,
  type Workload,
} from '../../queue/marks/suspendable.ts';
import { suspendingPatch } from '../../queue/marks/suspension.ts';
import { withDraClaims } from '../../queue/snapshot.ts';
import type { Evict } from '../../queue/steps.ts';
import { evictableOf } from '../../quota/evictable.ts';
import { extendedRequestsOf } from '../../quota/pod-demand.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { LeaderContext } from '../controller.ts';
import {
  cannotEvict,
  requireCurrentView,
  isForUnstartedPod,
  victimsOf,
  type Suspension,
} from './evicting.ts';
import { overridesBudgetsOf } from './pod-removal.ts';
import { listOwnPods, patchWorkload } from './workload-requests.ts';

/**
 * How long a workload's controller has to delete its pods, in milliseconds, before Berth evicts them. The Job
 * controller makes two requests for each, and by default 20 a second.
 */
const PATIENCE = { least: 25_000, perPod: 200 };
/** A workload's controller writes its status often, and each such write makes Berth's conflict. */
const MAX_CONFLICTS = 3;

/** The controller that resumes workloads. Nothing is suspended unless it will. */
export interface Resumer {
  /** Whether Berth may patch workloads. Absent until it has been asked. */
  isGranted?: boolean;
  follow?(kind: SuspendableKind): void;
}

/** Finds out whether an eviction can be carried out by suspending a workload, and suspends it. */
export class Suspender {
  /** By the uid of a victim: until when to wait for its workload's controller, and whether Berth has seen that suspended. */
  readonly #tried = new Map<string, { pod: PodEntry; until: number; wasSuspended: boolean }>();

  constructor(
    private readonly leader: LeaderContext,
    private readonly resumer: Resumer,
  ) {}

  wasSuspended({ uid }: PodEntry): boolean {
    return this.#tried.get(uid)?.wasSuspended === true;
  }

  /** Returns `undefined` if the pods must go one by one. It writes nothing. */
  async find(step: Evict): Promise<Suspension | undefined> {
    const { view, client, log } = this.leader;
    const victims = victimsOf(step).filter(({ demand }) => demand.withTerms?.phase !== 'terminating');
    for (const [uid, { pod }] of this.#tried) if (view.usage.pod(pod)?.uid !== uid) this.#tried.delete(uid);
    const hasRunOut = ({ uid }: PodEntry) =>
      (this.#tried.get(uid)?.until ?? Infinity) <= view.clock.monotonic();
    // No controller counts a pod that has never run, and the others must stay.
    if (isForUnstartedPod(step)) return undefined;
    if (this.resumer.isGranted === false || victims.some(hasRunOut)) return undefined;
    // This is asked before the read, since another step for the same group may suspend it meanwhile.
    const wasSuspended = victims.some((pod) => this.wasSuspended(pod));
    const [workload, ...within] = victims[0] ? await this.#workloadsOf(victims[0], victims) : [];
    if (!workload) return undefined;
    if (!this.resumer.isGranted) throw cannotEvict(409, 'it is not yet known whether Berth may suspend');

    const { kind, object } = workload;
    const isUnderWay = isSuspended(kind, object);
    // Someone has resumed it, and a second suspension would let them keep the pods for ever.
    if (!isUnderWay && wasSuspended) return undefined;
    const pods = await listOwnPods(client, kind, object);
    const uids = new Set(await this.#stillThere(victims, pods));
    const obstacle = whyNotBySuspension(kind, object, pods, {
      uids,
      areGroup: victims.every(groupRefOf),
      within,
      holdsDevices: this.#holdsDevices,
    });
    if (obstacle !== undefined) {
      log.debug(
        { namespace: step.namespace, key: step.key, cause: obstacle },
        'evicting without a suspension',
      );
      return undefined;
    }
    const going = isUnderWay ? [] : pods.filter((pod) => isLive(pod) && !isGated(pod));
    const entryOf = ({ metadata }: Pod) => {
      const entry = view.usage.pod(metadata);
      return entry?.uid === metadata.uid ? entry : undefined;
    };
    return {
      disruptions: going.map((pod) => ({
        uid: pod.metadata.uid,
        evictable: evictableOf(pod),
        bySuspension: true,
        overridesBudgets: overridesBudgetsOf(step, entryOf(pod)),
      })),
      companions: going.flatMap(({ metadata }) =>
        uids.has(metadata.uid) ? [] : (view.usage.pod(metadata) ?? []),
      ),
      carryOut: () => this.#carryOut(workload, victims, step),
    };
  }

  /** The uids of the victims that exist. One that is not among the workload's pods has either gone, or is another's. */
  async #stillThere(victims: readonly PodEntry[], pods: readonly Pod[]): Promise<string[]> {
    const listed = new Set(pods.map(({ metadata }) => metadata.uid));
    const found = victims.filter(({ uid }) => listed.has(uid)).map(({ uid }) => uid);
    for (const victim of victims.filter(({ uid }) => !listed.has(uid))) {
      const live = await this.leader.client.get(PODS, victim);
      if (live && metadataOf(live).uid === victim.uid) return [...found, victim.uid];
    }
    return found;
  }

  /** A launcher may ask for a device that no profile counts. If the view has yet to see a pod released, that is not known. */
  readonly #holdsDevices = (pod: Pod): boolean => {
    if (isGated(pod) || (!extendedRequestsOf(pod) && !pod.spec.resourceClaims?.length)) return false;
    const { usage } = this.leader.view;
    const entry = usage.pod(pod.metadata);
    return (
      entry?.uid !== pod.metadata.uid ||
      entry.demand.deferred === true ||
      withDraClaims(entry, usage).some(({ price }) => price.lineItems.length > 0)
    );
  };

  /** The workloads that a pod is part of, outermost first. There are none unless each is of a kind that can be suspended. */
  async #workloadsOf(pod: PodEntry, victims: readonly PodEntry[]): Promise<Workload[]> {
    const { view, client } = this.leader;
    const { namespace, demand } = pod;
    const controller = demand.ungroupedOf ?? demand.withTerms?.controllerUid;
    if (controller === undefined) return [];
    // Most pods of a sweep are not its last, and the view can tell without a read.
    const running = view.usage.ungroupedPods.get(controller).filter((one) => !one.demand.deferred);
    if (running.length > victims.length) return [];
    let owner: WorkloadRef | undefined =
      groupRefOf(pod)?.workload ?? controllerOf(metadataOf((await client.get(PODS, pod)) ?? {}));
    const found: Workload[] = [];
    while (owner && found.length < MAX_OWNERS) {
      const kind = DNS_SUBDOMAIN.test(owner.name) ? suspendableKindOf(owner) : undefined;
      const object: JsonObject | undefined =
        kind && (await ignoreCodes(client.get(kind, { namespace, name: owner.name }), 403));
      if (!kind || !object || metadataOf(object).uid !== owner.uid) return [];
      owner = managingOwnerOf(metadataOf(object));
      found.unshift({ kind, object });
    }
    return owner ? [] : found;
  }

  async #carryOut(
    workload: Workload,
    victims: readonly PodEntry[],
    step: Evict,
  ): ReturnType<Suspension['carryOut']> {
    const now = this.leader.view.clock.monotonic();
    const note = (wasSuspended: boolean) => {
      for (const pod of victims) {
        const { until = now + PATIENCE.least + PATIENCE.perPod * victims.length } =
          this.#tried.get(pod.uid) ?? {};
        this.#tried.set(pod.uid, { pod, until, wasSuspended: wasSuspended || this.wasSuspended(pod) });
      }
    };
    // The time runs even if the write keeps failing, as it does while an operator's webhook is down.
    note(false);
    this.resumer.follow?.(workload.kind);
    const outcome = await this.#suspend(workload, step, MAX_CONFLICTS);
    note(outcome !== 'refused');
    return outcome;
  }

  async #suspend(
    { kind, object }: Workload,
    step: Evict,
    conflictsLeft: number,
  ): ReturnType<Suspension['carryOut']> {
    const { view, client, events, metrics, log } = this.leader;
    if (isSuspended(kind, object)) return 'underWay';
    const { namespace, name, uid, generation } = metadataOf(object);
    const operations = suspendingPatch(kind, object, {
      now: view.clock.now(),
      isReclaim: step.reclaim !== undefined,
    });
    requireCurrentView(this.leader);
    try {
      await patchWorkload(client, kind, object, operations);
    } catch (error) {
      if (hasCode(error, 400, 403, 422)) {
        log.warn(
          { kind: kind.kind, namespace, name, cause: messageOf(error) },
          'cannot suspend; evicting its pods',
        );
        metrics.suspensions.inc({ outcome: 'refused' });
        return 'refused';
      }
      const again = hasCode(error, 409) && conflictsLeft > 0 && (await client.get(kind, { namespace, name }));
      if (again && isSuspended(kind, again)) return 'underWay';
      const isAsJudged =
        again && metadataOf(again).uid === uid && metadataOf(again).generation === generation;
      if (!isAsJudged || whyNotSuspendable(kind, again) !== undefined) throw error;
      return this.#suspend({ kind, object: again }, step, conflictsLeft - 1);
    }
    metrics.suspensions.inc({ outcome: 'suspended' });
    events.record({
      about: { ...typeMetaOf(kind), namespace, name, uid },
      type: 'Warning',
      reason: 'SuspendedToEvict',
      message: `suspended until its pods have been deleted, so that none counts as failed: ${step.message}`,
    });
    return 'suspended';
  }
}
