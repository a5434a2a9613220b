import type { Phase } from '../admission/admit.ts';
import { DRA_CLAIM, DRA_CLAIMS, POD, PODS, type Resource } from '../api/resource.ts';
import { WORKLOADS } from '../api/workload-kinds.ts';
import type { Profile } from '../devices/profile.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import type { ClaimPolicy } from '../quota/creation-policy.ts';
import type { View } from '../state/view.ts';
import { reservesDevices } from '../terms/device-use.ts';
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

/** Whether some reservation names a workload. Only then can a pod with a controller need terms for that reason. */
export const hasWorkloadReservation = ({ quotaClaims, policies }: View): boolean =>
  [...quotaClaims.handWritten].some(
    ({ handWritten, target }) =>
      handWritten && target && target.kind !== POD && reservesDevices(handWritten, policies),
  );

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
  // The queue steers the pods that it releases, so its own updates need no mutation.
  const mutable = allOf([
    `!(${when.fromBerth(view.installation)})`,
    anyOf([IS_CREATE, when.SPEC_CHANGES, reserved]),
  ]);
  const uses = allOf(profiles.map((profile) => when.podUses('object.spec', profile, view.inventory)));
  const prepaid = hasWorkloadReservation(view) ? [`!(${when.NO_CONTROLLER})`] : [];
  const pods = [
    hook(
      'mutate',
      PODS,
      allOf([
        ...(changesPods ? [] : [anyOf([`!(${IS_CREATE})`, when.HAS_RESERVED_KEYS, ...prepaid])]),
        uses,
        mutable,
      ]),
    ),
    hook(
      phase,
      PODS,
      allOf([uses, anyOf([IS_CREATE, when.LIFTS_LAST_GATE, when.LIFTS_GATE_WITH_TERMS, reserved])]),
    ),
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
      resource.template ? uses(['object', ...resource.template, 'spec'].join('.')) : 'true',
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

/** Any new pod that uses an enforcing profile may get terms from the policy. The profile's own hooks validate them. */
function workloadPolicyHook({ policies, inventory }: View, policy: CompiledPolicy): Hook {
  const enforcing = policies.chargingProfiles.filter(({ whenExhausted }) => whenExhausted !== 'Warn');
  const uses = anyOf(enforcing.map(({ profile }) => when.podUses('object.spec', profile, inventory)));
  return { phase: 'mutate', resource: PODS, policy, subresources: [''], condition: allOf([IS_CREATE, uses]) };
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
    ...policyCache.activeWorkloadPolicies.map((policy) => workloadPolicyHook(view, policy)),
  ];
}
