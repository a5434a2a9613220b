// `berth.dev/priority` orders a team's own units, and must win it nothing in a line that it shares with other teams.
import { getOrCreate, groupBy } from '../api/collections.ts';
import { consumerKey, lineAccountOf } from '../quota/account.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import { claimAccounts, type PricingContext } from '../quota/price.ts';

export interface Prioritized {
  namespace: string;
  context: PricingContext;
  /** That of its PriorityClass, which counts between teams too. */
  priority: number;
  /** From `berth.dev/priority` or a WorkloadPolicy. It takes the other's place within its team. */
  ownPriority?: number;
}

export const priorityInTeam = ({ ownPriority, priority }: Prioritized): number => ownPriority ?? priority;

/** The consumer in whose line a namespace's units wait. One that every namespace pays into is no team. */
function teamIn({ namespace, context }: Prioritized): string {
  const profiles = enforcingProfiles(context);
  const policy = profiles.find(({ sharing }) => sharing) ?? profiles[0];
  const accounts = policy ? claimAccounts(policy.name, context) : [];
  const consumer = lineAccountOf(accounts.map((account) => ({ account })))?.consumer;
  const isEveryones = policy?.profile.spec.consumers?.some(
    ({ kind, name }) => kind === consumer?.kind && name === consumer.name,
  );
  return consumer && !isEveryones ? consumerKey(consumer) : namespace;
}

/** Moves each unit back to just behind those of its team that have a higher priority. None moves forward. */
export function behindOwnTeams<T extends Prioritized>(units: readonly T[]): readonly T[] {
  if (units.every(({ ownPriority }) => ownPriority === undefined)) return units;
  const teams = new Map<string, string>();
  const placed = units.map((unit, place) => ({ unit, place }));
  const byTeam = groupBy(placed, ({ unit }) => getOrCreate(teams, unit.namespace, () => teamIn(unit)));
  const moved = [...byTeam.values()].flatMap((own) => {
    let latest = 0;
    return own
      .sort((a, b) => priorityInTeam(b.unit) - priorityInTeam(a.unit))
      .map(({ unit, place }) => ({ unit, place: (latest = Math.max(latest, place)) }));
  });
  return moved.sort((a, b) => a.place - b.place).map(({ unit }) => unit);
}
