import { lazy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NamespacedName } from '../../api/resource.ts';
import { teamOf, type Account } from '../../quota/account.ts';
import type { Obstacle } from '../reason.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { BINDING_TIME, isStuck } from '../unbound-pods.ts';
import type { VictimSearch } from './victim-search.ts';
import type { VictimSet, Waivers } from './victim-set.ts';

/** Whether it is the unit, or its own team, that keeps anything from being evicted for it. */
export const isSelfInflicted = (obstacle: Obstacle | undefined): boolean =>
  obstacle?.code === 'TeamHasStuckPod' || obstacle?.code === 'ReleaseWasRefused';

const consumerKeyOf = ({ consumer }: Account): string => JSON.stringify([consumer.kind, consumer.name]);

/** Says why no room can be made for an entitled unit, during one plan. */
export class Obstacles {
  readonly #blockingTeams = new Map<string, NamespacedName>();

  constructor(
    private readonly snapshot: QueueSnapshot,
    private readonly unboundSince: ReadonlyMap<string, number>,
  ) {}

  /** One of a team's PodDisruptionBudgets that this plan has found to block a reclaim. */
  blockingBudgetOf(team: Account): NamespacedName | undefined {
    return this.#blockingTeams.get(consumerKeyOf(team));
  }

  /** `team` is the key of the account of the claimant's team. */
  whyNoEviction(team: string, isBarred: boolean): Obstacle | undefined {
    const { snapshot } = this;
    if (snapshot.mayEvict === undefined) return { code: 'CheckingRight' };
    if (!snapshot.mayEvict) return { code: 'MayNotEvict' };
    if (!snapshot.disruptionBudgets) return { code: 'DisruptionBudgetsUnread' };
    if (isBarred) return { code: 'ReleaseWasRefused' };
    return this.#teamsWithStuckPods().has(team)
      ? { code: 'TeamHasStuckPod', seconds: BINDING_TIME / 1000 }
      : undefined;
  }

  /** Room that is made for such a team may well be wasted. Under `Autoscaled`, waiting for a node is normal. */
  readonly #teamsWithStuckPods = lazy(() => {
    const { snapshot } = this;
    const accounts = [...snapshot.unbound]
      .filter((pod) => isStuck(pod, this.unboundSince, snapshot.now))
      .flatMap((pod) => [pod, ...snapshot.draClaimsOf(pod)])
      .flatMap(({ price }) => price.lineItems.flatMap(({ charges }) => charges))
      .flatMap(({ account }) => teamOf(account) ?? []);
    return new Set(
      accounts
        .filter(({ type }) => snapshot.policies.profileOwning(type)?.profile.spec.nodePool !== 'Autoscaled')
        .map(({ key }) => key),
    );
  });

  /** Finds what protects the victims, by searching again without each protection. */
  *diagnose(searchWith: (waivers: Waivers) => VictimSearch, victimSet: VictimSet): Pausable<Obstacle> {
    const loans = [...victimSet.loans.values()];
    const hasBudgets = loans.some(({ namespace }) => this.snapshot.disruptionBudgets?.(namespace).length);
    if (hasBudgets) {
      const search = searchWith({ budgets: true });
      const blocking = (yield* search.run([]))
        ? search.victims.flatMap(({ loan, excess }) => {
            const team = excess && teamOf(excess.account);
            return team ? victimSet.exceededBudgets(loan).map((budget) => ({ team, budget })) : [];
          })
        : [];
      search.undo();
      const budgets = new Map(blocking.map(({ team, budget }) => [budget, team]));
      for (const [
        {
          metadata: { namespace, name },
        },
        team,
      ] of budgets)
        this.#blockingTeams.set(consumerKeyOf(team), { namespace, name });
      if (budgets.size > 0)
        return {
          code: 'DisruptionBudgets',
          budgets: [...budgets].map(
            ([
              {
                metadata: { namespace, name },
              },
              team,
            ]) => ({ namespace, name, team: team.consumer }),
          ),
        };
    }
    if (!loans.some(({ isYoung }) => isYoung)) return { code: 'NoVictims' };
    const search = searchWith({ age: true, budgets: hasBudgets });
    const wouldDo = yield* search.run([]);
    search.undo();
    return { code: wouldDo ? 'MinRunTime' : 'NoVictims' };
  }
}
