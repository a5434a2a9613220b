// Every tool's quota is first read into limits, and Berth's objects are written from those.
import { groupBy } from '../../api/collections.ts';
import type { Consumer } from '../../api/fields.ts';
import type { StringMap } from '../../api/object.ts';
import { requirementsOf, type LabelSelector } from '../../api/selector.ts';
import { consumerKey } from '../../quota/account.ts';
import type { Note } from './conversion.ts';
import type { KueueTopology } from './kueue-kinds.ts';
import { measureKey, type Measure } from './measure.ts';
import type { Source } from './reading.ts';

export const NAME_LABEL = 'kubernetes.io/metadata.name';

/** The namespaces that have one of some values under a key. Consumers with the same key can share a policy. */
export interface KeyedNamespaces {
  field: 'labels' | 'annotations';
  key: string;
  values: string[];
}

export type Namespaces = KeyedNamespaces | { selector?: LabelSelector; annotations?: StringMap };

export const labelled = (key: string, values: string[]): KeyedNamespaces => ({
  field: 'labels',
  key,
  values,
});

/** The namespaces that match both, in the keyed form if they have one. */
export function selected(selector: LabelSelector | undefined, annotations: StringMap = {}): Namespaces {
  const [requirements, entries] = [requirementsOf(selector), Object.entries(annotations)];
  const [[requirement], [entry]] = [requirements, entries];
  if (requirements.length + entries.length === 1) {
    if (requirement?.operator === 'In') return labelled(requirement.key, requirement.values ?? []);
    if (entry?.[1]) return { field: 'annotations', key: entry[0], values: [entry[1]] };
  }
  return { selector, annotations };
}

/** The namespaces of several queues of one tool, which all have the same key, or of just one. */
export function union([first, ...rest]: readonly Namespaces[]): Namespaces | undefined {
  if (!first || !('key' in first)) return first;
  return { ...first, values: [first, ...rest].flatMap((one) => ('key' in one ? one.values : [])) };
}

export interface Payer extends Consumer {
  namespaces: Namespaces;
  /** Each of the namespaces has the limit to itself. */
  perNamespace?: boolean;
}

/** The part of an amount that is of one of Kueue's ResourceFlavors. */
export interface FlavorQuota {
  name: string;
  nodeLabels: StringMap;
  topology?: Source<KueueTopology>;
  amount: bigint;
}

/** What several queues have between them. */
export interface Pool extends Consumer {
  amount: bigint;
  flavors?: FlavorQuota[];
  /** The part of `amount` that is not lent. */
  keptFree?: bigint;
}

/** What a consumer in a pool is guaranteed, and the most that its preemptible pods may hold. */
export interface Share {
  share: bigint;
  flavorShares?: FlavorQuota[];
  borrowing: bigint;
}

/** An inner cohort or a parent queue. Its `amount` is the most that its queues can use together. */
export type Department = Pool & Share;

export interface Limit {
  measure: Measure;
  payer: Payer;
  /** The most that the payer can ever use, borrowing included. */
  amount: bigint;
  whenExhausted: 'Deny' | 'Queue' | 'Warn';
  /** `departments` are between the payer and the pool, the widest first. */
  lending?: Share & { pool: Pool; departments: Department[] };
  /** The parts of `amount`. */
  flavors?: FlavorQuota[];
}

export const total = (amounts: readonly bigint[]): bigint => amounts.reduce((sum, one) => sum + one, 0n);

/** Each quota applies by itself, but grants add up. So only the least of a consumer's limits on one thing is kept. */
export const strictest = (limits: readonly Limit[], note: Note): Limit[] =>
  [...groupBy(limits, ({ payer, measure }) => consumerKey(payer) + measureKey(measure)).values()].map(
    (same) => {
      const [{ payer, measure }] = same;
      if (same.length > 1)
        note(`${payer.kind} ${payer.name} limits ${measure.type} more than once; the least was taken`);
      return same.reduce((least, one) => (one.amount < least.amount ? one : least));
    },
  );
