// A webhook configuration is one object of at most 1.5 MiB, and each condition at most 100,000 characters. So hooks share what they can.
import { PHASES } from '../admission/admit.ts';
import { getOrCreate, groupBy } from '../api/collections.ts';
import { kindKey } from '../api/resource.ts';
import { requirementsOf, type LabelSelector } from '../api/selector.ts';
import { canonicalJson } from '../api/text.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import { unionOf, type Hook } from './hooks.ts';
import { anyOf, type DeviceNames } from './match-conditions.ts';

/** Past this many namespace selectors, hooks that fail open share one webhook. It may be called for more than they govern. */
const MAX_OPEN_SELECTORS = 8;

/** Stands for any devices, to tell which conditions have the same form. */
const PLACEHOLDER: DeviceNames = { extendedResources: ['?'], deviceClasses: ['?'], drivers: ['?'] };

/** A selector for every namespace that any of these selects: it asks only for the labels that they all need. */
function widened(selectors: readonly (LabelSelector | undefined)[]): LabelSelector {
  const [first = [], ...rest] = selectors.map((selector) =>
    requirementsOf(selector).flatMap(({ key, operator }) =>
      operator === 'In' || operator === 'Exists' ? [key] : [],
    ),
  );
  const common = [...new Set(first)].filter((key) => rest.every((keys) => keys.includes(key)));
  return { matchExpressions: common.map((key) => ({ key, operator: 'Exists' })) };
}

/** The selector that some policies have in common, or else one that is wider than them all. */
export function selectorCovering(policies: readonly CompiledPolicy[]): LabelSelector | undefined {
  const selectors = policies.map(({ namespaceSelector }) => namespaceSelector);
  return new Set(selectors.map(canonicalJson)).size === 1 ? selectors[0] : widened(selectors);
}

export interface MergedHook extends Pick<Hook, 'phase' | 'resource' | 'subresources'> {
  selector: LabelSelector | undefined;
  condition: string;
}

function merged(hooks: [Hook, ...Hook[]], selector: LabelSelector | undefined): MergedHook {
  const forms = groupBy(hooks, ({ condition }) => condition(PLACEHOLDER));
  const conditions = [...forms.values()].map((alike) =>
    alike[0].condition(unionOf(alike.flatMap(({ devices }) => devices ?? []))),
  );
  const [{ phase, resource }] = hooks;
  return {
    phase,
    resource,
    selector,
    subresources: [...new Set(hooks.flatMap((hook) => hook.subresources))],
    condition: anyOf(conditions),
  };
}

/** Merges hooks into as few as their selectors allow, so that a request makes as few calls as it can. */
export function mergeHooks(hooks: readonly Hook[]): MergedHook[] {
  const keys = new Map<CompiledPolicy, string>();
  const keyOf = ({ policy }: Hook) =>
    getOrCreate(keys, policy, () => canonicalJson(policy.namespaceSelector ?? {}));
  return [...groupBy(hooks, ({ phase, resource }) => `${phase} ${kindKey(resource)}`).values()].flatMap(
    (alike) => {
      const bySelector = [...groupBy(alike, keyOf).values()];
      const selectorOf = ([first]: [Hook, ...Hook[]]) => first.policy.namespaceSelector;
      return bySelector.length > MAX_OPEN_SELECTORS && !PHASES[alike[0].phase].failsClosed
        ? [merged(alike, widened(bySelector.map(selectorOf)))]
        : bySelector.map((group) => merged(group, selectorOf(group)));
    },
  );
}
