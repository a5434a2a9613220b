import { getOrCreate } from '../api/collections.ts';
import { includesAll, ownValue, type StringMap } from '../api/object.ts';
import { larger, maxAmounts, sumAmounts, type Amounts } from '../api/quantity.ts';
import {
  isEmptyTerm,
  matchesNodeTerm,
  matchesRequirement,
  type NodeSelectorTerm,
  type Requirement,
} from '../api/selector.ts';
import type { Inventory, NodeInfo } from './inventory.ts';
import type { Model, Profile } from './profile.ts';

/**
 * A pod's extended resource requests, and the constraints that decide which nodes, and so which models, it
 * can get.
 */
export interface ExtendedResourceRequests {
  requests: Amounts;
  /** The sum over all its containers, for a cluster that gives each init container devices of its own. */
  withInitContainers?: Amounts;
  nodeName?: string;
  nodeSelector?: StringMap;
  /** The terms of its required node affinity. */
  terms?: NodeSelectorTerm[];
}

/** Stands for any value of the model label that the profile does not name. It is not a valid label value, so it cannot collide. */
export const OTHER_VALUE = '*';

export function requestsForProfile(
  profile: Profile,
  { requests }: ExtendedResourceRequests,
  inventory: Inventory,
): [string, bigint][] {
  return [...requests].filter(
    ([resource]) => profile.listsResource(resource) || inventory.classesBehind(profile, resource).length > 0,
  );
}

/**
 * For an extended resource that DRA serves: the models defined only by DRA attributes. Node labels say
 * nothing about these, so the pod may get any of them.
 */
function unlabelledModels(
  profile: Profile,
  resource: string,
  { nodeName }: ExtendedResourceRequests,
  inventory: Inventory,
): Model[] {
  const models = profile.draModels.filter(
    ({ labelValues, extendedResource }) => !labelValues && !extendedResource,
  );
  const classes = models.length > 0 ? inventory.classesBehind(profile, resource) : [];
  const here = classes.flatMap((name) =>
    nodeName ? inventory.select(name).filter(({ node }) => node === nodeName) : [],
  );
  return classes.length > 0
    ? models.filter(
        (model) => here.length === 0 || here.some((device) => profile.modelOfDevice(device) === model),
      )
    : [];
}

/**
 * A device plugin's devices pass from init containers to the others. Those that DRA serves do not on Kubernetes 1.34,
 * which allocates some for each container.
 */
function mostAllocated(
  resource: string,
  count: bigint,
  { withInitContainers, nodeName }: ExtendedResourceRequests,
  inventory: Inventory,
): bigint {
  if (!withInitContainers || inventory.classesServing(resource).length === 0) return count;
  const hasPlugin = Boolean(inventory.nodes.get(nodeName ?? '')?.allocatable.get(resource));
  return hasPlugin ? count : larger(count, withInitContainers.get(resource) ?? 0n);
}

/**
 * A pod's cost on a node whose model label has this value. A node without the label could have any model, so
 * it gets the worst case.
 */
export function costOnLabel(
  profile: Profile,
  pod: ExtendedResourceRequests,
  inventory: Inventory,
  value: string | undefined,
): Amounts {
  if (pod.nodeName ?? pod.withInitContainers) return sumOnLabel(profile, pod, inventory, value);
  const byProfile = getOrCreate(COSTS, pod.requests, () => new WeakMap());
  let known = byProfile.get(profile);
  if (known?.inventory !== inventory || known.revision !== inventory.revision)
    byProfile.set(profile, (known = { inventory, revision: inventory.revision, byValue: new Map() }));
  // A tenant's node selector can name any value, and all that the profile does not list cost the same.
  const isListed =
    value === undefined || profile.models.some(({ labelValues }) => labelValues?.includes(value));
  return getOrCreate(known.byValue, isListed ? value : OTHER_VALUE, () =>
    sumOnLabel(profile, pod, inventory, value),
  );
}

interface KnownCosts {
  inventory: Inventory;
  revision: number;
  byValue: Map<string | undefined, Amounts>;
}

/** Equal pods share their requests, and the queue steers and prices each of them in every plan. */
const COSTS = new WeakMap<Amounts, WeakMap<Profile, KnownCosts>>();

function sumOnLabel(
  profile: Profile,
  pod: ExtendedResourceRequests,
  inventory: Inventory,
  value: string | undefined,
): Amounts {
  return sumAmounts(
    requestsForProfile(profile, pod, inventory).map(([resource, count]) => {
      const labelled = [
        ...(value === undefined ? profile.modelsOfResource(resource) : []),
        profile.modelOfResource(resource, value ?? OTHER_VALUE),
      ];
      return profile.worstCost(
        [...labelled, ...unlabelledModels(profile, resource, pod, inventory)],
        mostAllocated(resource, count, pod, inventory),
      );
    }),
  );
}

/** Whether some value outside `named` meets all of these requirements on one label. */
function acceptsOther(requirements: readonly Requirement[], named: ReadonlySet<string>): boolean {
  const listsOf = (operator: string) =>
    requirements.filter((one) => one.operator === operator).map(({ values = [] }) => values);
  if (listsOf('DoesNotExist').length > 0) return false;
  const [first, ...others] = listsOf('In');
  if (!first) return true;
  const barred = new Set(listsOf('NotIn').flat());
  const left = first.filter((value) => !named.has(value) && !barred.has(value));
  const common = others.reduce((kept, values) => {
    const known = new Set(kept);
    return values.filter((value) => known.has(value));
  }, left);
  return common.length > 0;
}

const NO_TERMS: readonly NodeSelectorTerm[] = [];
const ACCEPTED = new WeakMap<readonly NodeSelectorTerm[], WeakMap<Profile, (string | undefined)[]>>();

/**
 * The values of the model label that an unbound pod's selector and affinity accept. `undefined` is a node
 * without the label. Existing nodes are ignored, because one of any model may join before the pod is bound.
 */
export function acceptedValues(profile: Profile, pod: ExtendedResourceRequests): (string | undefined)[] {
  const label = profile.spec.modelLabel;
  if (label === undefined) return [OTHER_VALUE];
  const selected = ownValue(pod.nodeSelector, label);
  const compute = () => {
    const named = new Set(profile.models.flatMap((model) => model.labelValues ?? []));
    const isNumeric = (operator: string) => operator === 'Gt' || operator === 'Lt';
    const terms = pod.terms
      ?.filter((term) => !isEmptyTerm(term))
      .map(
        (term) =>
          term.matchExpressions?.filter(({ key, operator }) => key === label && !isNumeric(operator)) ?? [],
      );
    const accepts = (term: Requirement[], value: string | undefined) =>
      value === OTHER_VALUE
        ? acceptsOther(term, named)
        : term.every((required) => matchesRequirement(value, required));
    const candidates = selected === undefined ? [...named, OTHER_VALUE, undefined] : [selected];
    return candidates.filter((value) => terms?.some((term) => accepts(term, value)) ?? true);
  };
  if (selected !== undefined) return compute();
  return getOrCreate(
    getOrCreate(ACCEPTED, pod.terms ?? NO_TERMS, () => new WeakMap()),
    profile,
    compute,
  );
}

/** Checking a pod against the nodes takes time for each constraint and each node. A list of values counts as one, however long. */
export const MAX_NODE_CONSTRAINTS = 256;

export const countInTerms = (terms: readonly NodeSelectorTerm[]): number =>
  terms.reduce(
    (sum, { matchExpressions = [], matchFields = [] }) =>
      sum + Math.max(1, matchExpressions.length + matchFields.length),
    0,
  );

export const constraintCountOf = ({
  requests,
  nodeSelector = {},
  terms = [],
}: ExtendedResourceRequests): number =>
  requests.size + Object.keys(nodeSelector).length + countInTerms(terms);

export const hasTooManyConstraints = (pod: ExtendedResourceRequests): boolean =>
  constraintCountOf(pod) > MAX_NODE_CONSTRAINTS;

export const mayRunOn = (pod: ExtendedResourceRequests, node: NodeInfo): boolean =>
  includesAll(node.labels, pod.nodeSelector ?? {}) &&
  (pod.terms?.some((term) => matchesNodeTerm(term, node)) ?? true);

export function modelLabelOf(profile: Profile, node: NodeInfo | undefined): string | undefined {
  const label = profile.spec.modelLabel;
  return label === undefined ? OTHER_VALUE : ownValue(node?.labels, label);
}

/**
 * A pod's cost: the highest over all nodes that it could be scheduled to, and once it is bound, the cost on
 * its node.
 */
export function podCost(profile: Profile, pod: ExtendedResourceRequests, inventory: Inventory): Amounts {
  const values = pod.nodeName
    ? [modelLabelOf(profile, inventory.nodes.get(pod.nodeName))]
    : acceptedValues(profile, pod);
  return maxAmounts(
    (values.length > 0 ? values : [OTHER_VALUE]).map((value) => costOnLabel(profile, pod, inventory, value)),
  );
}
