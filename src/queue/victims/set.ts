import { getOrCreate, groupBy } from '../../api/collections.ts';
import type { DisruptionBudget } from '../../api/disruption-budget.ts';
import type { Pausable } from '../../api/pausable.ts';
import { nameKey } from '../../api/resource.ts';
import { inEveryType, sharesOf, teamOf, type Account } from '../../quota/account.ts';
import { ratioOf } from '../../quota/fair-order.ts';
import type { Capacity } from '../capacity.ts';
import type { Allocation } from '../nodes/free-room.ts';
import type { NodeRoom } from '../nodes/room.ts';
import { SpentDisruptions } from './disruption-budgets.ts';
import type { Loan } from './loans.ts';
import type { Want } from './want.ts';

const add = <K>(sums: Map<K, bigint>, key: K, amount: bigint) =>
  sums.set(key, (sums.get(key) ?? 0n) + amount);

/** The loans that one plan has chosen as victims, and what that does to pools, teams, nodes and PodDisruptionBudgets. */
export class VictimSet {
  /** Absent until `findOnNodes`. */
  nodes?: NodeRoom;
  readonly #chosen = new Set<Loan>();
  /** By account key: the room that is on its way, for units that have already been counted against it. */
  readonly #coming = new Map<string, bigint>();
  /** By the key of a share's account: its use that is ending, or has been chosen for eviction. */
  readonly #leaving = new Map<string, bigint>();
  readonly #disruptions: SpentDisruptions;
  readonly #allocations = new Map<Loan, Allocation[]>();
  readonly #likeness = new Map<Loan, string>();
  readonly #inEveryType = new Map<string, Account[]>();
  readonly #byNode = new Map<string, Loan[]>();

  constructor(
    readonly loans: ReadonlyMap<string, Loan>,
    readonly capacity: Capacity,
  ) {
    this.#disruptions = new SpentDisruptions(capacity.snapshot);
    for (const loan of loans.values()) if (loan.isEnding) this.#noteLeaving(loan, 1);
  }

  /** Finds what each loan has on the nodes. Only a search for a unit that needs nodes has to know that. */
  *findOnNodes(): Pausable<void> {
    const nodes = this.nodes ? undefined : (this.nodes = yield* this.capacity.nodes.room());
    if (!nodes) return;
    nodes.beginEvicting();
    for (const loan of this.loans.values()) {
      if (!this.has(loan))
        this.#allocations.set(
          loan,
          loan.entries.flatMap((entry) => nodes.occupancy.allocationsOf(entry)),
        );
      for (const node of new Set(this.allocationsOf(loan).map((one) => one.node)))
        getOrCreate(this.#byNode, node, (): Loan[] => []).push(loan);
      yield;
    }
  }

  /** What its pods have, and what is kept for those that its group lacks. */
  allocationsOf(loan: Loan): Allocation[] {
    const [ofPods, kept] = [this.#allocations.get(loan), this.capacity.nodes.keptForGroup(loan.key)];
    return ofPods && kept.length > 0 ? [...ofPods, ...kept] : (ofPods ?? []);
  }

  /** The loans on a node, and those with devices that every node can reach. */
  on(node: string): Loan[] {
    return [...(this.#byNode.get(node) ?? []), ...(this.#byNode.get('') ?? [])];
  }

  coming(account: Account): bigint {
    return this.#coming.get(account.key) ?? 0n;
  }

  has(loan: Loan): boolean {
    return this.#chosen.has(loan);
  }

  /** A share, and its use once the victims have gone. If it is the claimant's own, that counts. */
  useOf(account: Account, { ownUse }: Pick<Want, 'ownUse'>): { use: bigint; share: bigint } {
    const { snapshot, quota } = this.capacity;
    const use = ownUse.get(account.key) ?? snapshot.quota.useOf(account)?.total ?? 0n;
    return { use: use - (this.#leaving.get(account.key) ?? 0n), share: quota.limit(account) };
  }

  isAboveShare(account: Account | undefined, want: Want): boolean {
    const { use = 0n, share = 0n } = account ? this.useOf(account, want) : {};
    return use > share;
  }

  /** A consumer's use for its share in the type where that is highest, if need be `without` one more of its loans. */
  largestRatioOf(account: Account, want: Pick<Want, 'ownUse'>, without?: Loan): number {
    const accounts = getOrCreate(this.#inEveryType, account.key, () =>
      inEveryType(
        account,
        this.capacity.snapshot.quota.policies.profileOwning(account.type)?.profile.types ?? [],
      ),
    );
    const ratios = accounts.map((one) => {
      const { use, share } = this.useOf(one, want);
      const held = without?.frees.find(
        (charge) => charge.account.type === one.type && teamOf(charge.account),
      );
      return ratioOf(use - (held?.amount ?? 0n), share);
    });
    return Math.max(...ratios);
  }

  /** Loans that differ only in priority and age share a line, with the lowest and newest at the front. */
  linesOf(loans: Iterable<Loan>, differenceOf: (loan: Loan) => string = () => ''): Loan[][] {
    const keyOf = (loan: Loan) =>
      getOrCreate(this.#likeness, loan, () => this.#likenessOf(loan)) + differenceOf(loan);
    return [...groupBy(loans, keyOf).values()].map((line) =>
      line.sort((a, b) => a.priority - b.priority || b.startedAt - a.startedAt),
    );
  }

  #likenessOf(loan: Loan): string {
    const held = loan.frees.map(({ account, amount }) => account.key + String(amount));
    const budgets = [...this.#disruptions.of(loan)].map(
      ([{ metadata }, count]) => `${nameKey(metadata)} ${count}`,
    );
    return [loan.isEnding, loan.isOld, ...held, ...budgets].join();
  }

  /** `sign` is 1 to choose a loan as a victim, and -1 to spare it. With `node`, only that node's devices change, which is all that trying it needs. */
  change(loan: Loan, sign: 1 | -1, node?: string): void {
    const opposite = sign > 0 ? -1 : 1;
    this.#count(loan, sign);
    this.capacity.nodes.undoLog.record(() => {
      this.#count(loan, opposite);
    });
    for (const allocation of this.allocationsOf(loan))
      if (node === undefined || allocation.node === node || allocation.node === '')
        this.nodes?.later.change(allocation, opposite);
  }

  /** The budgets that could not bear this loan's eviction on top of the others. */
  exceededPdbs(loan: Loan): DisruptionBudget[] {
    return this.#disruptions.exceededBy(loan, this.#chosen.has(loan));
  }

  #count(loan: Loan, sign: 1 | -1): void {
    this.#chosen[sign > 0 ? 'add' : 'delete'](loan);
    for (const { account, amount } of loan.frees) add(this.#coming, account.key, amount * BigInt(sign));
    if (!loan.isEnding) this.#noteLeaving(loan, sign);
  }

  #noteLeaving(loan: Loan, sign: 1 | -1): void {
    for (const { account, amount } of loan.frees)
      for (const { key } of sharesOf(account)) add(this.#leaving, key, amount * BigInt(sign));
    // Pods that are being evicted, and do not show it yet, have still to be taken off their budgets.
    this.#disruptions.count(loan, sign);
  }
}
