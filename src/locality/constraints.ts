import { alternativesOf, type DeviceClaim, type DeviceRequest } from '../api/dra.ts';
import type { Level } from '../api/locality-policy.ts';
import type { Profile } from '../devices/profile.ts';
import { sharedAttribute } from './levels.ts';
import type { ActiveLocalityPolicy } from './policy.ts';

/** The names of the alternatives that Berth writes. */
export const ALTERNATIVES = { PCIeRoot: 'pcie', NUMA: 'numa', any: 'any' } satisfies Record<
  Level | 'any',
  string
>;

type Constraint = NonNullable<DeviceClaim['constraints']>[number];

export const requestsOf = (profile: Profile, claim: DeviceClaim): DeviceRequest[] =>
  claim.requests.filter((request) =>
    alternativesOf(request).some(({ deviceClassName }) => profile.listsClass(deviceClassName)),
  );

/**
 * Whether a constraint applies to `name`, which is `request` or `request/alternative`. One that lists no
 * requests applies to all.
 */
const covers = ({ requests = [] }: Constraint, name: string): boolean =>
  requests.length === 0 || requests.includes(name) || requests.includes(name.split('/')[0] ?? '');

export const touches = ({ requests = [] }: Constraint, side: readonly DeviceRequest[]): boolean =>
  requests.length === 0 ||
  requests.some((name) => side.some((request) => request.name === name.split('/')[0]));

/**
 * Whether a DRA claim's constraints already meet a level of the policy, whichever alternatives the scheduler
 * picks.
 */
export function meetsPolicy(claim: DeviceClaim, { spec, profiles }: ActiveLocalityPolicy): boolean {
  const attributes = spec.align.flatMap((level) => sharedAttribute(level, profiles) ?? []);
  const constraints = (claim.constraints ?? []).filter(({ matchAttribute = '' }) =>
    attributes.includes(matchAttribute),
  );
  const outcomes = ({ name, firstAvailable }: DeviceRequest) =>
    firstAvailable
      ?.filter(
        (alternative, i) => !(spec.mode === 'Prefer' && i > 0 && alternative.name === ALTERNATIVES.any),
      )
      .map((alternative) => `${name}/${alternative.name}`) ?? [name];
  const together = (...names: string[]) =>
    constraints.some((one) => names.every((name) => covers(one, name)));
  const tied = (a: DeviceRequest, b: DeviceRequest) =>
    outcomes(a).every((x) => (a === b ? together(x) : outcomes(b).every((y) => together(x, y))));

  const [first = [], second] = profiles.map((profile) => requestsOf(profile, claim));
  if (!second) return first.every((a) => first.every((b) => tied(a, b)));
  return (
    first.every((a) => second.some((b) => tied(a, b))) && second.every((b) => first.some((a) => tied(a, b)))
  );
}
