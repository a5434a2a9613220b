import type { Phase } from '../admission/admit.ts';
import { DRA_CLAIM, DRA_CLAIMS, PODS, type Resource } from '../api/resource.ts';
import type { Profile } from '../devices/profile.ts';
import type { ClaimPolicy } from '../quota/creation-policy.ts';
import type { Source } from '../quota/source.ts';
import { WORKLOADS } from '../quota/workload.ts';
import type { View } from '../state/view.ts';
import * as when from './match-conditions.ts';

const { allOf, anyOf, IS_CREATE } = when;

/** One reason for the API server to call Berth. Hooks that differ only in their last three fields share a webhook. */
export interface Hook {
  phase: Phase;
  resource: Resource;
  source: Source;
  subresources: string[];
  condition: string;
}

function deviceHooks(
  view: View,
  source: Source,
  profiles: readonly Profile[],
  phase: Phase,
  changesPods = true,
): Hook[] {
  const hook = (at: Phase, resource: Resource, condition: string, subresources = ['']): Hook => ({
    phase: at,
    resource,
    source,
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

  const requests = allOf(profiles.map(when.claimRequests));
  const ours = anyOf([requests, allOf(profiles.map(when.claimHolds))]);
  const guarded = anyOf([IS_CREATE, reserved, when.OWNER_CHANGES, when.UNPROTECTS]);
  const onClaim = allOf([
    when.onSubresource(''),
    anyOf([allOf([ours, guarded]), when.SCHEDULERS_MARK_CHANGES]),
  ]);
  const onStatus = allOf([when.onSubresource('status'), ours, when.ALLOCATES]);
  return [
    ...pods,
    hook('mutate', DRA_CLAIMS, allOf([requests, mutable])),
    hook(phase, DRA_CLAIMS, anyOf([onClaim, onStatus]), ['', 'status']),
  ];
}

function workloadHooks(source: Source, uses: (podSpec: string) => string): Hook[] {
  return [...WORKLOADS.values()].map((resource) => ({
    phase: 'advise',
    resource,
    source,
    subresources: [''],
    condition: allOf([
      when.NO_CONTROLLER,
      anyOf([IS_CREATE, when.SPEC_CHANGES]),
      uses(['object', ...resource.spec, 'template.spec'].join('.')),
    ]),
  }));
}

function policyHooks(view: View, source: ClaimPolicy): Hook[] {
  const resource = view.kinds.get(source.governed)?.served;
  if (!resource) return [];
  const subresources = ['', ...resource.subresources.filter((name) => name === 'scale' || name === 'resize')];
  const condition = allOf([anyOf(subresources.map(when.onSubresource)), `!(${when.ONLY_FINALIZES})`]);
  const phase = source.whenExhausted === 'Warn' ? 'advise' : 'validate';
  const workloads = resource.kind === PODS.kind && !resource.group ? workloadHooks(source, () => 'true') : [];
  return [{ phase, resource, source, subresources, condition }, ...workloads];
}

/** Every hook that the rules in force need. */
export function hooksOf(view: View): Hook[] {
  const { policies, rules, inventory } = view;
  return [
    ...policies.profiles.flatMap((source) => {
      const charges = source.types.length > 0;
      const phase = charges && source.whenExhausted !== 'Warn' ? 'validate' : 'advise';
      const workloads = charges
        ? workloadHooks(source, (spec) => when.podUses(spec, source.profile, inventory))
        : [];
      // A plain budget has nothing to add to a new pod, which saves each one a call.
      const steersOrQueues =
        phase === 'validate' && (source.types.length > 1 || source.whenExhausted === 'Queue');
      const changesPods = steersOrQueues || Boolean(source.profile.spec.tolerations?.length);
      return [...deviceHooks(view, source, [source.profile], phase, changesPods), ...workloads];
    }),
    ...rules.localities.flatMap((source) =>
      deviceHooks(view, source, source.profiles, source.spec.mode === 'Require' ? 'require' : 'advise'),
    ),
    ...[...policies.claimPolicies.values()].flat().flatMap((source) => policyHooks(view, source)),
  ];
}
