// The webhooks' matchConditions: CEL that the API server runs to decide whether to call Berth. Requests that
// they filter out succeed even while Berth is down.
import { DELETE_PROTECTION, EXTENDED_RESOURCE_CLAIM, IMPLICIT_RESOURCE_PREFIX } from '../api/dra.ts';
import { ANNOTATIONS, LABELS, PREFIX, QUOTA_GATE } from '../api/keys.ts';
import { agentOf, usernameOf, type Installation } from '../api/names.ts';
import { VOLCANO_GATE } from '../api/pod.ts';
import { quote } from '../cel/compiler.ts';
import type { Inventory } from '../devices/inventory.ts';
import type { Profile } from '../devices/profile.ts';

const joined = (operator: string, none: string) => (conditions: readonly string[]) =>
  [...new Set(conditions)].map((condition) => `(${condition})`).join(` ${operator} `) || none;
export const anyOf = joined('||', 'false');
export const allOf = joined('&&', 'true');

const list = (values: readonly string[]) => `[${values.map(quote).join(', ')}]`;
const differs = (path: string) => `object.${path} != oldObject.${path}`;

/** The names by which one or more profiles know their devices. */
export type DeviceNames = Pick<Profile['spec'], 'extendedResources' | 'deviceClasses' | 'drivers'>;

export const IS_CREATE = 'oldObject == null';
export const SPEC_CHANGES = differs('spec');
export const LABELS_CHANGE = differs('metadata.?labels');
export const onSubresource = (name: string): string => `request.?subResource.orValue("") == ${quote(name)}`;
export const NO_CONTROLLER =
  '!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))';

/**
 * CEL that is true if the pod spec at the path `spec` requests one of these resources, or has DRA
 * claims that might.
 */
export function podUses(spec: string, devices: DeviceNames, inventory: Inventory): string {
  const { extendedResources = [], deviceClasses = [], drivers = [] } = devices;
  const names = [
    ...extendedResources.filter((pattern) => !pattern.endsWith('*')),
    ...deviceClasses.flatMap((name) =>
      [IMPLICIT_RESOURCE_PREFIX + name, inventory.classes.get(name)?.extendedResourceName ?? []].flat(),
    ),
  ];
  const prefixes = extendedResources
    .filter((pattern) => pattern.endsWith('*'))
    .map((pattern) => pattern.slice(0, -1));
  const listed = anyOf([
    ...(names.length > 0 ? [`r in ${list(names)}`] : []),
    ...prefixes.map((one) => `r.startsWith(${quote(one)})`),
  ]);
  const has = (resources: string) =>
    `${resources}.orValue({}).exists(r, (${listed}) && ${resources}.value()[r] != "0")`;
  const containers = `(${spec}.containers + ${spec}.?initContainers.orValue([]))`;
  return anyOf([
    `${containers}.exists(c, ${has('c.?resources.?requests')} || ${has('c.?resources.?limits')})`,
    has(`${spec}.?overhead`),
    has(`${spec}.?resources.?requests`),
    ...(deviceClasses.length + drivers.length > 0 ? [`has(${spec}.resourceClaims)`] : []),
  ]);
}

/** As `isGated` in api/pod.ts. */
const isGated = (side: string) =>
  `${side}.spec.?schedulingGates.orValue([]).exists(g, g.name != ${quote(VOLCANO_GATE)})`;

export const LIFTS_LAST_GATE = `${isGated('oldObject')} && !${isGated('object')}`;

const hasOurGate = (side: string) =>
  `${side}.spec.?schedulingGates.orValue([]).exists(g, g.name == ${quote(QUOTA_GATE)})`;

/** Only Berth may lift its gate from a pod of a group, even while other gates remain. */
export const LIFTS_GATE_WITH_TERMS = allOf([
  `oldObject.metadata.?annotations[?${quote(ANNOTATIONS.workload)}].hasValue()`,
  hasOurGate('oldObject'),
  `!${hasOurGate('object')}`,
]);

export const fromBerth = (installation: Installation): string =>
  `request.userInfo.username == ${quote(usernameOf(installation))}`;

function keysChange(map: string, prefix: string): string {
  const [a, b] = [`object.metadata.?${map}`, `oldObject.metadata.?${map}`];
  const from = (one: string, other: string) =>
    `${one}.orValue({}).exists(k, k.startsWith(${quote(prefix)}) && ${one}[?k] != ${other}[?k])`;
  return `${from(a, b)} || ${from(b, a)}`;
}

export const RESERVED_KEYS_CHANGE = anyOf([keysChange('annotations', PREFIX), keysChange('labels', PREFIX)]);

export const HAS_POD_GROUP = 'has(object.spec.schedulingGroup)';

export const HAS_RESERVED_KEYS = anyOf(
  ['annotations', 'labels'].map(
    (map) => `object.metadata.?${map}.orValue({}).exists(k, k.startsWith(${quote(PREFIX)}))`,
  ),
);

/** Whether a Job's own spec asks that its pods be preemptible, or a group. */
export const JOB_ASKS_FOR_TERMS = anyOf([
  `object.spec.template.?metadata.?labels.orValue({}).exists(k, k in ${list([LABELS.preemptible, LABELS.together, LABELS.group])})`,
  'has(object.spec.template.spec.schedulingGroup)',
  'has(object.spec.scheduling)',
]);

const submittedSpec = (side: string) => `${side}.metadata.?annotations[?${quote(ANNOTATIONS.submittedSpec)}]`;

/** An update that would undo what Berth changed in a Job when it was created. */
export const UNDOES_JOB_CHANGES = allOf([
  `${submittedSpec('oldObject')}.hasValue()`,
  anyOf([
    differs('spec.?podFailurePolicy'),
    differs('spec.?podReplacementPolicy'),
    `${submittedSpec('object')} != ${submittedSpec('oldObject')}`,
  ]),
]);

/** Exempts the node agent, so that its annotations do not depend on the webhook being up. */
export const notFromAgent = (installation: Installation): string =>
  `request.userInfo.username != ${quote(usernameOf(agentOf(installation)))}`;

export function draClaimRequests({ deviceClasses = [] }: DeviceNames): string {
  const classes = list(deviceClasses);
  // A request of neither sort is from a later Kubernetes, and may be for any class.
  const inRequest = `!(has(r.exactly) || has(r.firstAvailable)) || r.?exactly.?deviceClassName.orValue("") in ${classes} || r.?firstAvailable.orValue([]).exists(a, a.deviceClassName in ${classes})`;
  return deviceClasses.length > 0
    ? `object.spec.?devices.?requests.orValue([]).exists(r, ${inRequest})`
    : 'false';
}

export function draClaimAllocates({ drivers = [] }: DeviceNames): string {
  const results = 'object.?status.?allocation.?devices.?results.orValue([])';
  return drivers.length > 0 ? `${results}.exists(r, r.driver in ${list(drivers)})` : 'false';
}

const hasExtendedResourceAnnotation = (side: string) =>
  `${side}.metadata.?annotations[?${quote(EXTENDED_RESOURCE_CLAIM)}].hasValue()`;
export const EXTENDED_RESOURCE_ANNOTATION_CHANGES = `${hasExtendedResourceAnnotation('object')} != (oldObject != null && ${hasExtendedResourceAnnotation('oldObject')})`;

const isAllocated = (side: string) => `${side}.?status.?allocation.hasValue()`;
const isProtected = (side: string) =>
  `${quote(DELETE_PROTECTION)} in ${side}.metadata.?finalizers.orValue([])`;
export const ALLOCATES = `${isAllocated('object')} && !${isAllocated('oldObject')}`;
export const REMOVES_DELETE_PROTECTION = allOf([
  isAllocated('object'),
  isProtected('oldObject'),
  `!(${isProtected('object')})`,
]);

/** A DRA claim's owner pod decides which reservations prepay it, so a change of owner must be validated. */
export const OWNER_CHANGES = anyOf([
  differs('metadata.?ownerReferences'),
  keysChange('annotations', 'resource.kubernetes.io/'),
]);

/**
 * An update that only removes finalizers. It must bypass Berth, or objects could not be deleted while Berth
 * is down.
 */
export const ONLY_REMOVES_FINALIZERS = allOf([
  'oldObject != null',
  'size(object.metadata.?finalizers.orValue([])) < size(oldObject.metadata.?finalizers.orValue([]))',
  'size(object) == size(oldObject)',
  'object.all(k, k == "metadata" || (k in oldObject && object[k] == oldObject[k]))',
  ...['labels', 'annotations', 'ownerReferences'].map(
    (field) => `object.metadata.?${field} == oldObject.metadata.?${field}`,
  ),
]);
