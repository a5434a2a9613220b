import { getOrCreate } from '../api/collections.ts';
import type { Pausable } from '../api/pausable.ts';
import { describeAccount, isShared, type Account } from '../quota/account.ts';
import { figuresOf } from '../quota/shortage.ts';
import { shortageIn, type Assignment, type QuotaShortage } from './assignment.ts';
import { storedMemberOf } from './group-claim.ts';
import { eligibleNames } from './nodes/filters.ts';
import { type FreedNodes, couldTakeFreedNodes } from './nodes/freed.ts';
import { nodeNeedOf, nodeShortageOf, type NodeNeed } from './nodes/need.ts';
import { NodeRoom } from './nodes/room.ts';
import { QuotaRoom } from './quota-room.ts';
import type { Obstacle, Reason, RoomReason } from './reason.ts';
import { withDraClaims, type QueueSnapshot } from './snapshot.ts';
import { UndoLog } from './undo-log.ts';
import type { Turn } from './units.ts';
import { type Upkeep, isStuck } from './upkeep.ts';

/** An option that does not fit. Its assignment lists the quota that it lacks, if any. */
export interface Lack {
  assignment: Assignment;
  /** A pod that found no node. */
  unplaced?: NodeNeed;
  /** Why nothing is evicted for it. */
  obstacle?: Obstacle;
  /** Set if its room is on its way. `freed` is absent if it has no victims of its own. Those are still on the `vacating` nodes. */
  coming?: { freed?: FreedNodes; vacating: readonly string[] };
}

/** Whether it is the unit, or its own team, that keeps anything from being evicted for it. */
const isSelfInflicted = (obstacle: Obstacle | undefined): boolean =>
  obstacle?.code === 'TeamHasStuckPod' || obstacle?.code === 'ReleaseWasRefused';

/**
 * The quota, teams' use and nodes that a plan has yet to give away. What is taken or kept stays so. Quota is tried
 * first in a QuotaRoom of its own, and nodes and victims are tried behind a checkpoint of `undoLog`.
 */
export class Capacity {
  readonly quota: QuotaRoom;
  readonly undoLog = new UndoLog();
  /** Goes up whenever something is taken, or newly kept. */
  revision = 0;
  #nodes?: NodeRoom;
  /** The keys of the accounts whose free room is kept for a unit that waits. */
  readonly #kept = new Set<string>();
  /** By the key of the unit that they are for, in the order in which those are served. */
  readonly #freed: Map<string, FreedNodes>;
  /** The nodes whose victims are still ending. The plan counts their devices as free, but no pod can have them yet. */
  readonly #vacating = new Set<string>();
  /** A borrower holds up only the later borrowers of its own team. This has the accounts and nodes that they must leave, by team. */
  readonly #keptFromBorrowers = new Map<Account | undefined, { accounts: Set<string>; nodes: Set<string> }>();

  constructor(
    readonly snapshot: QueueSnapshot,
    readonly upkeep: Upkeep,
    claimants: ReadonlyMap<string, { freed: FreedNodes }>,
  ) {
    const limits = new Map<string, bigint>();
    this.quota = new QuotaRoom({
      limit: (account) => getOrCreate(limits, account.key, () => snapshot.quota.limit(account).amount),
      tally: (account) => snapshot.ledger.tallyWithHolds(account),
      use: (team) => snapshot.quota.useOf(team),
      isKept: (account) => this.#kept.has(account.key),
    });
    this.#freed = new Map([...claimants].map(([key, { freed }]) => [key, freed]));
    for (const step of snapshot.progress.inFlight.values())
      if ('charges' in step) this.quota.take(step.charges);
  }

  /**
   * Takes the quota and nodes of an assignment that has quota, or nothing if it returns `unplaced`. With `reason`, the
   * unit must still wait.
   */
  *take(
    { unit, standing, team }: Turn,
    { charges, needs }: Assignment,
    isPrepaid: boolean,
  ): Pausable<{ reason?: Reason; unplaced?: NodeNeed }> {
    const keptNodes = standing === 'borrower' ? [...this.#keptFrom(team).nodes] : [];
    if (keptNodes.some((node) => needs[0] && this.#nodesFor(needs[0]).has(node)))
      return { reason: { code: 'BehindForNodes' } };
    const unplaced = yield* this.#place(needs);
    // The nodes were checked when the group started. Holding one pod back now would leave the group in part.
    if (unplaced && !isPrepaid) return { unplaced };
    this.quota.take(charges);
    this.revision++;
    if (isPrepaid || !this.#nodes) return {};
    const mustWait =
      needs.some(({ node }) => node !== undefined && this.#vacating.has(node)) ||
      couldTakeFreedNodes(unit.key, needs, this.#freed, this.#nodes.inventory);
    return mustWait ? { reason: { code: 'NodesFreedForAnother' } } : {};
  }

  /** Keeps what a unit lacks from the units behind it, and says why it waits. */
  *keep(turn: Turn, lack: Lack): Pausable<Reason> {
    const [{ assignment, unplaced, coming }, { unit, standing, team }] = [lack, turn];
    if (coming) return this.#keepComingRoom(unit.key, assignment, coming);
    // A limit of the unit's own comes first, since no room in the pool would end that wait.
    const shortage = assignment.lacking.find(({ account }) => !isShared(account)) ?? assignment.lacking[0];
    if (shortage) return this.#keepAccounts(turn, assignment, shortage);
    if (standing !== 'borrower' || !unplaced) return yield* this.#keepQuotaAndNodes(turn, lack);
    for (const node of this.#nodesFor(unplaced)) this.#keptFrom(team).nodes.add(node);
    return {
      code: 'LacksNodes',
      ...nodeShortageOf(unplaced, assignment.needs.length),
      beyondShareOf: team?.consumer,
    };
  }

  #keepComingRoom(
    key: string,
    { charges }: Assignment,
    { freed, vacating }: Required<Lack>['coming'],
  ): Reason {
    this.quota.take(charges);
    this.#nodes?.reopen();
    for (const node of vacating) this.#vacating.add(node);
    if (freed) this.#freed.set(key, freed);
    return { code: freed ? 'Reclaiming' : 'RoomBeingFreed' };
  }

  #keepAccounts({ standing, team }: Turn, { lacking }: Assignment, shortage: QuotaShortage): Reason {
    // Room in the team's account is of no use to a user at their own limit.
    const ofUser = lacking.filter(({ account }) => account.ofUser);
    for (const { account } of ofUser.length > 0 ? ofUser : lacking) {
      if (standing === 'borrower') this.#keptFrom(team).accounts.add(account.key);
      // Who gets a pool's room is for the fair order to say.
      if (isShared(account) || this.#kept.has(account.key)) continue;
      this.#kept.add(account.key);
      this.revision++;
    }
    const beyondShareOf = standing === 'borrower' && isShared(shortage.account) ? team?.consumer : undefined;
    return { ...this.#whyLacking(shortage), ...(beyondShareOf && { beyondShareOf }) };
  }

  /** A unit keeps its quota while it waits for nodes or victims, or those behind it would use that up meanwhile. */
  *#keepQuotaAndNodes({ standing }: Turn, { assignment, unplaced, obstacle }: Lack): Pausable<Reason> {
    const { cost, charges, needs } = assignment;
    const after = standing === 'entitled' ? this.quota.after(charges) : undefined;
    const over = after && cost.find(({ account }) => isShared(account) && after.overdraft(account) > 0n);
    const inPool = over && this.#whyLacking(shortageIn(over, this.quota, after));
    this.quota.take(charges);
    this.revision++;
    const homeless = unplaced ?? (yield* this.#place(needs));
    const isBehind = homeless && !obstacle && needs.length === 1 && this.#nodes?.fitsKeptNode(homeless);
    if (homeless && !isSelfInflicted(obstacle)) this.#nodes?.keepFor(needs);
    if (isBehind) return { code: 'BehindForNodes' };
    const onNodes = homeless && ({ code: 'LacksNodes', ...nodeShortageOf(homeless, needs.length) } as const);
    return { ...(inPool ?? onNodes ?? { code: 'BehindForQuota' }), ...(obstacle && { obstacle }) };
  }

  isKeptFromBorrowers(team: Account | undefined, { key }: Account): boolean {
    return this.#keptFrom(team).accounts.has(key);
  }

  /**
   * The free devices of the nodes, less those for pods on their way to one: released lately, or being released. Call it
   * before a checkpoint, which would otherwise give those back.
   */
  *nodes(): Pausable<NodeRoom | undefined> {
    const { snapshot } = this;
    if (this.#nodes || !snapshot.nodes) return this.#nodes;
    const nodes = (this.#nodes = new NodeRoom(snapshot.nodes.inventory, snapshot.nodes, this.undoLog));
    const { inFlight } = snapshot.progress;
    const { groupOf, memory } = this.upkeep;
    for (const step of inFlight.values())
      for (const need of 'needs' in step ? step.needs : []) yield* nodes.place([need]);
    for (const pod of [...snapshot.pods.unbound]) {
      const context = snapshot.context(pod.namespace);
      const isOnItsWay = context && !isStuck(pod, memory, snapshot) && !inFlight.has(pod.uid);
      const need = isOnItsWay && nodeNeedOf(withDraClaims(pod, snapshot.pods), context);
      if (need) yield* nodes.place([{ ...need, node: storedMemberOf(pod, groupOf(pod), context)?.node }]);
      yield;
    }
    return nodes;
  }

  *#place(needs: readonly NodeNeed[]): ReturnType<NodeRoom['place']> {
    const nodes = needs.length > 0 ? yield* this.nodes() : undefined;
    return nodes ? yield* nodes.place(needs) : undefined;
  }

  #nodesFor(need: NodeNeed): ReadonlySet<string> {
    return this.snapshot.nodes ? eligibleNames(need, this.snapshot.nodes.inventory) : new Set();
  }

  #keptFrom(team: Account | undefined) {
    return getOrCreate(this.#keptFromBorrowers, team, () => ({
      accounts: new Set<string>(),
      nodes: new Set<string>(),
    }));
  }

  #whyLacking({ account, requested, growth }: QuotaShortage): RoomReason {
    const { snapshot } = this;
    const used = snapshot.ledger.tallyWithHolds(account).total;
    if (used + growth <= this.quota.limit(account))
      return { code: 'BehindForQuota', account: describeAccount(account), isPool: isShared(account) };
    return {
      code: 'LacksQuota',
      ...figuresOf(snapshot.quota, { account, requested: growth, used }),
      ...(requested > growth && {
        prepaid: snapshot.quota.policies.format(account.type, requested - growth),
      }),
    };
  }
}
