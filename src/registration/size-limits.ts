import { groupBy, lazy } from '../api/collections.ts';
import type { PoliciesInForce } from '../state/policy-cache.ts';
import { hooksOf, type HookSources } from './hooks.ts';
import { mergeHooks, type MergedHook } from './merging.ts';

/** The most that the API server's CEL parser takes. */
const MAX_CONDITION = 100_000;
/** etcd stores at most 1.5 MiB. The rest is a margin for policies that are applied at the same moment. */
const MAX_BYTES = 1_400_000;
/** What a stored webhook has beside its condition and selector: a caBundle, its rules, defaults and managed fields. */
const BYTES_PER_WEBHOOK = 3000;

function sizeOf(view: HookSources, inForce: PoliciesInForce) {
  const hooks = mergeHooks(hooksOf(view, inForce));
  const bytesOf = (some: MergedHook[]) =>
    some.reduce(
      (sum, { condition, selector }) =>
        sum + BYTES_PER_WEBHOOK + JSON.stringify([condition, selector]).length,
      0,
    );
  return {
    condition: Math.max(0, ...hooks.map(({ condition }) => condition.length)),
    bytes: Math.max(0, ...[...groupBy(hooks, ({ phase }) => phase === 'mutate').values()].map(bytesOf)),
  };
}

/** Why the webhook configurations could not be stored after an edit. An edit that makes them no larger is always allowed. */
export function whyUnregistrable(view: HookSources, next: PoliciesInForce): string | undefined {
  const { condition, bytes } = sizeOf(view, next);
  const before = lazy(() => sizeOf(view, view.policyCache.inForce));
  if (bytes > MAX_BYTES && bytes > before().bytes)
    return `Berth's webhook configuration would pass ${MAX_BYTES / 1e6} MB, which is all that etcd stores; policies that have the same namespaceSelector share their webhooks, so use fewer different ones`;
  if (condition > MAX_CONDITION && condition > before().condition)
    return `a webhook's match condition would pass ${MAX_CONDITION} characters, which is all that the API server takes; list fewer resource names and DeviceClasses, or use a wildcard`;
  return undefined;
}
