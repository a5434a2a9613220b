import {
  alternativesOf,
  DRA_LIMIT,
  expressionsOf,
  type DeviceClaim,
  type DeviceRequest,
} from '../api/dra.ts';
import { repeated } from '../api/text.ts';
import type { Inventory } from '../devices/inventory.ts';
import { countInClaim } from '../devices/pod-use.ts';
import { meetsPolicy, requestsOf, touches } from './constraints.ts';
import { shapeOf, type Shape } from './grouping.ts';
import { prospectOf, sharedAttribute, type Side } from './levels.ts';
import type { Locality } from './policy.ts';
import { countOf, groupsOf, rewrite, type Wish } from './rewriting.ts';

export interface Setting {
  policy: Locality;
  inventory: Inventory;
  prioritizedLists: boolean;
  /** Why these requests cannot be split, if they cannot. */
  whyWhole(requests: readonly string[]): string | undefined;
}

/** With neither `rewritten` nor `obstacle`, the claim needs nothing. An obstacle says what to change. */
export interface Pairing {
  rewritten?: DeviceClaim;
  obstacle?: string;
  warning?: string;
}

function whyLeftAlone(claim: DeviceClaim, sides: DeviceRequest[][]): string | undefined {
  const requests = sides.flat();
  const find = (test: (request: DeviceRequest) => unknown) => requests.find(test)?.name;
  const reasons: [string | undefined, string][] = [
    [
      find(({ firstAvailable }) => firstAvailable),
      'has alternatives of its own; use `exactly`, or add the constraints yourself',
    ],
    [find(({ exactly }) => exactly?.allocationMode === 'All'), 'asks for All; give a count'],
    [find(({ exactly }) => exactly?.adminAccess), 'has adminAccess; put it in a pod of its own'],
    [repeated(requests.map(({ name }) => name)), 'belongs to both profiles; give each class to one'],
  ];
  const [name, reason] = reasons.find(([found]) => found !== undefined) ?? [];
  if (name !== undefined) return `the request ${name} ${reason ?? ''}`;
  if (sides.length > 1 && claim.constraints?.some((one) => sides.every((side) => touches(one, side)))) {
    return 'it has a constraint of its own across both kinds of device; remove it, or make it meet a level of the policy';
  }
  const devices = claim.requests.reduce((sum, request) => sum + (alternativesOf(request)[0]?.count ?? 1), 0);
  return devices > DRA_LIMIT
    ? `it asks for more than the ${DRA_LIMIT} devices that a claim can hold; split it`
    : undefined;
}

/** The levels worth writing. One that no node can meet would only cost the scheduler time. */
function wishesFor(
  setting: Setting,
  sides: Side[],
  shape: Shape,
): Pick<Pairing, 'obstacle' | 'warning'> & { wishes: Wish[] } {
  const { spec, profiles } = setting.policy;
  const required = spec.mode === 'Require';
  const unpublished = profiles.find(({ spec: { deviceClasses = [] } }) =>
    deviceClasses.every((name) => setting.inventory.select(name).length === 0),
  );
  if (unpublished) {
    const wishes = spec.align.flatMap((level) =>
      [sharedAttribute(level, profiles) ?? []].flat().map((attribute) => ({ level, attribute })),
    );
    const warning = `no ${unpublished.name} device is published yet, so Berth cannot tell whether any node can align them`;
    if (required && wishes.length === 0)
      return {
        wishes,
        obstacle: 'the profiles name NUMA differently; give them one numaAttribute, or align by PCIeRoot',
      };
    return { wishes: required ? wishes : [], warning };
  }

  const prospects = spec.align.map((level) => prospectOf(level, sides, shape));
  // A constraint binds the plain request even when `any` is chosen, and would shut out a device without the attribute.
  const plain = shape.paired ? sides[1 - shape.major] : undefined;
  const shutsOut = (attribute: string) =>
    !required && plain?.devices.some(({ attributes }) => !attributes.has(attribute));
  const wishes = prospects.flatMap(({ level, attribute, some }) =>
    some && attribute && !shutsOut(attribute) ? [{ level, attribute }] : [],
  );
  if (wishes.length > 0 && prospects.some(({ all }) => all)) return { wishes };

  const causes = prospects.map(({ level, attribute = '', some, cause }) =>
    some && shutsOut(attribute)
      ? `${level}: some ${plain?.profile.name ?? ''} devices lack ${attribute}, so select only those that have it`
      : `${level}: ${cause}`,
  );
  return wishes.length > 0 && !required
    ? { wishes, warning: causes.join('; ') }
    : { wishes: [], obstacle: causes.join('; ') };
}

/** What a policy does to a DRA claim that has every one of its profiles. Its own output needs nothing more. */
export function pair(claim: DeviceClaim, setting: Setting): Pairing {
  const { policy, inventory, prioritizedLists } = setting;
  const requests = policy.profiles.map((profile) => requestsOf(profile, claim));
  const lone =
    policy.profiles.length === 1 && policy.profiles.every((profile) => countInClaim(profile, claim) === 1);
  if (lone || meetsPolicy(claim, policy)) return {};
  const leftAlone = whyLeftAlone(claim, requests);
  if (leftAlone !== undefined) return { obstacle: leftAlone };

  const shape = shapeOf(requests.map((side) => side.reduce((sum, request) => sum + countOf(request), 0)));
  const sides = policy.profiles.map((profile, i) => {
    const selected = (requests[i] ?? []).flatMap(({ exactly }) =>
      exactly ? inventory.select(exactly.deviceClassName, expressionsOf(exactly)) : [],
    );
    return { profile, devices: [...new Set(selected)] };
  });
  const { wishes, ...notes } = wishesFor(setting, sides, shape);
  if (wishes.length === 0) return notes;

  const groups = groupsOf(requests, shape);
  const split = groups.flat().filter(({ name, from }) => name !== from.name);
  const whole = split.length > 0 ? setting.whyWhole(split.map(({ from }) => from.name)) : undefined;
  if (whole !== undefined) return { obstacle: whole };

  const prefers = policy.spec.mode === 'Prefer';
  const canChoose = groups.every((pieces) => pieces.length === 1 || (shape.paired && pieces.length === 2));
  if (prefers && !prioritizedLists)
    return {
      obstacle:
        'this cluster has prioritized lists turned off, so a preference cannot be written; use Require',
    };
  if (prefers && !canChoose)
    return {
      obstacle: 'a group would span several requests of one profile; use one request for each profile',
    };
  // With no way to choose, the weakest level is the one that shuts out no placement that the policy allows.
  const weakest = [wishes.find(({ level }) => level === 'NUMA') ?? wishes].flat();
  const rewritten = rewrite(claim, groups, prioritizedLists && canChoose ? wishes : weakest, prefers);

  const twice = repeated(rewritten.requests.map(({ name }) => name));
  if (twice !== undefined)
    return { obstacle: `splitting it would give two requests the name ${twice}; rename one` };
  const tooLong = [rewritten.requests, rewritten.constraints ?? []].some(({ length }) => length > DRA_LIMIT);
  return tooLong
    ? { obstacle: `pairing would need more than ${DRA_LIMIT} constraints; split the claim` }
    : { ...notes, rewritten };
}
