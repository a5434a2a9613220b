import { getOrCreate } from '../api/collections.ts';
import type { Pausable } from '../api/pausable.ts';
import { larger } from '../api/quantity.ts';
import { describeAccount, isShared, shareAt, sharesPaidBy, type Account } from '../quota/account.ts';
import { costInTotal } from '../quota/cost-in-total.ts';
import type { Charge } from '../quota/price.ts';
import { figuresOf } from '../quota/shortage.ts';
import { shortageIn, type Assignment, type QuotaShortage } from './assignment.ts';
import { nodeShortageOf, type NodeNeed, type Unplaced } from './nodes/need.ts';
import type { NodePlan } from './nodes/plan.ts';
import type { Seat } from './nodes/timetable.ts';
import { QuotaRoom } from './quota-room.ts';
import type { DomainShortage, KeptNodes, Obstacle, Reason, RoomReason, UnderSharing } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';
import { keptFrom, type Turn, type Unit } from './units.ts';
import type { Upkeep } from './upkeep.ts';

/** An option that does not fit. Its assignment lists the quota that it lacks, if any. */
export interface Lack {
  assignment: Assignment;
  /** A pod that found no node. With `isBehind`, that is because of a unit that is ahead of it. */
  unplaced?: Unplaced & { isBehind?: true };
  /** Why nothing is evicted for it. */
  obstacle?: Obstacle;
  /** Set for the borrower that keeps room from the later ones. */
  isFirstBorrower?: true;
  /** Set if its room is on its way, from its own victims or from others'. */
  coming?: { seats: readonly Seat[]; hasVictims: boolean };
}

/** Why a unit waits, and what it keeps of its quota: all, or else the room in some accounts. */
export interface Kept {
  reason: Reason;
  lack: Lack;
  hasAllQuota: boolean;
  accounts: readonly Account[];
}

export const keepsRoomAsBorrower = ({ isFirstBorrower, obstacle }: Lack): boolean =>
  isFirstBorrower ?? obstacle?.code === 'AwaitsVictims';

/** Whether it is the unit, or its own team, that keeps anything from being evicted for it. */
const isSelfInflicted = (obstacle: Obstacle | undefined): boolean =>
  obstacle?.code === 'TeamHasStuckPod' || obstacle?.code === 'ReleaseWasRefused';

function keptNodesOf(needs: readonly NodeNeed[]): { kept?: KeptNodes } {
  const names = [...new Set(needs.flatMap(({ node }) => node ?? []))].sort();
  return names.length > 0 ? { kept: { names: names.slice(0, 3), count: names.length } } : {};
}

function behindForNodes(unplaced: Unplaced): Reason {
  const { assumedBy } = nodeShortageOf(unplaced, 1);
  return { code: 'BehindForNodes', ...(assumedBy !== undefined && { assumedBy }) };
}

/** Room in a team's account is of no use to a user at their own limit, nor room in a department's to a team at its own. */
function worthKeeping(lacking: readonly QuotaShortage[], { cost }: Unit): readonly QuotaShortage[] {
  const ofUser = lacking.filter(({ account }) => account.ofUser);
  if (ofUser.length > 0) return ofUser;
  const shares = sharesPaidBy(cost);
  const levelOf = ({ account }: QuotaShortage) =>
    isShared(account)
      ? 0
      : Math.max(
          0,
          shares.findIndex(({ consumer }) => consumer.kind === account.consumer.kind),
        );
  const lowest = Math.min(...lacking.filter(({ account }) => !isShared(account)).map(levelOf));
  return lacking.filter((one) => levelOf(one) <= lowest);
}

/** How things stand with a unit that pays into a pool. Its share says nothing of a wait for a limit of its own. */
function underSharing(turn: Turn, { obstacle, isFirstBorrower }: Lack, isForPool = true): UnderSharing {
  const { unit, standing, level, team, byPriority } = turn;
  const beyondShareOf = isForPool && standing === 'borrower' && !byPriority && team?.consumer;
  const [withinShareOf] =
    isForPool && level > 0 ? unit.cost.flatMap(({ account }) => shareAt(account, level) ?? []) : [];
  return {
    ...(obstacle && { obstacle }),
    ...(beyondShareOf && { beyondShareOf }),
    ...(withinShareOf && { withinShareOf: withinShareOf.consumer }),
    ...(isFirstBorrower && { isFirstBorrower }),
    ...(byPriority === 'isOutranked' && { isOutranked: true }),
  };
}

/**
 * The quota, teams' use and nodes that a plan has yet to give away. What is taken or kept stays so. Quota is tried
 * first in a QuotaRoom of its own, and nodes and victims are tried behind a checkpoint of the `NodePlan`'s `undoLog`.
 */
export class Capacity {
  readonly quota: QuotaRoom;
  /** The same, if nothing were kept for the units that wait. */
  readonly started: QuotaRoom;
  /** Goes up whenever something is taken, or newly kept. */
  revision = 0;
  /** What the units that wait lack. It is noted only while some group is incomplete. */
  readonly unmet: { unit: Unit; lack: Lack }[] = [];
  readonly #notesUnmet: boolean;
  /** The keys of the accounts whose free room is kept for a unit that waits. */
  readonly #kept = new Set<string>();
  /** A borrower holds up only the later borrowers of its own team. This has the accounts that they must leave, by team. */
  readonly #keptFromBorrowers = new Map<Account | undefined, Set<string>>();

  constructor(
    readonly snapshot: QueueSnapshot,
    readonly upkeep: Upkeep,
    readonly nodes: NodePlan,
  ) {
    this.#notesUnmet = [...upkeep.started.values()].some(({ completeness }) => completeness?.shortfall);
    const limits = new Map<string, bigint>();
    const live = {
      limit: (account: Account) =>
        getOrCreate(limits, account.key, () => snapshot.quota.limit(account).amount),
      tally: (account: Account) => snapshot.ledger.tallyWithHolds(account),
      use: (team: Account) => snapshot.quota.useOf(team),
    };
    this.quota = new QuotaRoom({ ...live, isKept: (account) => this.#kept.has(account.key) });
    this.started = new QuotaRoom({ ...live, isKept: () => false });
    for (const step of snapshot.progress.inFlight.values()) if ('charges' in step) this.#take(step.charges);
  }

  /** Takes the quota and nodes of an assignment that has quota, or takes nothing and says what it lacks. */
  *take(turn: Turn, assignment: Assignment): Pausable<Lack | undefined> {
    const unplaced = yield* this.nodes.take(turn, assignment);
    if (unplaced) return { assignment, unplaced };
    this.#take(assignment.charges);
    this.revision++;
    return undefined;
  }

  #take(charges: Assignment['charges']): void {
    for (const room of [this.quota, this.started]) room.take(charges);
  }

  /** What a unit's cost would add to each account, beyond what is prepaid for it. */
  growthOf({ members }: Unit, { cost }: Pick<Unit, 'cost'>): Charge[] {
    const target = members[0]?.objects[0]?.key.target ?? '';
    return cost.map(({ account, amount }) => {
      const { held, prepaid } = this.snapshot.ledger.tallyWithHolds(account).sums(target);
      return { account, amount: prepaid > held ? larger(0n, amount - (prepaid - held)) : amount };
    });
  }

  /** What an assignment lacks of quota that no room in a pool would give it, or that it may not evict for. */
  shortagesOf({ lacking, cost, charges }: Assignment): QuotaShortage[] {
    const caps = lacking.length > 0 ? [] : cost.filter(({ account }) => account.caps);
    if (caps.length === 0) return lacking;
    const after = this.quota.after(charges);
    return caps
      .map((cap) => shortageIn(cap, this.quota, after))
      .filter(({ account, growth }) => growth > 0n && after.overdraft(account) > 0n);
  }

  /** Keeps what a unit lacks from the units behind it, and says why it waits. */
  *keep(turn: Turn, lack: Lack): Pausable<Kept> {
    const [{ assignment, unplaced, coming }, { standing, team }] = [lack, turn];
    const keeping = (reason: Reason, what: 'all' | readonly Account[] = []): Kept => ({
      reason,
      lack,
      hasAllQuota: what === 'all',
      accounts: what === 'all' ? [] : what,
    });
    if (assignment.variant.prefersUntil !== undefined && assignment.lacking.length === 0)
      this.nodes.patience.noteWaiting(turn.unit);
    if (coming) {
      this.quota.take(assignment.charges);
      yield* this.nodes.keepComing(turn, assignment, coming.seats);
      return keeping({ code: coming.hasVictims ? 'Reclaiming' : 'RoomBeingFreed' }, 'all');
    }
    if (this.#notesUnmet) this.unmet.push({ unit: turn.unit, lack });
    const lacking = this.shortagesOf(assignment);
    // A limit of the unit's own comes first, since no room in the pool would end that wait.
    const shortage = lacking.find(({ account }) => !isShared(account)) ?? lacking[0];
    if (shortage) {
      const accounts = this.#keepAccounts(turn, assignment, lacking);
      return keeping(
        { ...this.#whyLacking(shortage, turn), ...underSharing(turn, lack, isShared(shortage.account)) },
        accounts,
      );
    }
    if (standing !== 'borrower' || !unplaced || keepsRoomAsBorrower(lack))
      return keeping(yield* this.#keepQuotaAndNodes(turn, lack), 'all');
    if (unplaced.isBehind) return keeping(behindForNodes(unplaced));
    // While it waits only by its own choice, its team's later units may have what it passes over.
    const topology = yield* this.#domainLackedBy(turn, assignment);
    if (topology?.until === undefined) this.nodes.keepFromBorrowers(team, unplaced.need);
    return keeping({
      code: 'LacksNodes',
      ...nodeShortageOf({ ...unplaced, topology }, assignment.needs.length),
      ...underSharing(turn, lack),
    });
  }

  #keepAccounts(turn: Turn, assignment: Assignment, lacking: readonly QuotaShortage[]): Account[] {
    const { standing, team } = turn;
    // One that is too large ever to be lent holds up nobody.
    const isTooLarge = ({ account, requested }: QuotaShortage) =>
      keptFrom(turn, account) > 0n && requested + keptFrom(turn, account) > this.quota.limit(account);
    if (lacking.some(isTooLarge)) return [];
    const accounts = worthKeeping(lacking, turn.unit).map(({ account }) => account);
    if (standing === 'borrower') for (const { key } of accounts) this.#keptFrom(team).add(key);
    // Who gets a pool's room is for the fair order to say.
    const own = accounts.filter((account) => !isShared(account));
    const totals = own.flatMap((account) => this.#keepAccount(account, assignment) ?? []);
    return [...new Set([...(standing === 'borrower' ? accounts : own), ...totals])];
  }

  /** The room of a model is of no use without as much of its profile's total. That is set aside too, and returned. */
  #keepAccount(account: Account, { charges, variant }: Assignment): Account | undefined {
    const isNew = !this.#kept.has(account.key);
    this.#kept.add(account.key);
    if (isNew) this.revision++;
    const room = larger(0n, -this.quota.overdraft(account));
    for (const { account: total, key } of charges) {
      const amount = costInTotal({ account, amount: room }, total, variant.context);
      if (amount === undefined) continue;
      if (isNew) this.quota.setAside([{ account: total, key, amount }]);
      return total;
    }
    return undefined;
  }

  /** A unit keeps its quota while it waits for nodes or victims, or those behind it would use that up meanwhile. */
  *#keepQuotaAndNodes(turn: Turn, lack: Lack): Pausable<Reason> {
    const { assignment, unplaced, obstacle } = lack;
    const { cost, charges, needs } = assignment;
    const after = turn.standing === 'inOrder' ? undefined : this.quota.after(charges);
    const over =
      after &&
      cost.find(({ account }) => isShared(account) && after.overdraft(account, keptFrom(turn, account)) > 0n);
    const inPool = over && this.#whyLacking(shortageIn(over, this.quota, after), turn);
    if (lack.isFirstBorrower) this.quota.setAside(charges);
    else this.quota.take(charges);
    this.revision++;
    const isBehind =
      unplaced &&
      !obstacle &&
      (unplaced.isBehind ?? (needs.length === 1 && (yield* this.nodes.fitsKeptRoom(unplaced.need))));
    const topology = isBehind ? undefined : yield* this.#domainLackedBy(turn, assignment);
    const kept = isSelfInflicted(obstacle) ? undefined : yield* this.nodes.keep(turn, assignment);
    if (isBehind) return behindForNodes(unplaced);
    const homeless = kept ?? unplaced;
    const onNodes: RoomReason | undefined = homeless && {
      code: 'LacksNodes',
      ...nodeShortageOf({ ...homeless, topology }, needs.length),
      ...(kept && keptNodesOf(needs)),
    };
    // Evictions would make room in the pool, so the cause is what they cannot give back of a node.
    const isDownToNodes = obstacle?.code === 'NoVictims' && homeless?.lacks !== undefined;
    const inPoolIfCause = isDownToNodes ? undefined : inPool;
    return { ...(inPoolIfCause ?? onNodes ?? { code: 'BehindForQuota' }), ...underSharing(turn, lack) };
  }

  *#domainLackedBy({ unit }: Turn, assignment: Assignment): Pausable<DomainShortage | undefined> {
    const racks = assignment.needs.some(({ levels }) => levels) ? yield* this.nodes.racks() : undefined;
    return racks && (yield* racks.lackedBy(unit, assignment));
  }

  isKeptFromBorrowers(team: Account | undefined, { key }: Account): boolean {
    return this.#keptFrom(team).has(key);
  }

  #keptFrom(team: Account | undefined): Set<string> {
    return getOrCreate(this.#keptFromBorrowers, team, () => new Set<string>());
  }

  #whyLacking({ account, requested, growth }: QuotaShortage, turn: Turn): RoomReason {
    const { snapshot } = this;
    const used = snapshot.ledger.tallyWithHolds(account).total;
    const [room, kept] = [this.quota.limit(account) - used, keptFrom(turn, account)];
    if (growth <= room && growth + kept > room)
      return {
        code: 'KeptFree',
        account: describeAccount(account),
        amount: snapshot.quota.policies.format(account.type, kept),
      };
    if (growth <= room)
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
