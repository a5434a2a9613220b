import { allowed, type AdmissionResponse } from '../../admission/response.ts';
import { ANNOTATIONS, QUOTA_GATE } from '../../api/keys.ts';
import { DEFAULT_INSTALLATION, usernameOf } from '../../api/names.ts';
import { type JsonObject, metadataOf } from '../../api/object.ts';
import { Patch } from '../../api/patch.ts';
import { REQUIRED_TERMS } from '../../api/pod.ts';
import { grantedCondition, QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { type ObjectRef, typeMetaOf } from '../../api/resource.ts';
import { keptUnderDeny } from '../../controllers/kept-room.ts';
import { readWorkloads } from '../../controllers/queue/workloads.ts';
import { planAtOnce } from '../../queue/planner.ts';
import { addAffinity } from '../../queue/release-patch.ts';
import type { PodRelease, StartGroup, Wait } from '../../queue/steps.ts';
import { releaseToWrite, startToWrite } from '../../queue/time/backfill-terms.ts';
import { isQueued } from '../../quota/usage-entry.ts';
import { queueSnapshotOf } from '../../state/queue-snapshot.ts';
import { type ApplyResult, type OfflineCluster, refOf } from '../cluster.ts';
import { type Chosen, chosenFor } from './result.ts';

const AS_BERTH = { userInfo: { username: usernameOf(DEFAULT_INSTALLATION) } };

/**
 * A plan reads the whole queue, so one for each pod would take quadratic time. Past this many pods they arrive in
 * batches, as they do for a leader that is busy.
 */
const PLANNED_AT_ONCE = 200;

/** Carries out the planner's steps on a cluster in memory, as the leader would on a real one. */
export class OfflineQueue {
  /** Berth's write to each pod or DRA claim that it released, by uid. */
  readonly releases = new Map<string, ApplyResult & { chosen: Chosen }>();
  /** Why each pod that still has the gate waits, by uid. */
  readonly waits = new Map<string, Wait>();
  readonly #refusals = new Map<string, string>();
  readonly #arrivals = { all: 0, unplanned: 0 };

  constructor(private readonly cluster: OfflineCluster) {}

  noteArrival(): void {
    this.#arrivals.all++;
    this.#arrivals.unplanned++;
  }

  noteRemoval(): void {
    if (this.#arrivals.all > 0) this.#arrivals.unplanned++;
  }

  /** Whether an object is a queued pod that no plan has seen. */
  isUnplanned(object: JsonObject): boolean {
    return isQueued(this.cluster.view.usage.get(refOf(object))) && !this.waits.has(metadataOf(object).uid);
  }

  async runIfDue(): Promise<void> {
    const { all, unplanned } = this.#arrivals;
    if (unplanned > 0 && (all <= PLANNED_AT_ONCE || unplanned * 4 >= all)) await this.run();
  }

  /** Plans until nothing more can be released. */
  async run(): Promise<void> {
    this.#arrivals.unplanned = 0;
    const { view, admissionDeps } = this.cluster;
    const workloads = await readWorkloads(admissionDeps);
    const progress = { refusalOf: (key: string) => this.#refusals.get(key) };
    for (let acted = true; acted;) {
      const snapshot = queueSnapshotOf(view, { workloads, progress, mayEvict: true });
      // With no Node among the inputs, nothing is known of the nodes.
      const { steps } = planAtOnce(
        view.inventory.nodes.size > 0 ? snapshot : { ...snapshot, nodes: undefined },
      );
      acted = false;
      const waiting = steps.filter((step) => step.type === 'wait');
      view.waitingUnderDeny.keepForGroups(keptUnderDeny(view, waiting), Infinity);

      for (const step of steps) {
        if (step.type === 'wait') for (const pod of step.pods) this.waits.set(pod.uid, step);
        if (step.type === 'deleteGroupClaim') {
          this.cluster.remove({ ...step.claim, ...typeMetaOf(QUOTA_CLAIMS) });
          acted = true;
        }
        if (step.type !== 'release' && step.type !== 'startGroup') continue;
        const { refusal } = await (step.type === 'release'
          ? this.#release(releaseToWrite(step, snapshot.time))
          : this.#start(startToWrite(step, snapshot.time)));
        if (refusal) this.#refusals.set(step.key, refusal.status.message);
        acted = true;
      }
    }
  }

  async #start({ claim, members: [first] }: StartGroup): Promise<AdmissionResponse> {
    if (!claim) return first ? this.#release(first) : allowed();
    const { object } = await this.cluster.apply({ ...typeMetaOf(QUOTA_CLAIMS), ...claim }, AS_BERTH);
    return grantOffline(this.cluster, object);
  }

  async #release(release: PodRelease): Promise<AdmissionResponse> {
    const { pod, draClaims, steering } = release;
    for (const draClaim of draClaims) {
      const result = await this.#update(draClaim, (patch) => {
        patch.annotate(ANNOTATIONS.deferred, undefined);
      });
      if (result.refusal) return result;
    }
    const result = await this.#update(pod, (patch) => {
      patch.set(
        ['spec', 'schedulingGates'],
        pod.demand.queued.gates.filter((name) => name !== QUOTA_GATE).map((name) => ({ name })),
      );
      addAffinity(patch, release);
    });
    if (steering)
      result.patch.push({ op: 'add', path: `/${REQUIRED_TERMS.join('/')}`, value: steering.terms });
    return result;
  }

  async #update(ref: ObjectRef, change: (patch: Patch) => void): Promise<ApplyResult> {
    const patch = new Patch(this.cluster.get(ref) ?? {});
    change(patch);
    const result = await this.cluster.apply(patch.object, AS_BERTH);
    const { uid } = metadataOf(result.object);
    if (result.refusal) return result;
    this.releases.set(uid, { ...result, chosen: chosenFor(this.cluster.view, result) });
    this.waits.delete(uid);
    return result;
  }
}

export const grantOffline = (cluster: OfflineCluster, quotaClaim: JsonObject): Promise<ApplyResult> =>
  cluster.apply(
    { ...quotaClaim, status: { conditions: [grantedCondition('reserved')] } },
    { ...AS_BERTH, subResource: 'status' },
  );
