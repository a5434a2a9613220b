import TinyQueue from 'tinyqueue';
import type { UndoLog } from '../undo-log.ts';
import { lazy } from '../../api/collections.ts';
import { withoutPausing, type Pausable } from '../../api/pausable.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { amountsKey, ONE_UNIT } from '../../api/quantity.ts';
import { shareAt, sharesOf, type Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import { eligibleNodes } from '../nodes/filters.ts';
import type { Allocation } from '../nodes/free-room.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import { hardestFirst } from '../nodes/order.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Seat } from '../nodes/timetable.ts';
import { compareRanks, type Rank } from '../rank.ts';
import { freeNodes } from './by-domain.ts';
import type { Loan } from './loans.ts';
import { stillHolds } from './causes.ts';
import { bestRankOfAny, HARMS, harmsOf, rankOfAll, type Victim } from './harm.ts';
import { leastHarmful } from './least-harm.ts';
import { isCandidate, victimOf } from './rules.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';

/** The levels at which a loan counts in the claimant's own share. */
const ownLevelsOf = ({ frees }: Loan, { ownUse }: Want): number[] =>
  frees.flatMap(({ account }) =>
    sharesOf(account).flatMap(({ key }, level) => (ownUse.has(key) ? level : [])),
  );

interface NodeOption {
  node: NodeInfo;
  victims: Victim[];
  rank: Rank;
}

/** Finds the victims for one unit. It frees their room in the plan as it goes, so its caller makes a checkpoint first. */
export class VictimSearch {
  victims: Victim[] = [];
  readonly seats: Seat[] = [];

  readonly #usedNodes = lazy(() => new Set(this.seats.map(([, { node }]) => node)));

  constructor(
    private readonly want: Want,
    private readonly victimSet: VictimSet,
  ) {}

  /** Searches, and leaves the plan as it was. `read` sees the plan with the victims gone. Returns `undefined` if there is too little room. */
  static *suppose<T>(
    want: Want,
    victimSet: VictimSet,
    read: (found: VictimSearch) => T,
  ): Pausable<T | undefined> {
    const search = new VictimSearch(want, victimSet);
    const undo = search.#undoLog.checkpoint();
    const result = (yield* search.run([])) ? read(search) : undefined;
    undo();
    return result;
  }

  /** Returns whether there is enough room. `earlier` are the victims that an earlier plan chose for this unit. */
  *run(earlier: readonly Loan[]): Pausable<boolean> {
    for (const loan of earlier) this.#choose({ loan, harms: 0 });
    if (!this.#couldFreeQuota() || !(yield* this.#freeRoom())) return false;
    // An early victim may be needless once a later, larger one goes.
    for (const victim of this.victims.filter(({ cause }) => cause).reverse()) {
      if (this.#spareIfNeedless(victim.loan)) this.victims = this.victims.filter((one) => one !== victim);
      yield;
    }
    return true;
  }

  /**
   * A side that is above its share may evict only its own loans, and those may free neither the node nor the model that
   * it lacks. So if that fails, enough of them go to bring it within its share, and other sides' loans free those.
   */
  *#freeRoom(): Pausable<boolean> {
    const { want, victimSet } = this;
    const undo = this.#undoLog.checkpoint();
    if ((yield* this.#freeNodes()) && (yield* this.#freeQuota())) return true;
    const isOnlyTotal = want.needs.length === 0 && want.pools.length < 2;
    const levels = isOnlyTotal ? 0 : Math.max(...want.pools.map((pool) => sharesOf(pool).length));
    for (let level = levels - 1; level >= 0; level--) {
      undo();
      const above = () => want.pools.filter((pool) => victimSet.isAboveShare(shareAt(pool, level), want));
      const isOwn = ({ frees }: Loan, pool: Account) =>
        frees.some(({ account }) => shareAt(account, level)?.key === shareAt(pool, level)?.key);
      if (above().length === 0 || !(yield* this.#freeAccounts(above, isOwn))) continue;
      if ((yield* this.#freeNodes()) && (yield* this.#freeQuota())) return true;
    }
    return false;
  }

  /** A user's cap is no share, so it is no reason to evict what that user runs in another team. */
  #freedBy(loan: Loan): readonly Charge[] {
    const isOwn = loan.isEnding || ownLevelsOf(loan, this.want).includes(0);
    return isOwn ? loan.frees : loan.frees.filter(({ account }) => account.caps !== 'team');
  }

  /** Most searches that fail do so here, before any node is weighed. */
  #couldFreeQuota(): boolean {
    const { want, victimSet } = this;
    const short = new Map(
      want.overdrafts.map(({ account, amount }) => [account.key, amount - victimSet.coming(account)]),
    );
    const isEnough = () => [...short.values()].every((amount) => amount <= 0n);
    for (const loan of victimSet.loans.values()) {
      if (isEnough()) break;
      for (const { account, amount } of isCandidate(loan, want, victimSet) ? this.#freedBy(loan) : [])
        if (short.has(account.key)) short.set(account.key, (short.get(account.key) ?? 0n) - amount);
    }
    return isEnough();
  }

  /** The accounts that the victims so far leave short. */
  get #lacking(): Account[] {
    return this.want.overdrafts
      .filter(({ account, amount }) => amount > this.victimSet.coming(account))
      .map(({ account }) => account);
  }

  get #undoLog(): UndoLog {
    return this.victimSet.capacity.nodes.undoLog;
  }

  #choose(victim: Victim): void {
    this.victims.push(victim);
    this.#undoLog.record(() => this.victims.pop());
    this.victimSet.change(victim.loan, 1);
  }

  *#freeNodes(): Pausable<boolean> {
    const { want, victimSet, victims } = this;
    const { nodes } = victimSet;
    if (!nodes) return true;
    const free = (needs: readonly NodeNeed[]) => this.#freeNodesOf(needs, nodes);
    return yield* freeNodes({ want, victimSet, victims, free }, nodes.occupancy);
  }

  *#freeNodesOf(needs: readonly NodeNeed[], nodes: NodeRoom): Pausable<boolean> {
    for (const alike of yield* hardestFirst(needs, nodes.occupancy.inventory))
      if (!(yield* this.#freeNodesFor(alike, nodes))) return false;
    return true;
  }

  *#freeNodesFor(alike: readonly [NodeNeed, ...NodeNeed[]], nodes: NodeRoom): Pausable<boolean> {
    const [need] = alike;
    const open = new Map(eligibleNodes(need, nodes.occupancy.inventory).map((node) => [node.name, node]));
    const homeless = alike.toReversed();
    const fill = (node: NodeInfo) => {
      for (
        let next, found;
        (next = homeless.at(-1)) && (found = nodes.findLater(need, node));
        homeless.pop()
      ) {
        nodes.later.change(found, 1);
        this.seats.push([next, found]);
        this.#undoLog.record(() => this.seats.pop());
      }
    };
    const nodesOf = (victims: readonly Victim[]) =>
      victims
        .flatMap(({ loan }) => this.victimSet.allocationsOf(loan))
        .flatMap(({ node }) => open.get(node) ?? []);
    // The nodes that the last plan kept for the unit come first, then those of its victims, and then the fullest.
    for (const node of new Set([
      ...alike.flatMap((one) => open.get(one.node ?? '') ?? []),
      ...nodesOf(this.victims),
    ])) {
      fill(node);
      yield;
    }
    const withRoom: [NodeInfo, number][] = [];
    for (const node of homeless.length > 0 ? open.values() : []) {
      if (nodes.findLater(need, node)) withRoom.push([node, nodes.later.freeDevices(need, node)]);
      yield;
    }
    for (const [node] of withRoom.sort(([, a], [, b]) => a - b)) {
      if (homeless.length === 0) break;
      fill(node);
      yield;
    }
    if (homeless.length === 0) return true;

    const options = new TinyQueue<NodeOption>([], (a, b) => compareRanks(a.rank, b.rank));
    const optionOn = (node: NodeInfo) => withoutPausing(this.#optionOn(node, need, nodes));
    const weigh = (node: NodeInfo) => {
      const option = optionOn(node);
      if (option) options.push(option);
    };
    // Each starts with the best rank that it could have, and is weighed only if that comes first.
    for (const node of open.values()) {
      const rank = this.#bestRankOn(node, need, nodes);
      if (rank) options.push({ node, victims: [], rank });
      yield;
    }
    for (let best; homeless.length > 0 && (best = options.pop()); yield) {
      // Earlier evictions may also have changed what this node costs.
      const current = optionOn(best.node);
      if (!current) continue;
      if (compareRanks(current.rank, best.rank) > 0) {
        options.push(current);
        continue;
      }
      for (const victim of current.victims) this.#choose(victim);
      for (const node of new Set([current.node, ...nodesOf(current.victims)])) {
        fill(node);
        weigh(node);
      }
    }
    return homeless.length === 0;
  }

  #candidatesOn(node: NodeInfo, nodes: NodeRoom): Loan[] {
    const { want, victimSet } = this;
    return nodes.isHeld(node)
      ? []
      : victimSet.on(node.name).filter((loan) => isCandidate(loan, want, victimSet));
  }

  #bestRankOn(node: NodeInfo, need: NodeNeed, nodes: NodeRoom): Rank | undefined {
    const victims = this.#candidatesOn(node, nodes).flatMap(
      (loan) => victimOf(loan, this.want, this.victimSet) ?? [],
    );
    if (victims.length === 0) return undefined;
    const isWeighted = need.profile.spec.models?.some(({ weight }) => weight !== undefined);
    const lacking = isWeighted ? 0 : deviceCountOf(need) - nodes.later.freeDevices(need, node);
    return [
      0,
      Number(nodes.promises.isKept(node.name)),
      ...bestRankOfAny(victims, lacking * Number(ONE_UNIT)),
    ];
  }

  /** The victims that would make room for one more pod on a node. It leaves the node as it was. */
  *#optionOn(node: NodeInfo, need: NodeNeed, nodes: NodeRoom): Pausable<NodeOption | undefined> {
    const [{ want, victimSet }, { name }] = [this, node];
    const fits = () => nodes.findLater(need, node) !== undefined;
    const candidates = this.#candidatesOn(node, nodes);
    const asVictim = (loan: Loan) => victimOf(loan, want, victimSet);
    if (!candidates.some(asVictim)) return undefined;
    const undo = this.#undoLog.checkpoint();
    for (const loan of candidates) victimSet.change(loan, 1, name);
    const couldFit = fits();
    undo();
    if (!couldFit) return undefined;

    const loadOf = (loan: Loan) =>
      victimSet
        .allocationsOf(loan)
        .map((one) => (one.node === name ? amountsKey(one.load.requests) : ''))
        .join();
    const lines = victimSet.linesOf(candidates, loadOf);
    const chosen = yield* leastHarmful({ lines, node: name, isMet: fits, victimOf: asVictim }, victimSet);
    if (!chosen) return undefined;
    for (const { loan } of chosen) victimSet.change(loan, 1, name);
    // Drops each victim that the pod fits without, latest first.
    let needed = chosen;
    for (const { loan } of chosen.toReversed()) {
      const keep = this.#undoLog.checkpoint();
      victimSet.change(loan, -1, name);
      if (fits() && this.#areStillDue(needed, loan)) needed = needed.filter((one) => one.loan !== loan);
      else keep();
    }
    undo();
    // Where room is kept for another, its victims must make up for that too.
    const isKept = Number(nodes.promises.isKept(name));
    return {
      node,
      victims: needed,
      rank: [harmsOf(needed) & HARMS.overridesBudget, isKept, ...rankOfAll(needed)],
    };
  }

  *#freeQuota(): Pausable<boolean> {
    const holds = (loan: Loan, { key, caps }: Account) =>
      (caps === 'team' ? this.#freedBy(loan) : loan.frees).some(({ account }) => account.key === key);
    return this.#lacking.length === 0 || (yield* this.#freeAccounts(() => this.#lacking, holds));
  }

  /** Chooses victims, on any node, until no account is `lacking`. A loan `helps` in some of those. */
  *#freeAccounts(
    lacking: () => Account[],
    helps: (loan: Loan, account: Account) => boolean,
  ): Pausable<boolean> {
    const { victimSet } = this;
    let [short, want] = [lacking(), this.want];
    const isOfUse = (loan: Loan) => short.some((account) => helps(loan, account));
    const candidates = [...victimSet.loans.values()].filter(
      (loan) => isCandidate(loan, want, victimSet) && isOfUse(loan),
    );
    const goal = {
      lines: victimSet.linesOf(candidates),
      isMet: () => {
        short = lacking();
        // To be above its share of one model is no reason to lose another. A cap is on every model.
        const isLacked = ({ key }: Account) => short.some(({ shared }) => !shared || shared.pool === key);
        want = { ...want, lacked: want.pools.filter(isLacked) };
        return short.length === 0;
      },
      victimOf: (loan: Loan) => (isOfUse(loan) ? victimOf(loan, want, victimSet) : undefined),
    };
    const chosen = yield* leastHarmful(goal, victimSet);
    for (const victim of chosen ?? []) this.#choose(victim);
    return chosen !== undefined;
  }

  /** Whether the claimant has the right to its other victims without this one. Only one of its own side can matter. */
  #areStillDue(victims: readonly Victim[], spared: Loan): boolean {
    const { want, victimSet } = this;
    const isOwn = ownLevelsOf(spared, want).length > 0;
    return (
      !isOwn ||
      victims.every(({ loan, cause }) => !cause || loan === spared || stillHolds(cause, want, victimSet))
    );
  }

  #spareIfNeedless(loan: Loan): boolean {
    const { victimSet } = this;
    const isUsed = ({ node, load }: Allocation) =>
      node === '' || load.antiAffinity !== undefined || this.#usedNodes().has(node);
    if (victimSet.nodes?.later.areFree(victimSet.allocationsOf(loan).filter(isUsed)) === false) return false;
    const undo = this.#undoLog.checkpoint();
    victimSet.change(loan, -1);
    if (this.#lacking.length === 0 && this.#areStillDue(this.victims, loan)) return true;
    undo();
    return false;
  }
}
