// What a change of a namespace's labels does to its limits.
import { NAMESPACE } from '../../api/resource.ts';
import { listSome, pluralize } from '../../api/text.ts';
import type { Profile } from '../../devices/profile.ts';
import { withDraClaims } from '../../queue/snapshot.ts';
import { describePolicy } from '../../quota/compiled-policy.ts';
import { chargingProfilesIn } from '../../quota/fitting.ts';
import { namespaceOf, type Namespace } from '../../quota/namespace.ts';
import { isQueued } from '../../quota/usage-entry.ts';
import type { View } from '../../state/view.ts';
import type { Rule } from '../request.ts';
import { allowed, warned } from '../response.ts';
import { usesProfile } from './cut-offs.ts';

/** The names of a profile's devices that none of the others lists. Drivers count only in a profile that has no class. */
function devicesLeftOut({ spec }: Profile, others: readonly Profile[]): string[] {
  const { extendedResources = [], deviceClasses = [], drivers = [] } = spec;
  const unlisted = (names: readonly string[], lists: (other: Profile, name: string) => boolean) =>
    names.filter((name) => !others.some((other) => lists(other, name)));
  const classes = unlisted(deviceClasses, (other, name) => other.listsClass(name));
  const otherDrivers = unlisted(drivers, (other, name) => other.listsDriver(name));
  const hasEveryDriver = drivers.length > 0 && otherDrivers.length === 0;
  return [
    ...unlisted(extendedResources, (other, name) => other.listsResource(name)),
    ...(hasEveryDriver ? [] : deviceClasses.length > 0 ? classes : otherDrivers),
  ];
}

/** Warns of each profile that a namespace leaves, unless one that is as strict takes over its devices. */
export function effectsOfRelabelling(view: View, before: Namespace, after: Namespace): string[] {
  const { policies, inventory, installation } = view;
  const profilesOf = (namespace: Namespace) =>
    chargingProfilesIn({ policies, inventory, installation, namespace });
  const remaining = profilesOf(after);
  return profilesOf(before).flatMap((left) => {
    const wasLimited = left.whenExhausted !== 'Warn';
    const asStrict = remaining.filter(({ whenExhausted }) => !wasLimited || whenExhausted !== 'Warn');
    const devices = devicesLeftOut(
      left.profile,
      asStrict.map(({ profile }) => profile),
    );
    if (devices.length === 0) return [];
    const leaves = `this takes the namespace ${after.name} out of ${describePolicy(left)}, so its use of ${listSome(devices)}`;
    if (!wasLimited) return [`${leaves} is no longer counted`];
    const queued = view.usage
      .withDemand(after.name)
      .filter(isQueued)
      .filter((pod) =>
        withDraClaims(pod, view.usage).some((one) => usesProfile(one, left.profile, inventory)),
      );
    const release = queued.length > 0 ? `, which releases ${pluralize(queued.length, 'queued pod')}` : '';
    return [
      `${leaves} becomes unlimited${release}; to shut a team out, keep the labels and make a grant of 0 its only one`,
    ];
  });
}

/** An admin who takes a team's label off to shut it out does the opposite. */
export const warnOfRelabelling: Rule = ({ view, review: { key, object, oldObject } }) =>
  key === NAMESPACE && oldObject
    ? warned(...effectsOfRelabelling(view, namespaceOf(oldObject), namespaceOf(object)))
    : allowed();
