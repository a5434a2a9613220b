import type { Phase } from '../admission/admit.ts';
import { DRA_CLAIM, DRA_CLAIMS, PODS, type Resource } from '../api/resource.ts';
import type { Profile } from '../devices/profile.ts';
import type { ClaimPolicy } from '../quota/creation-policy.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import { WORKLOADS } from '../quota/workload.ts';
import type { View } from '../state/view.ts';
import * as when from './match-conditions.ts';

const { allOf, anyOf, IS_CREATE } = when;

/**
 * One reason for the API server to call Berth. Hooks with the same phase, resource and namespace selector are
 * merged into one webhook.
 */
export interface Hook {
  phase: Phase;
  resource: Resource;
  policy: CompiledPolicy;
  subresources: string[];
  condition: string;
}

function deviceHooks(
  view: View,
  policy: CompiledPolicy,
  profiles: readonly Profile[],
  phase: Phase,
  changesPods = true,
): Hook[] {
  const hook = (at: Phase, resource: Resource, condition: string, subresources = ['']): Hook => ({
    phase: at,
    resource,
    policy,
    subresources,
    condition,
  });
  const reserved = allOf([when.RESERVED_KEYS_CHANGE, when.notFromAgent(view.installation)]);
  const mutable = anyOf([IS_CREATE, when.SPEC_CHANGES, reserved]);
  const uses = allOf(profiles.map((profile) => when.podUses('object.spec', profile, view.inventory)));
  const pods = [
    hook(
      'mutate',
      PODS,
      allOf([...(changesPods ? [] : [anyOf([`!(${IS_CREATE})`, when.HAS_RESERVED_KEYS])]), uses, mutable]),
    ),
    hook(phase, PODS, allOf([uses, anyOf([IS_CREATE, when.LIFTS_LAST_GATE, reserved])])),
  ];
  if (!profiles.every(({ hasDra }) => hasDra) || !view.kinds.get(DRA_CLAIM)?.served) return pods;

  const requests = allOf(profiles.map(when.draClaimRequests));
  const ours = anyOf([requests, allOf(profiles.map(when.draClaimAllocates))]);
  const guarded = anyOf([IS_CREATE, reserved, when.OWNER_CHANGES, when.REMOVES_DELETE_PROTECTION]);
  const onClaim = allOf([
    when.onSubresource(''),
    anyOf([allOf([ours, guarded]), when.EXTENDED_RESOURCE_ANNOTATION_CHANGES]),
  ]);
  const onStatus = allOf([when.onSubresource('status'), ours, when.ALLOCATES]);
  return [
    ...pods,
    hook('mutate', DRA_CLAIMS, allOf([requests, mutable])),
    hook(phase, DRA_CLAIMS, anyOf([onClaim, onStatus]), ['', 'status']),
  ];
}

function workloadHooks(policy: CompiledPolicy, uses: (podSpec: string) => string): Hook[] {
  return [...WORKLOADS.values()].map((resource) => ({
    phase: 'advise',
    resource,
    policy,
    subresources: [''],
    condition: allOf([
      when.NO_CONTROLLER,
      anyOf([IS_CREATE, when.SPEC_CHANGES]),
      uses(['object', ...resource.spec, 'template.spec'].join('.')),
    ]),
  }));
}

function policyHooks(view: View, policy: ClaimPolicy): Hook[] {
  const resource = view.kinds.get(policy.triggerKind)?.served;
  if (!resource) return [];
  const subresources = ['', ...resource.subresources.filter((name) => name === 'scale' || name === 'resize')];
  const condition = allOf([
    anyOf(subresources.map(when.onSubresource)),
    `!(${when.ONLY_REMOVES_FINALIZERS})`,
  ]);
  const phase = policy.whenExhausted === 'Warn' ? 'advise' : 'validate';
  const workloads = resource.kind === PODS.kind && !resource.group ? workloadHooks(policy, () => 'true') : [];
  return [{ phase, resource, policy, subresources, condition }, ...workloads];
}

/** Every hook that the policies in force need. */
export function hooksOf(view: View): Hook[] {
  const { policies, policyCache, inventory } = view;
  return [
    ...policies.profiles.flatMap((policy) => {
      const charges = policy.types.length > 0;
      const phase = charges && policy.whenExhausted !== 'Warn' ? 'validate' : 'advise';
      const workloads = charges
        ? workloadHooks(policy, (spec) => when.podUses(spec, policy.profile, inventory))
        : [];
      // A profile that does not steer, queue or add tolerations never changes a new pod, so those pods skip
      // the mutating call.
      const steersOrQueues =
        phase === 'validate' && (policy.types.length > 1 || policy.whenExhausted === 'Queue');
      const changesPods = steersOrQueues || Boolean(policy.profile.spec.tolerations?.length);
      return [...deviceHooks(view, policy, [policy.profile], phase, changesPods), ...workloads];
    }),
    ...policyCache.activeLocalityPolicies.flatMap((policy) =>
      deviceHooks(view, policy, policy.profiles, policy.spec.mode === 'Require' ? 'require' : 'advise'),
    ),
    ...[...policies.claimPolicies.values()].flat().flatMap((policy) => policyHooks(view, policy)),
  ];
}
