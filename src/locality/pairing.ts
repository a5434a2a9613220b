import {
  alternativesOf,
  DRA_LIMIT,
  expressionsOf,
  type DeviceClaim,
  type DeviceRequest,
} from '../api/dra.ts';
import { firstDuplicate } from '../api/text.ts';
import type { Inventory } from '../devices/inventory.ts';
import { countInDraClaim } from '../devices/pod-device-requests.ts';
import { meetsPolicy, requestsOf, touches } from './constraints.ts';
import { groupShapeOf, type GroupShape } from './grouping.ts';
import { feasibilityOf, sharedAttribute, type ProfileDevices } from './levels.ts';
import type { ActiveLocalityPolicy } from './policy.ts';
import { countOf, groupsOf, rewriteDraClaim, type LevelAttribute } from './rewriting.ts';

export interface PairingOptions {
  policy: ActiveLocalityPolicy;
  inventory: Inventory;
  prioritizedLists: boolean;
  /** Why these requests cannot be split, if they cannot. */
  whyCannotSplit(requests: readonly string[]): string | undefined;
}

/**
 * `rewritten` is the DRA claim with Berth's constraints. `whyUnaligned` tells the user what to change. With
 * neither, the DRA claim is fine as it is.
 */
export interface Pairing {
  rewritten?: DeviceClaim;
  whyUnaligned?: string;
  warning?: string;
}

function whyNotRewritten(claim: DeviceClaim, sides: DeviceRequest[][]): string | undefined {
  const requests = sides.flat();
  const find = (test: (request: DeviceRequest) => unknown) => requests.find(test)?.name;
  const reasons: [string | undefined, string][] = [
    [
      find(({ firstAvailable }) => firstAvailable),
      'has alternatives of its own; use `exactly`, or add the constraints yourself',
    ],
    [find(({ exactly }) => exactly?.allocationMode === 'All'), 'asks for All; give a count'],
    [find(({ exactly }) => exactly?.adminAccess), 'has adminAccess; put it in a pod of its own'],
    [firstDuplicate(requests.map(({ name }) => name)), 'belongs to both profiles; give each class to one'],
  ];
  const [name, reason] = reasons.find(([found]) => found !== undefined) ?? [];
  if (name !== undefined) return `the request ${name} ${reason ?? ''}`;
  if (sides.length > 1 && claim.constraints?.some((one) => sides.every((side) => touches(one, side)))) {
    return 'it has a constraint of its own across both kinds of device; remove it, or make it meet a level of the policy';
  }
  const devices = claim.requests.reduce((sum, request) => sum + (alternativesOf(request)[0]?.count ?? 1), 0);
  return devices > DRA_LIMIT
    ? `it asks for more than the ${DRA_LIMIT} devices that a DRA claim can hold; split it`
    : undefined;
}

/**
 * The alignment levels to write as constraints. A level that no node can meet is left out, because it would
 * only slow the scheduler.
 */
function feasibleLevels(
  options: PairingOptions,
  sides: ProfileDevices[],
  shape: GroupShape,
): Pick<Pairing, 'whyUnaligned' | 'warning'> & { levels: LevelAttribute[] } {
  const { spec, profiles } = options.policy;
  const required = spec.mode === 'Require';
  const unpublished = profiles.find(({ spec: { deviceClasses = [] } }) =>
    deviceClasses.every((name) => options.inventory.select(name).length === 0),
  );
  const feasibilities = spec.align.map((level) => feasibilityOf(level, sides, shape));
  // A node that can align the devices may yet be added for this very pod.
  const mayScaleUp =
    required &&
    profiles.some((profile) => profile.spec.nodePool === 'Autoscaled') &&
    !feasibilities.some(({ all }) => all);
  if (unpublished || mayScaleUp) {
    const levels = spec.align.flatMap((level) =>
      [sharedAttribute(level, profiles) ?? []].flat().map((attribute) => ({ level, attribute })),
    );
    const warning = unpublished
      ? `no ${unpublished.name} device is published yet, so Berth cannot tell whether any node can align them`
      : 'no node can align them now, so the pod will wait for one that can';
    if (required && levels.length === 0)
      return {
        levels,
        whyUnaligned: 'the profiles name NUMA differently; give them one numaAttribute, or align by PCIeRoot',
      };
    return { levels: required ? levels : [], warning };
  }

  // A constraint still applies to the partner request when the `any` alternative is chosen. Under Prefer that
  // would wrongly exclude partner devices that lack the attribute.
  const plain = shape.paired ? sides[1 - shape.major] : undefined;
  const excludesDevices = (attribute: string) =>
    !required && plain?.devices.some(({ attributes }) => !attributes.has(attribute));
  const levels = feasibilities.flatMap(({ level, attribute, some }) =>
    some && attribute && !excludesDevices(attribute) ? [{ level, attribute }] : [],
  );
  if (levels.length > 0 && feasibilities.some(({ all }) => all)) return { levels };

  const causes = feasibilities.map(({ level, attribute = '', some, cause }) =>
    some && excludesDevices(attribute)
      ? `${level}: some ${plain?.profile.name ?? ''} devices lack ${attribute}, so select only those that have it`
      : `${level}: ${cause}`,
  );
  return levels.length > 0 && !required
    ? { levels, warning: causes.join('; ') }
    : { levels: [], whyUnaligned: causes.join('; ') };
}

/**
 * Adds a policy's alignment constraints to a DRA claim that has devices of all its profiles. It is
 * idempotent.
 */
export function pairDraClaim(claim: DeviceClaim, options: PairingOptions): Pairing {
  const { policy, inventory, prioritizedLists } = options;
  const requests = policy.profiles.map((profile) => requestsOf(profile, claim));
  const lone =
    policy.profiles.length === 1 && policy.profiles.every((profile) => countInDraClaim(profile, claim) === 1);
  if (lone || meetsPolicy(claim, policy)) return {};
  const leftAlone = whyNotRewritten(claim, requests);
  if (leftAlone !== undefined) return { whyUnaligned: leftAlone };

  const shape = groupShapeOf(
    requests.map((side) => side.reduce((sum, request) => sum + countOf(request), 0)),
  );
  const sides = policy.profiles.map((profile, i) => {
    const selected = (requests[i] ?? []).flatMap(({ exactly }) =>
      exactly ? inventory.select(exactly.deviceClassName, expressionsOf(exactly)) : [],
    );
    return { profile, devices: [...new Set(selected)] };
  });
  const { levels, ...notes } = feasibleLevels(options, sides, shape);
  if (levels.length === 0) return notes;

  const groups = groupsOf(requests, shape);
  const split = groups.flat().filter(({ name, from }) => name !== from.name);
  const splitProblem =
    split.length > 0 ? options.whyCannotSplit(split.map(({ from }) => from.name)) : undefined;
  if (splitProblem !== undefined) return { whyUnaligned: splitProblem };

  const prefers = policy.spec.mode === 'Prefer';
  const canChoose = groups.every((parts) => parts.length === 1 || (shape.paired && parts.length === 2));
  if (prefers && !prioritizedLists)
    return {
      whyUnaligned:
        'this cluster has prioritized lists turned off, so a preference cannot be written; use Require',
    };
  if (prefers && !canChoose)
    return {
      whyUnaligned: 'a group would span several requests of one profile; use one request for each profile',
    };
  // Without alternatives only one level can be written. Use the weakest, which excludes no placement that the
  // policy allows.
  const weakest = [levels.find(({ level }) => level === 'NUMA') ?? levels].flat();
  const rewritten = rewriteDraClaim(claim, groups, prioritizedLists && canChoose ? levels : weakest, prefers);

  const twice = firstDuplicate(rewritten.requests.map(({ name }) => name));
  if (twice !== undefined)
    return { whyUnaligned: `splitting it would give two requests the name ${twice}; rename one` };
  const tooLong = [rewritten.requests, rewritten.constraints ?? []].some(({ length }) => length > DRA_LIMIT);
  return tooLong
    ? { whyUnaligned: `pairing would need more than ${DRA_LIMIT} constraints; split the DRA claim` }
    : { ...notes, rewritten };
}
