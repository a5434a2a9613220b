import type { Phase } from '../admission/admit.ts';
import { DRA_CLAIM, DRA_CLAIMS, POD, PODS, type Resource } from '../api/resource.ts';
import { WORKLOADS } from '../api/workload-kinds.ts';
import { JOBS } from '../api/workload-marks.ts';
import type { Profile } from '../devices/profile.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import type { ClaimPolicy } from '../quota/creation-policy.ts';
import type { PoliciesInForce } from '../state/policy-cache.ts';
import type { View } from '../state/view.ts';
import { reservesDevices } from '../terms/device-use.ts';
import * as when from './match-conditions.ts';
import type { DeviceNames } from './match-conditions.ts';

/** What decides the hooks. Usage and limits do not. */
export type HookSources = Pick<
  View,
  'installation' | 'kinds' | 'policyCache' | 'policies' | 'inventory' | 'quotaClaims'
>;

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
  /**
   * Gives the CEL match condition. Hooks of one webhook whose conditions differ only in their devices are
   * merged, so it may be called with more than its own `devices`.
   */
  condition: (devices: DeviceNames) => string;
  devices?: DeviceNames;
}

/** Whether some reservation names a workload. Only then can a pod with a controller need terms for that reason. */
export const hasWorkloadReservation = ({ quotaClaims, policies }: HookSources): boolean =>
  [...quotaClaims.handWritten].some(
    ({ handWritten, target }) =>
      handWritten && target && target.kind !== POD && reservesDevices(handWritten, policies),
  );

/**
 * The hooks for pods and DRA claims that use the devices of `profile`, and of every one of `partners` too.
 * Without `changesPods`, a new pod goes to `/mutate` only if it has reserved keys, or if `prepays` says that
 * some reservation names a workload and the pod has a controller.
 */
function deviceHooks(
  view: HookSources,
  policy: CompiledPolicy,
  [profile, ...partners]: readonly Profile[],
  phase: Phase,
  { changesPods = true, prepays = false } = {},
): Hook[] {
  if (!profile) return [];
  const hook = (at: Phase, resource: Resource, condition: Hook['condition'], subresources = ['']): Hook => ({
    phase: at,
    resource,
    policy,
    subresources,
    condition,
    devices: profile.spec,
  });
  const ofAll = (test: (devices: DeviceNames) => string) => (devices: DeviceNames) =>
    allOf([devices, ...partners.map(({ spec }) => spec)].map(test));
  const reserved = allOf([when.RESERVED_KEYS_CHANGE, when.notFromAgent(view.installation)]);
  // The queue steers the pods that it releases, so its own updates need no mutation.
  const mutable = allOf([
    `!(${when.fromBerth(view.installation)})`,
    anyOf([IS_CREATE, when.SPEC_CHANGES, reserved]),
  ]);
  const uses = ofAll((devices) => when.podUses('object.spec', devices, view.inventory));
  const mayChange = changesPods
    ? []
    : [
        anyOf([
          `!(${IS_CREATE})`,
          when.HAS_RESERVED_KEYS,
          when.HAS_POD_GROUP,
          ...(prepays ? [`!(${when.NO_CONTROLLER})`] : []),
        ]),
      ];
  const mayRaise = anyOf([IS_CREATE, when.LIFTS_LAST_GATE, when.LIFTS_GATE_WITH_TERMS, reserved]);
  const pods = [
    hook('mutate', PODS, (devices) => allOf([...mayChange, uses(devices), mutable])),
    hook(phase, PODS, (devices) => allOf([uses(devices), mayRaise])),
  ];
  if (![profile, ...partners].every(({ hasDra }) => hasDra) || !view.kinds.get(DRA_CLAIM)?.served)
    return pods;

  const requests = ofAll(when.draClaimRequests);
  const guarded = anyOf([IS_CREATE, reserved, when.OWNER_CHANGES, when.REMOVES_DELETE_PROTECTION]);
  const onClaimOrStatus = (devices: DeviceNames) => {
    const ours = anyOf([requests(devices), ofAll(when.draClaimAllocates)(devices)]);
    return anyOf([
      allOf([
        when.onSubresource(''),
        anyOf([allOf([ours, guarded]), when.EXTENDED_RESOURCE_ANNOTATION_CHANGES]),
      ]),
      allOf([when.onSubresource('status'), ours, when.ALLOCATES]),
    ]);
  };
  return [
    ...pods,
    hook('mutate', DRA_CLAIMS, (devices) => allOf([requests(devices), mutable])),
    hook(phase, DRA_CLAIMS, onClaimOrStatus, ['', 'status']),
  ];
}

/** Without `devices`, they are for every workload. */
function workloadHooks({ inventory }: HookSources, policy: CompiledPolicy, devices?: DeviceNames): Hook[] {
  return [...WORKLOADS.values()].map((resource) => ({
    phase: 'advise',
    resource,
    policy,
    subresources: [''],
    devices,
    condition: (all) =>
      allOf([
        when.NO_CONTROLLER,
        anyOf([IS_CREATE, when.SPEC_CHANGES]),
        resource.template && devices
          ? when.podUses(['object', ...resource.template, 'spec'].join('.'), all, inventory)
          : 'true',
      ]),
  }));
}

/** For the new Jobs that may need the rule that ignores evictions. `mayBeEvicted` is a further condition. */
const jobHook = (
  { inventory }: HookSources,
  policy: CompiledPolicy,
  devices: DeviceNames,
  mayBeEvicted = 'true',
): Hook => ({
  phase: 'mutate',
  resource: JOBS,
  policy,
  subresources: [''],
  devices,
  condition: (all) =>
    allOf([IS_CREATE, mayBeEvicted, when.podUses('object.spec.template.spec', all, inventory)]),
});

function policyHooks(view: HookSources, policy: ClaimPolicy): Hook[] {
  const resource = view.kinds.get(policy.triggerKind)?.served;
  if (!resource) return [];
  const subresources = ['', ...resource.subresources.filter((name) => name === 'scale' || name === 'resize')];
  const condition = () =>
    allOf([anyOf(subresources.map(when.onSubresource)), `!(${when.ONLY_REMOVES_FINALIZERS})`]);
  const phase = policy.whenExhausted === 'Warn' ? 'advise' : 'validate';
  return [
    { phase, resource, policy, subresources, condition },
    ...(policy.triggerKind === POD ? workloadHooks(view, policy) : []),
  ];
}

export function unionOf(all: readonly DeviceNames[]): DeviceNames {
  const names = (field: keyof DeviceNames) => [...new Set(all.flatMap((one) => one[field] ?? []))];
  return {
    extendedResources: names('extendedResources'),
    deviceClasses: names('deviceClasses'),
    drivers: names('drivers'),
  };
}

/** Any new pod that uses an enforcing profile may get terms from a policy. The profile's own hooks validate them. */
function workloadPolicyHooks(view: HookSources, { policies, workloadPolicies }: PoliciesInForce): Hook[] {
  const devices = unionOf(policies.enforcingProfiles.map(({ profile }) => profile.spec));
  const condition = (all: DeviceNames) =>
    allOf([IS_CREATE, when.podUses('object.spec', all, view.inventory)]);
  return workloadPolicies.flatMap((policy): Hook[] => {
    const { preemptible, together, maxPendingTime } = policy.spec;
    return [
      { phase: 'mutate', resource: PODS, policy, subresources: [''], condition, devices },
      ...(preemptible || together || maxPendingTime ? [jobHook(view, policy, devices)] : []),
    ];
  });
}

/** Every hook that these policies need. */
export function hooksOf(view: HookSources, inForce = view.policyCache.inForce): Hook[] {
  const { policies, localityPolicies } = inForce;
  const prepays = hasWorkloadReservation(view);
  return [
    ...policies.profiles.flatMap((policy) => {
      const charges = policy.types.length > 0;
      const phase = charges && policy.whenExhausted !== 'Warn' ? 'validate' : 'advise';
      const workloads = charges ? workloadHooks(view, policy, policy.profile.spec) : [];
      const jobs =
        phase === 'validate' ? [jobHook(view, policy, policy.profile.spec, when.JOB_ASKS_FOR_TERMS)] : [];
      // A profile that does not steer, queue or add tolerations never changes a new pod, so those pods skip
      // the mutating call.
      const steersOrQueues =
        phase === 'validate' &&
        (policy.profile.costsDifferByModel ||
          policy.whenExhausted === 'Queue' ||
          policy.profile.spec.nodePool === 'Fixed' ||
          policy.sharing !== undefined);
      const changesPods = steersOrQueues || Boolean(policy.profile.spec.tolerations?.length);
      return [
        ...deviceHooks(view, policy, [policy.profile], phase, { changesPods, prepays }),
        ...workloads,
        ...jobs,
      ];
    }),
    ...localityPolicies.flatMap((policy) =>
      deviceHooks(view, policy, policy.profiles, policy.spec.mode === 'Require' ? 'require' : 'advise'),
    ),
    ...[...policies.claimPolicies.values()].flat().flatMap((policy) => policyHooks(view, policy)),
    ...workloadPolicyHooks(view, inForce),
  ];
}
