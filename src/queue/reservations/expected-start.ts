// When a unit that waits for booked nodes could start: once they are open to it, and the pods in its way have ended.
import { getOrCreate } from '../../api/collections.ts';
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { Member } from '../member.ts';
import { eligibleNames } from '../nodes/filters.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { ExpectedStart } from '../steps.ts';
import { holdingTimeOf } from '../time/ends.ts';
import type { UnpricedUnit } from '../units.ts';
import { accessTo, bookingsWith } from './access.ts';
import { rightsAt } from './closings.ts';
import { opened, withOtherAccess } from './opened.ts';
import { situationOf, type Applicant } from './rights.ts';
import { couldHaveNodes, groundsOf, type Reserved } from './waiting.ts';

/** No further estimate is begun once a plan has looked at this many nodes and pods for them. */
const WORK_IN_PLAN = 50_000;

/** A pod that holds devices, and when it will have gone. */
interface Holding {
  pod: PodEntry;
  end: number;
}

/** Times are in milliseconds since the epoch. */
export class ReservedStarts {
  /** By reason, which alike units share, and then by how long they would hold the nodes. */
  readonly #known = new Map<Reserved, Map<number, ExpectedStart>>();
  #work = 0;

  constructor(private readonly snapshot: QueueSnapshot) {}

  *of(reason: Reserved, unit: UnpricedUnit, members: readonly Member[]): Pausable<ExpectedStart | undefined> {
    const demand = unit.pods[0]?.demand.queued.released;
    if (!demand) return undefined;
    const hasPodsToCome = members.some(({ pod }) => !pod);
    const longest = unit.pods.reduce((most, pod) => Math.max(most, holdingTimeOf(pod.demand)), 0);
    const known = getOrCreate(this.#known, reason, () => new Map<number, ExpectedStart>());
    return yield* getOrMake(known, hasPodsToCome ? Infinity : longest, () =>
      this.#estimate(reason, { ...situationOf(unit, hasPodsToCome), demand }),
    );
  }

  *#estimate(reason: Reserved, applicant: Applicant): Pausable<ExpectedStart> {
    const grounds = groundsOf(reason);
    if (!grounds || this.#work > WORK_IN_PLAN) return { unknown: 'NotAtFront' };
    const { occupancy, needs, staying = [] } = grounds;
    const holdings = this.#holdingsFor(needs, occupancy, new Set(staying));
    for (let time = reason.until; time < Infinity;) {
      const closed = bookingsWith('closed', rightsAt(time, this.snapshot).of(applicant));
      const access = accessTo(closed);
      const then = needs.map((need) => withOtherAccess(need, access));
      const freedAt = yield* this.#firstFit(time, holdings, (left) =>
        couldHaveNodes(then, occupancy, [...staying, ...left]),
      );
      if (freedAt === time) return { at: time };
      // Other nodes may have opened before then, and these may have closed.
      time = Math.min(freedAt, ...closed.map(({ until }) => until));
    }
    return { unknown: 'NoTimeLimit' };
  }

  /** On the nodes that these pods could use. A loan on booked nodes has gone by their start. */
  #holdingsFor(needs: readonly NodeNeed[], occupancy: Occupancy, except: ReadonlySet<PodEntry>): Holding[] {
    const { reservations, mayEvict, time } = this.snapshot;
    const sorts = new Map(needs.map((need) => [need.keys.eligibility, need]));
    const nodes = new Set(
      [...sorts.values()].flatMap((need) => [...eligibleNames(opened(need), occupancy.inventory)]),
    );
    this.#work += nodes.size;
    return [...nodes].flatMap((node) => {
      const next = mayEvict ? reservations.find((one) => one.start > time && one.nodes.has(node)) : undefined;
      return occupancy.holdersOn(node).flatMap(({ pod, endsAt, isPreemptible }) => {
        const end = next && isPreemptible ? Math.min(endsAt, next.start) : endsAt;
        return pod && !except.has(pod) ? [{ pod, end }] : [];
      });
    });
  }

  /** The first time, from `from` on, at which there is room beside the pods that are left. */
  *#firstFit(
    from: number,
    holdings: readonly Holding[],
    fitsBeside: (left: PodEntry[]) => Pausable<boolean>,
  ): Pausable<number> {
    const ends = holdings.map(({ end }) => end).filter((end) => from < end && end < Infinity);
    const times = [from, ...new Set(ends.sort((a, b) => a - b))];
    let [low, high] = [0, times.length];
    while (low < high) {
      const middle = Math.floor((low + high) / 2);
      const left = holdings.filter(({ end }) => end > (times[middle] ?? from)).map(({ pod }) => pod);
      this.#work += left.length;
      if (yield* fitsBeside(left)) high = middle;
      else low = middle + 1;
    }
    return times[low] ?? Infinity;
  }
}
