import TinyQueue from 'tinyqueue';
import type { UndoLog } from '../undo-log.ts';
import { groupBy, lazy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import type { Account } from '../../quota/account.ts';
import { eligibleNodes } from '../nodes/filters.ts';
import type { Allocation } from '../nodes/free-room.ts';
import type { NodeNeed } from '../nodes/need.ts';
import { hardestFirst } from '../nodes/order.ts';
import type { NodeRoom, Seat } from '../nodes/room.ts';
import { compareRanks, type Rank } from '../rank.ts';
import { freeNodes } from './by-domain.ts';
import type { Loan } from './loans.ts';
import { rankOf, rankOfAll, victimOf, type Victim, type Want } from './rules.ts';
import type { VictimSet } from './set.ts';

/** Loans that are ending are grouped apart from any team's. */
const teamKeyOf = ({ isEnding, frees }: Loan) => (isEnding ? '' : frees[0]?.account.shared?.shares[0].key);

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

  /** Returns whether there is enough room. `earlier` are the victims that an earlier plan chose for this unit. */
  *run(earlier: readonly Loan[]): Pausable<boolean> {
    for (const loan of earlier) this.#choose({ loan });
    if (!(yield* this.#freeNodes()) || !(yield* this.#freeQuota())) return false;
    // An early victim may be needless once a later, larger one goes.
    for (const victim of this.victims.filter(({ cause }) => cause).reverse()) {
      if (this.#spareIfNeedless(victim.loan)) this.victims = this.victims.filter((one) => one !== victim);
      yield;
    }
    return true;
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
    const weigh = (node: NodeInfo) => {
      const option = this.#optionOn(node, need, nodes);
      if (option) options.push(option);
    };
    for (const node of open.values()) {
      weigh(node);
      yield;
    }
    for (let best; homeless.length > 0 && (best = options.pop()); yield) {
      // Earlier evictions may have changed what this node costs.
      const current = this.#optionOn(best.node, need, nodes);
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

  /** The victims that would make room for one more pod on a node. It leaves the node as it was. */
  #optionOn(node: NodeInfo, need: NodeNeed, nodes: NodeRoom): NodeOption | undefined {
    const { want, victimSet } = this;
    const fits = () => nodes.findLater(need, node) !== undefined;
    const candidates = (nodes.isHeld(node) ? [] : victimSet.on(node.name)).flatMap(
      (loan) => victimOf(loan, want, victimSet) ?? [],
    );
    if (candidates.length === 0) return undefined;
    const changeIf = (loan: Loan, sign: 1 | -1, isGood: () => unknown): boolean => {
      const undo = this.#undoLog.checkpoint();
      victimSet.change(loan, sign, node.name);
      if (isGood()) return true;
      undo();
      return false;
    };
    const chooseInTurn = (loans: readonly Loan[], last?: ReadonlyMap<string | undefined, Loan>) => {
      const chosen: Victim[] = [];
      for (const loan of loans) {
        if (fits()) break;
        const [victim, later] = [victimOf(loan, want, victimSet), last?.get(teamKeyOf(loan)) ?? loan];
        if (victim && changeIf(loan, 1, () => later === loan || victimOf(later, want, victimSet)))
          chosen.push(victim);
      }
      return chosen;
    };

    const undo = this.#undoLog.checkpoint();
    const ranked = candidates.sort((a, b) => compareRanks(rankOf(a), rankOf(b))).map(({ loan }) => loan);
    let chosen = chooseInTurn(ranked);
    if (!fits() && chosen.length < ranked.length) {
      // Only a team's last victim may take it down to its share, so the most is freed if that is its largest.
      undo();
      const bySize = ranked.toSorted((a, b) => a.size - b.size);
      chosen = chooseInTurn(bySize, new Map(bySize.map((loan) => [teamKeyOf(loan), loan])));
    }
    // Drops each victim that the pod fits without, latest first.
    const needed = fits() && chosen.toReversed().filter(({ loan }) => !changeIf(loan, -1, fits));
    undo();
    if (!needed) return undefined;
    // Where room is kept for another, its victims must make up for that too.
    const isKept = Number(nodes.promises.isKept(node.name));
    return { node, victims: needed.reverse(), rank: [isKept, ...rankOfAll(needed)] };
  }

  *#freeQuota(): Pausable<boolean> {
    if (this.#lacking.length === 0) return true;
    // One list for each team, sorted so that its next victim is at the end.
    const lines = [...groupBy(this.victimSet.loans.values(), teamKeyOf).values()].map((loans): Loan[] =>
      loans.sort((a, b) => b.priority - a.priority || a.startedAt - b.startedAt),
    );
    for (let lacking; (lacking = this.#lacking).length > 0; yield) {
      const keys = new Set(lacking.map(({ key }) => key));
      const want = { ...this.want, pools: new Set(lacking.flatMap(({ shared }) => shared?.pool ?? [])) };
      let best: Victim | undefined;
      for (const line of lines) {
        // Fewer accounts lack room as victims go, so a loan that is of no use now never will be.
        for (let loan; (loan = line.at(-1)); line.pop()) {
          const victim =
            loan.frees.some(({ account }) => keys.has(account.key)) && victimOf(loan, want, this.victimSet);
          if (!victim) continue;
          if (!best || compareRanks(rankOf(victim), rankOf(best)) < 0) best = victim;
          break;
        }
      }
      if (!best) return false;
      this.#choose(best);
    }
    return true;
  }

  #spareIfNeedless(loan: Loan): boolean {
    const { victimSet } = this;
    const isUsed = ({ node, load }: Allocation) =>
      node === '' || load.antiAffinity !== undefined || this.#usedNodes().has(node);
    if (victimSet.nodes?.later.areFree(victimSet.allocationsOf(loan).filter(isUsed)) === false) return false;
    const undo = this.#undoLog.checkpoint();
    victimSet.change(loan, -1);
    if (this.#lacking.length === 0) return true;
    undo();
    return false;
  }
}
