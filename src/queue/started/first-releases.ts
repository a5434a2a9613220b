import type { Group } from '../groups.ts';
import { isForNodes, type Reason } from '../reason.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Step } from '../steps.ts';
import type { Unit } from '../units.ts';

/**
 * A group's pods are released a plan after its claim is granted, and a pod that Berth does not govern may have taken room
 * meanwhile. So its first releases wait until each of those pods has had its turn, and none goes if one has no node.
 */
export class FirstReleases {
  /** It is `undefined` for a group that has a pod on its way already. */
  readonly #held = new Map<Group, Step[] | undefined>();

  /** `waiting` has the reasons of the members that wait, by uid. */
  constructor(
    private readonly snapshot: QueueSnapshot,
    private readonly waiting: ReadonlyMap<string, Reason>,
  ) {}

  /** Returns the step unless it is held. */
  hold({ startedGroup: group, isPrepaid }: Unit, step: Step | undefined): Step | undefined {
    if (!step || !group || !isPrepaid) return step;
    const isSent = ({ uid }: { uid: string }) => this.snapshot.progress.inFlight.has(uid);
    if (!this.#held.has(group))
      this.#held.set(group, group.released.length > 0 || group.queued.some(isSent) ? undefined : []);
    const held = this.#held.get(group);
    held?.push(step);
    return held ? undefined : step;
  }

  /** Call this once the prepaid pods have had their turns. */
  *flush(): Generator<Step> {
    for (const [{ queued }, steps = []] of this.#held) {
      const reasons = queued.flatMap(({ uid }) => this.waiting.get(uid) ?? []);
      if (!reasons.some(isForNodes)) yield* steps;
    }
    this.#held.clear();
  }
}
