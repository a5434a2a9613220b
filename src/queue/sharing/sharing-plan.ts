import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { accountOf, isShared } from '../../quota/account.ts';
import type { Allocated } from '../allocator.ts';
import { placeOf, sharingTeamOf, stepOf, type Candidate, type Planning } from '../candidate.ts';
import { fitMembers } from '../fit-members.ts';
import type { Reason } from '../reason.ts';
import type { Step } from '../steps.ts';
import { isPreemptible, Lender } from './lender.ts';
import type { ReclaimMemory } from './reclaim-memory.ts';
import { Reclaimer, type ReclaimInputs } from './reclaimer.ts';
import { inFairOrder, TeamLine } from './team-line.ts';

/** The part of a plan for the units that pay into a pool. It collects them, and then serves them in the fair order. */
export class SharingPlan {
  readonly #lines = new Map<string, TeamLine>();
  /** The units that have a reservation, and so need no more of the pool. */
  readonly #prepaid: [TeamLine, Candidate][] = [];
  readonly #reclaimer: Reclaimer;
  readonly #lender: Lender;

  constructor(
    private readonly planning: Planning,
    inputs: ReclaimInputs,
  ) {
    this.#reclaimer = new Reclaimer(planning, inputs);
    this.#lender = new Lender(planning, this.#reclaimer, inputs.heldNodes);
  }

  resume(memory: ReclaimMemory): Pausable<void> {
    return this.#reclaimer.resume(memory);
  }

  /** Collects a unit for `decide`. Returns false for one that pays into no pool, or whose group's claim has already paid for it. */
  *takes(candidate: Candidate): Pausable<boolean> {
    const { snapshot, allocator } = this.planning;
    const { cost, members, context, isStarted } = candidate;
    const team = sharingTeamOf(cost);
    const policy = team && snapshot.policies.profileOwning(team.type);
    if (!policy || snapshot.progress.inFlight.has(candidate.key)) return false;
    const isPrepaid =
      allocator.mayBePrepaid(candidate) &&
      (yield* fitMembers(members, context, allocator.room.trial({ isKept: isShared }))).lacking.length === 0;
    if (isPrepaid && isStarted) return false;

    const account = accountOf(team.consumer, policy.name);
    const line = getOrCreate(
      this.#lines,
      account.key,
      () =>
        new TeamLine(
          account,
          policy.profile.types.map((type) => accountOf(team.consumer, type)),
          this.#lines.size,
        ),
    );
    if (isPrepaid) this.#prepaid.push([line, candidate]);
    else line.units.push(candidate);
    return true;
  }

  /** Entitled units come first, and among those the ones that room is being made for. Borrowers follow. */
  *decide(): Generator<Step | undefined, ReclaimMemory> {
    const { room } = this.planning.allocator;
    const lines = [...this.#lines.values()];
    const byKey = new Map(
      lines.flatMap((line) =>
        line.units.map((one): [string, [TeamLine, Candidate]] => [one.key, [line, one]]),
      ),
    );
    const claimants = [...this.#reclaimer.memory.claimants.keys()]
      .map((key) => byKey.get(key))
      .filter((one) => one !== undefined);
    const early = new Set(claimants.map(([, candidate]) => candidate));
    // A firm pod would only evict the preemptible ones of its own team that went before it.
    for (const { units } of lines)
      units.sort(
        (a, b) =>
          Number(b.isStarted) - Number(a.isStarted) || Number(isPreemptible(a)) - Number(isPreemptible(b)),
      );

    for (const [line, candidate] of [...this.#prepaid, ...claimants])
      yield* this.#serveIfEntitled(line, candidate);
    for (const [line, candidate] of inFairOrder(lines, ({ units }) => units, room))
      if (!early.has(candidate)) yield* this.#serveIfEntitled(line, candidate);
    for (const [line, candidate] of inFairOrder(lines, ({ borrowers }) => borrowers, room))
      yield this.#step(
        candidate,
        candidate.notReady ?? (yield* this.#lender.serveBorrower(candidate, line)),
        false,
      );
    return this.#reclaimer.memory;
  }

  /** A unit that is not entitled joins its team's borrowers if it is preemptible, and else goes to the allocator. */
  *#serveIfEntitled(line: TeamLine, candidate: Candidate): Generator<Step | undefined, void> {
    const entitled = candidate.notReady ? undefined : yield* this.#lender.serveEntitled(candidate, line);
    if (entitled) {
      const { reclaim, result } = entitled;
      if (reclaim && !this.planning.snapshot.progress.inFlight.has(reclaim.key)) yield reclaim;
      yield this.#step(candidate, result, true);
    } else if (isPreemptible(candidate)) {
      line.borrowers.push(candidate);
      yield;
    } else
      yield this.#step(
        candidate,
        candidate.notReady ?? (yield* this.planning.allocator.allocate(candidate)),
        false,
      );
  }

  #step(candidate: Candidate, result: Allocated | Reason, isEntitled: boolean): Step | undefined {
    return stepOf(
      candidate,
      { ...placeOf(candidate, this.planning), isEntitled },
      result,
      this.planning.snapshot,
    );
  }
}
