// Stores what describes the cluster, and warns of what is not in force in it.
import { effectsOfRelabelling } from '../../admission/validate/namespace-effects.ts';
import { showsAutoscaler } from '../../api/autoscalers.ts';
import { DEVICE_PROFILES, type DeviceProfile } from '../../api/device-profile.ts';
import { KINDS } from '../../api/kinds.ts';
import { NODE_RESERVATIONS } from '../../api/node-reservation.ts';
import { metadataOf, type Path } from '../../api/object.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { NAMESPACE, NAMESPACES, objectKey, typeMetaOf } from '../../api/resource.ts';
import { canonicalJson, compareText } from '../../api/text.ts';
import { bookNodes, statusFieldsOf, warningsOf, type Booking } from '../../booking/bookings.ts';
import { desiredGrants } from '../../controllers/generated-grants.ts';
import { modelLabelWarnings } from '../../devices/unlisted-models.ts';
import { describeIgnored, describeUnmatched, grantState } from '../../quota/grant.ts';
import { describeUnbudgeted } from '../../quota/hours.ts';
import { namespaceOf } from '../../quota/namespace.ts';
import { sharingWarnings } from '../../quota/sharing-problems.ts';
import type { Warn } from '../../telemetry/logger.ts';
import { idleDefaultWarnings, idleLevelsWarnings } from '../../terms/topology-warnings.ts';
import { refOf, type OfflineCluster } from '../cluster.ts';
import type { Mistakes } from '../input/input-error.ts';
import type { Input } from '../input/manifests.ts';
import { isInert } from './mentions.ts';
import { CLUSTER_SETUP } from './validation.ts';

export const isPolicyOrGrant = ({ kind }: Input): boolean =>
  kind !== QUOTA_CLAIMS.key && KINDS.some(({ key }) => key === kind);

/** Splits a field such as `spec.consumers[0].name`. */
const pathIn = (field = ''): Path =>
  (field.match(/\w+/g) ?? []).map((step) => (/^\d+$/.test(step) ? Number(step) : step));

/** The status that a leader would give a profile. Admission reads it only where `nodePool` is unset. */
const SEES_AUTOSCALER: DeviceProfile['status'] = {
  nodePool: { inEffect: 'Unknown', reason: 'AutoscalerSeen', message: 'an autoscaler is among the inputs' },
};

const bookingsIn = ({ view }: Pick<OfflineCluster, 'view'>): Booking[] => [
  ...bookNodes(view.nodeReservations.all(), { view, now: view.clock.now(), mayEvict: true, mayDelete: true }),
];

/** The older of two that conflict wins, so a dump's objects are made in the order of their ages, and any new ones last. */
function inOrderOfAge(inputs: readonly Input[]): Input[] {
  const keyOf = ({ value }: Input) => objectKey(refOf(value));
  // An object and its replacement have one age, and so keep their order.
  const ages = new Map(
    inputs.flatMap((input) =>
      input.created ? [[keyOf(input), `${input.created} ${refOf(input.value).name}`] as const] : [],
    ),
  );
  const ageOf = (input: Input) => ages.get(keyOf(input)) ?? '~';
  return [...inputs].sort((a, b) => compareText(ageOf(a), ageOf(b)));
}

export async function setUp(
  cluster: OfflineCluster,
  inputs: readonly Input[],
  mistakes: Mistakes,
): Promise<void> {
  for (const { value } of inputs.filter(({ kind }) => CLUSTER_SETUP.has(kind))) cluster.store(value);
  const { inventory } = cluster.view;
  const hasAutoscaler = inputs.some(({ value }) => showsAutoscaler(value));
  inventory.showsNoAutoscaler = inventory.nodes.size > 0 && !hasAutoscaler;
  for (const { kind, value, where } of inOrderOfAge(inputs.filter(isPolicyOrGrant))) {
    const object =
      kind === DEVICE_PROFILES.key && hasAutoscaler ? { ...value, status: SEES_AUTOSCALER } : value;
    const status = (await cluster.apply(object)).refusal?.status;
    const causes = status?.details.causes ?? [];
    if (causes.length > 1)
      for (const { field, message } of causes)
        mistakes.add(where(pathIn(field)), `${field ?? ''}: ${message}`);
    else if (status) mistakes.add(where(pathIn(causes[0]?.field)), status.message);
  }
  for (const booking of bookingsIn(cluster))
    cluster.store({
      ...typeMetaOf(NODE_RESERVATIONS),
      ...booking.reservation,
      status: statusFieldsOf(booking),
    });
  // A pod may come before its claims. They are still created in their turn, since a policy may charge them.
  const { volumes } = cluster.view;
  volumes.hasEveryClaim = false;
  for (const { kind, value } of inputs) volumes.kinds.get(kind)?.upsert(value);
}

/** A later object replaces an earlier one of its name, as with `kubectl apply`. */
export function* replacementWarnings({ view }: OfflineCluster, inputs: readonly Input[]): Generator<string> {
  const earlier = new Map<string, Input>();
  for (const input of inputs) {
    const ref = refOf(input.value);
    const other = earlier.get(objectKey(ref));
    if (other && canonicalJson(other.value) !== canonicalJson(input.value))
      yield `${input.where()}: ${input.value.kind} ${ref.name} replaces the one at ${other.where()}; rename one if both should count`;
    if (other && input.kind === NAMESPACE)
      for (const text of effectsOfRelabelling(view, namespaceOf(other.value), namespaceOf(input.value)))
        yield `${input.where()}: ${text}`;
    earlier.set(objectKey(ref), input);
  }
}

/** Missing references can be told only once every policy has been stored. */
export function* setUpWarnings({ view }: OfflineCluster, inputs: readonly Input[]): Generator<string> {
  const sources = new Map(
    inputs
      .filter(isPolicyOrGrant)
      .map(({ value, where }) => [`${value.kind} ${metadataOf(value).name}`, where]),
  );
  const about = (kind: string, name: string) =>
    `${sources.get(`${kind} ${name}`)?.() ?? ''}: ${kind} ${name}`;
  const policies = view.policyCache.stores.flatMap(({ compiledPolicies }) => compiledPolicies);
  if (policies.length === 0)
    yield 'there is no policy of Berth among the inputs, so everything is admitted; add them with -f';
  for (const policy of policies) {
    const rejection = view.policyCache.rejection(policy);
    if (rejection !== undefined) yield `${about(policy.kind, policy.name)} is not in force: ${rejection}`;
  }
  for (const policy of view.policies.profiles)
    for (const text of [
      ...modelLabelWarnings(policy.profile, view.inventory),
      ...idleLevelsWarnings(policy),
      ...sharingWarnings(policy.profile),
    ])
      yield `${about(policy.kind, policy.name)}: ${text}`;
  for (const policy of view.policyCache.activeWorkloadPolicies)
    for (const text of idleDefaultWarnings(policy, view.policies))
      yield `${about(policy.kind, policy.name)}: ${text}`;
  const now = view.clock.now();
  for (const policy of view.policies.chargingProfiles.filter(({ sharing }) => sharing))
    for (const { message } of view.pools.faults(policy, now))
      yield `${about(policy.kind, policy.name)}: ${message}`;
  for (const grant of view.grants.all()) {
    const subject = about(GRANTS.kind, grant.metadata.name);
    const { reason, message } = grantState(grant, view.policies, now);
    for (const text of [
      view.policyCache.misspeltKind(grant.spec.consumer.kind),
      describeIgnored(grant, view.policies),
      describeUnmatched(grant, view.policies),
      describeUnbudgeted(grant, view.policies),
    ])
      if (text !== undefined) yield `${subject}: ${text}`;
    if (reason !== 'GrantActive') yield `${subject} is not active: ${message}`;
  }
  for (const booking of bookingsIn({ view })) {
    const subject = about(NODE_RESERVATIONS.kind, booking.reservation.metadata.name);
    const lacksNodes = booking.booked.reason === 'TooFewNodes' && view.inventory.nodes.size === 0;
    for (const text of lacksNodes
      ? ['there is no Node among the inputs, so it books none']
      : warningsOf(booking))
      yield `${subject}: ${text}`;
  }
}

/** Stores the grants that GrantCreationPolicies call for. */
export function storeEarnedGrants(cluster: OfflineCluster): void {
  for (const grant of desiredGrants(cluster.view))
    if (canonicalJson(cluster.view.grants.get(grant.metadata.name)?.spec) !== canonicalJson(grant.spec))
      cluster.store({ ...typeMetaOf(GRANTS), ...grant });
}

/** Whether a namespace's labels could decide something. */
export const readsNamespaceLabels = (inputs: readonly Input[]): boolean =>
  inputs.some(
    (input) =>
      isPolicyOrGrant(input) && /namespace(Selector|Object)/.test(JSON.stringify(input.value.spec ?? {})),
  );

/** Returns whether the cluster lacked it. */
export function addNamespace(cluster: OfflineCluster, name: string): boolean {
  if (cluster.view.namespaces.has(name)) return false;
  cluster.store({
    ...typeMetaOf(NAMESPACES),
    metadata: { name, labels: { 'kubernetes.io/metadata.name': name } },
  });
  return true;
}

/** Stores the namespaces that objects name and the inputs lack. Warns where their labels could decide something. */
export function addMissingNamespaces(cluster: OfflineCluster, inputs: readonly Input[], warn: Warn): void {
  const readsLabels = readsNamespaceLabels(inputs);
  const unwarned = new Set<string>();
  for (const { kind, value, where } of inputs) {
    const { namespace: name } = metadataOf(value);
    if (name && addNamespace(cluster, name) && readsLabels) unwarned.add(name);
    const { policies } = cluster.view;
    const matters = unwarned.has(name) && (policies.creationPolicies.has(kind) || !isInert(value));
    if (matters && unwarned.delete(name))
      warn(`${where()}: the Namespace ${name} is not among the inputs, so it is taken to have no labels`);
  }
}
