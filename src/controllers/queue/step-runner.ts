import { isClosed, QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { parseVersion, versionOf, type ResourceVersion } from '../../api/resource-version.ts';
import { PODS, typeMetaOf } from '../../api/resource.ts';
import { isActive } from '../../queue/groups.ts';
import type { Evict, PodRelease, QueueAction, Release, StartGroup } from '../../queue/steps.ts';
import { releaseToWrite, startToWrite } from '../../queue/time/backfill-terms.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { LeaderContext } from '../controller.ts';
import type { Attempts } from './attempts.ts';
import { describeBackfill, shortenPod } from './backfilling.ts';
import type { IsVisible } from './dispatcher.ts';
import { EVICTION_NAMES, victimsOf } from './evicting.ts';
import { confirmMembers, deleteGroupClaim, grantGroupClaim } from './group-claims.ts';
import { withUnstartedUntracked } from './job-tracking.ts';
import type { ReclaimRunner } from './reclaiming.ts';
import { releasePod, tryRelease, tryReleases } from './releasing.ts';
import type { WorkloadCache } from './workloads.ts';

/** For a step that wrote nothing, so that there is nothing to wait for. */
export const ALREADY_VISIBLE: IsVisible = () => true;

/** Makes the writes of one step of a plan, and returns a test of whether the view shows them yet. */
export class StepRunner {
  constructor(
    private readonly leader: LeaderContext,
    private readonly attempts: Attempts,
    private readonly workloads: WorkloadCache,
    private readonly reclaims: ReclaimRunner,
  ) {}

  /** `passed` has the uids of the members whose dry run has passed, and grows as more do. */
  async run(action: QueueAction, isAlone: boolean, passed: Set<string>): Promise<IsVisible> {
    const { leader } = this;
    const { view, client, signal } = leader;
    const claimsReach = (version: ResourceVersion) => () =>
      (view.kinds.get(QUOTA_CLAIMS.key)?.version ?? 0n) >= version;
    switch (action.type) {
      case 'release': {
        const release = releaseToWrite(action, view.clock.now());
        // If another webhook refuses a release that Berth's has admitted, its hold blocks the room for 45 s, and its DRA claims stay charged.
        // A dry run prevents that, and is left out only to drain a long queue quickly.
        if (
          (!action.isPrepaid && (isAlone || action.draClaims.length > 0)) ||
          this.attempts.wasRefused(action.key)
        )
          await tryRelease(client, release);
        const isVisible = await this.#release(release);
        return action.groupBackfill ? isVisible : this.#counted(action, isVisible);
      }
      case 'startGroup': {
        const { group, namespace, members, claim } = startToWrite(action, view.clock.now());
        if (group.ref.workload && !(await this.workloads.isCurrent(namespace, group.ref.workload)))
          return ALREADY_VISIBLE;
        await tryReleases(client, members, passed, signal);
        if (claim)
          return this.#counted(action, claimsReach(await grantGroupClaim(leader, claim, group.claim)));
        return members[0] ? this.#counted(action, await this.#release(members[0])) : ALREADY_VISIBLE;
      }
      case 'updateGroupClaim':
        return claimsReach(await grantGroupClaim(leader, action.updated, action.claim));
      case 'deleteGroupClaim': {
        const { metadata } = action.claim;
        if (isClosed(action.claim) || action.isStarting) await confirmMembers(leader, action);
        await deleteGroupClaim(leader, action.claim);
        return () => view.quotaClaims.get(metadata)?.version !== parseVersion(metadata.resourceVersion);
      }
      case 'evict':
        await withUnstartedUntracked(client, action, (step) => this.reclaims.evict(step));
        return () => this.#showsEviction(action);
      case 'reportStranded':
        this.#tell(action.pod, 'Warning', EVICTION_NAMES.Stranded.event, action.message);
        return ALREADY_VISIBLE;
      case 'shorten': {
        const { pod, message } = action;
        if (await shortenPod(leader, action)) this.#tell(pod, 'Warning', 'BackfillShortened', message);
        return () => view.usage.pod(pod)?.version !== pod.version;
      }
      case 'reclaim':
        await this.reclaims.run(action);
        return () => action.victims.every((victim) => this.#showsEviction(victim));
    }
  }

  #tell(
    { namespace, name, uid }: PodEntry,
    type: 'Normal' | 'Warning',
    reason: string,
    message: string,
  ): void {
    this.leader.events.record({
      about: { ...typeMetaOf(PODS), namespace, name, uid },
      type,
      reason,
      message,
    });
  }

  /** Counts a unit whose start has been written, if that was a backfill. */
  #counted({ backfill }: Release | StartGroup, isVisible: IsVisible): IsVisible {
    if (backfill?.yields) this.leader.metrics.backfills.inc({ reason: 'yielding' });
    else if (backfill?.endsBy !== undefined && backfill.reservation === undefined)
      this.leader.metrics.backfills.inc({ reason: 'end' });
    return isVisible;
  }

  #showsEviction(step: Evict): boolean {
    const { usage, quotaClaims, clock } = this.leader.view;
    const { openClaim, reclaim } = step;
    const isOpen = openClaim && quotaClaims.get(openClaim.metadata)?.version === versionOf(openClaim);
    // After a suspension, the grace period is cut in a later write. A plan made before that would evict the pod again.
    const awaitsCut = (pod: PodEntry) =>
      reclaim &&
      this.reclaims.suspender.wasSuspended(pod) &&
      (pod.demand.evictable?.deadline ?? 0) > clock.now() + reclaim.maxGracePeriodSeconds * 1000;
    const hasChanged = (pod: PodEntry) => {
      const current = usage.pod(pod);
      return current?.uid !== pod.uid || (current !== pod && !isActive(current) && !awaitsCut(current));
    };
    return !isOpen && victimsOf(step).every(hasChanged);
  }

  async #release(release: PodRelease): Promise<IsVisible> {
    const { view, client, metrics } = this.leader;
    const { pod, draClaims, steering } = release;
    await releasePod(client, release);
    metrics.queueWait.observe(Math.max(0, view.clock.now() - Date.parse(pod.demand.queued.created)) / 1000);
    if (steering?.note !== undefined) this.#tell(pod, 'Normal', 'QuotaSteered', steering.note);
    const reason = release.backfill?.reservation === undefined ? 'Backfilled' : 'OnBookedNodes';
    if (release.backfill) this.#tell(pod, 'Normal', reason, describeBackfill(release));
    return () => [pod, ...draClaims].every((entry) => view.usage.get(entry)?.version !== entry.version);
  }
}
