import type { Pausable } from '../api/pausable.ts';
import { describeAccount, isShared, type Account } from '../quota/account.ts';
import type { Charge, PricingContext } from '../quota/price.ts';
import { figuresOf } from '../quota/shortage.ts';
import { costIn, fitMembers, needsOf, type Fitted } from './fit-members.ts';
import type { HeldNodes } from './held-nodes.ts';
import type { Member } from './member.ts';
import { nodeNeedOf, waitingForNodes, type NodeNeed } from './node-need.ts';
import { eligibleNodes, NodeRoom } from './node-room.ts';
import { whyNever, type Outlook } from './outlook.ts';
import { PlannedRoom } from './planned-room.ts';
import type { Reason, RoomReason } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Release, StartGroup } from './steps.ts';
import { isStuck } from './unbound-pods.ts';

/** A unit that has been given room, and nodes where those are checked. */
export interface Allocated {
  fitted: Fitted;
  needs: NodeNeed[];
  /** The room once the unit is taken, before any later unit is. */
  after: PlannedRoom;
}

/** A unit's pods, ready to be steered and priced. */
export interface Applicant {
  key: string;
  /** Equal for units of one namespace that ask for the same. */
  signature: string;
  members: readonly Member[];
  context: PricingContext;
  /** Whether it is a pod of a group that has had its quota. */
  isStarted: boolean;
}

const everyAccount = () => true;

/** The accounts whose room is kept for a unit that lacks these. Room in the team's is of no use to a user at their own limit. */
export function accountsToKeep(lacking: readonly Account[]): readonly Account[] {
  const ofUser = lacking.filter((account) => account.ofUser);
  return ofUser.length > 0 ? ofUser : lacking;
}

/** Hands out quota and nodes to units, in queue order, during one plan. */
export class Allocator {
  /** The keys of the accounts whose free room is kept for a unit that waits. */
  readonly #kept = new Set<string>();
  readonly room: PlannedRoom;
  #nodes?: NodeRoom;
  /** Results by the unit's namespace and signature. Room only shrinks during a plan, so an equal unit would wait too. */
  readonly #outlooks = new Map<string, Outlook>();
  readonly #shortages = new Map<string, Reason>();

  constructor(
    private readonly snapshot: QueueSnapshot,
    private readonly unboundSince: ReadonlyMap<string, number>,
    /** Releases and starts that were sent before this plan. */
    private readonly inFlight: readonly (Release | StartGroup)[],
    private readonly heldNodes: HeldNodes,
  ) {
    this.room = PlannedRoom.of(snapshot, this.#kept);
    for (const { charges } of inFlight) this.room.take(charges);
  }

  *outlook({ signature, members, context }: Applicant): Pausable<Outlook> {
    const known = this.#outlooks.get(signature);
    if (known) return known;
    const fitted = yield* fitMembers(members, context, this.room.trial({ isEmptied: everyAccount }));
    const outlook = { cost: fitted.cost, never: yield* whyNever(fitted, context, this.snapshot) };
    this.#outlooks.set(signature, outlook);
    return outlook;
  }

  /** Takes room for a unit, or says why it waits and keeps what it lacks from the units behind it. */
  *allocate(applicant: Applicant): Pausable<Allocated | Reason> {
    const { key, signature, members, context, isStarted } = applicant;
    const isPrepaid = this.mayBePrepaid(applicant);
    const known = isPrepaid ? undefined : this.#shortages.get(signature);
    if (known) return known;

    // A group's claim was sized for one way of steering its pods. Within that room alone, each is steered that way again.
    let after = this.room.trial(isStarted ? { isKept: everyAccount } : {});
    let fitted = yield* fitMembers(members, context, after);
    const isPaidFor = isStarted && fitted.lacking.length === 0;
    if (isStarted && !isPaidFor) fitted = yield* fitMembers(members, context, (after = this.room.trial()));
    const [first] = fitted.lacking;
    if (first) {
      const reason = this.whyLacking(first, fitted, after);
      const toKeep = accountsToKeep(fitted.lacking);
      if (!isPrepaid && toKeep.every((account) => account.shared ?? this.#kept.has(account.key)))
        this.#shortages.set(signature, reason);
      this.keep(toKeep);
      return reason;
    }

    const needs = yield* needsOf(fitted, context);
    const shortage = isPaidFor ? undefined : this.#steeredOffItsNodes(signature, needs);
    if (shortage) return shortage;

    // A unit that waits for nodes keeps its quota too, or those behind it would use that up meanwhile.
    this.room.take(fitted.charges);
    const nodes = needs.length > 0 ? yield* this.nodeRoom() : undefined;
    const { unplaced, taken = [] } = nodes ? yield* nodes.place(needs) : {};
    // The nodes were checked when the group started. Holding one pod back now would leave the group in part.
    if (isPaidFor) return { fitted, needs, after };
    if (!unplaced) return this.heldNodes.whyHeld(key, needs, taken) ?? { fitted, needs, after };
    nodes?.keepFor(needs);
    return waitingForNodes(unplaced, needs.length);
  }

  mayBePrepaid({ isStarted, members }: Applicant): boolean {
    return (
      isStarted ||
      members.some(({ objects }) => objects.some(({ key }) => this.snapshot.isReserved(key.target)))
    );
  }

  /** Keeps the free room of these accounts from later units. A pool's is not kept here, as the Lender decides who gets it. */
  keep(accounts: readonly Account[]): void {
    for (const { key, shared } of accounts) if (!shared) this.#kept.add(key);
  }

  /** The reason that a unit waits for an account. `after` is the room with the unit taken. */
  whyLacking(account: Account, fitted: Fitted, after: PlannedRoom): RoomReason {
    const requested = costIn(fitted, account);
    // What the unit adds to usage, which is less than its cost if it is partly prepaid.
    const growth = after.tally(account).total - this.room.tally(account).total;
    return this.#shortageOf({ account, amount: requested }, growth);
  }

  /** For a unit that fits only by being steered off every node that could hold it: the room that it really waits for. */
  #steeredOffItsNodes(signature: string, needs: readonly NodeNeed[]): Reason | undefined {
    const inventory = this.snapshot.nodes?.inventory;
    if (!inventory || needs.every((need) => eligibleNodes(need, inventory).length > 0)) return undefined;
    const lacking = (this.#outlooks.get(signature)?.cost ?? []).filter(
      ({ account, amount }) =>
        this.#kept.has(account.key) || this.room.tally(account).total + amount > this.room.limit(account),
    );
    this.keep(accountsToKeep(lacking.map(({ account }) => account)));
    return lacking[0] && this.#shortageOf(lacking[0], lacking[0].amount);
  }

  #shortageOf({ account, amount: requested }: Charge, growth: bigint): RoomReason {
    const used = this.snapshot.tallyWithHolds(account)?.total ?? 0n;
    if (used + growth > this.room.limit(account)) {
      const figures = figuresOf(this.snapshot, { account, requested: growth, used });
      const rest = this.snapshot.policies.format(account.type, requested - growth);
      return { code: 'LacksQuota', ...figures, ...(requested > growth && { alreadyHeld: rest }) };
    }
    return { code: 'BehindForQuota', account: describeAccount(account), isPool: isShared(account) };
  }

  /** The free devices of the nodes, less those for pods on their way to one: released lately, or being released. */
  *nodeRoom(): Pausable<NodeRoom | undefined> {
    const { snapshot } = this;
    if (this.#nodes || !snapshot.nodes) return this.#nodes;
    const nodes = (this.#nodes = new NodeRoom(snapshot.nodes.inventory, snapshot.nodes));
    const needs = this.inFlight.flatMap((step) => step.needs);
    for (const pod of [...snapshot.unbound]) {
      const context = snapshot.context(pod.namespace);
      const isRecent = !isStuck(pod, this.unboundSince, snapshot.now);
      if (context && isRecent && !snapshot.progress.inFlight.has(pod.uid))
        needs.push(
          ...nodeNeedOf(
            [pod, ...snapshot.draClaimsOf(pod)].map(({ demand }) => demand),
            context,
          ),
        );
      yield;
    }
    for (const need of needs) yield* nodes.place([need]);
    return nodes;
  }
}
