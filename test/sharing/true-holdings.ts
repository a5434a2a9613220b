// What the workloads of a sharing simulation hold and need. It shares no code with Berth, and reads none of Berth's annotations.
import { MODEL_LABEL } from '../builders.ts';
import { amountOf, CLAIM, isGated, isGranted, isLive, sum, targetOf } from '../queue/true-usage.ts';

export const DRA_CLAIM = 'ResourceClaim.resource.k8s.io';
export const MODELS = ['h100', 'a100'];
/** The type of the one limited model. */
export const H100S = 'gpu/h100';

export const isReleased = (pod) => isLive(pod) && !isGated(pod);

/** By a list that `sim.all` has given, which stays the same until its kind changes. */
const indexes = new WeakMap();

/** The objects of a kind that belong to a workload. */
export function ofTarget(sim, kind, name) {
  const all = sim.all(kind);
  if (!indexes.has(all)) {
    const index = new Map();
    for (const object of all) index.set(targetOf(object), [...(index.get(targetOf(object)) ?? []), object]);
    indexes.set(all, index);
  }
  return indexes.get(all).get(name) ?? [];
}

const modelIn = (text) => MODELS.find((model) => text.toLowerCase().includes(model));

export const ownerUidOf = ({ metadata }) => metadata.ownerReferences[0].uid;
export const draClaimOf = (sim, { metadata }) =>
  sim.all(DRA_CLAIM).find((claim) => ownerUidOf(claim) === metadata.uid);

/** The models that a DRA claim can get. A tenant's selector names the one that it wants, and Berth's those that it must not have. */
function modelsOfClaim({ spec, status }) {
  if (status?.allocation) return [modelIn(status.allocation.devices.results[0].pool)];
  const expressions = (spec.devices.requests[0].exactly.selectors ?? []).map(({ cel }) => cel.expression);
  return MODELS.filter((model) =>
    expressions.every((expression) => expression.startsWith('!') !== (modelIn(expression) === model)),
  );
}

export const requiredTermsOf = (affinity) =>
  affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;

/** Whether Berth has limited the models that a pod can get. Tenants use only `nodeSelector`. */
export const isSteered = ({ spec }) =>
  requiredTermsOf(spec.affinity)?.some(({ matchExpressions = [] }) =>
    matchExpressions.some(({ key }) => key === MODEL_LABEL),
  ) ?? false;

function modelsOfPod({ spec: { nodeName, nodeSelector = {}, affinity } }) {
  if (nodeName) return [modelIn(nodeName)];
  const terms = requiredTermsOf(affinity);
  const allows = ({ key, operator, values }, model) =>
    key !== MODEL_LABEL ||
    operator === 'Exists' ||
    values.map(modelIn).includes(model) === (operator === 'In');
  return MODELS.filter(
    (model) =>
      Object.values(nodeSelector).every((value) => modelIn(value) === model) &&
      (terms?.some(({ matchExpressions = [] }) => matchExpressions.every((one) => allows(one, model))) ??
        true),
  );
}

/** The models that a pod can end up on. It has none while its DRA claim is yet to be made. */
export function modelsOf(sim, pod) {
  if (!pod.spec.resourceClaims) return modelsOfPod(pod);
  const claim = draClaimOf(sim, pod);
  return claim ? modelsOfClaim(claim) : [];
}

/**
 * What a workload holds of a type: the most that its pods without a gate can get, or its group's claim if that is more.
 * An allocated DRA claim holds its devices until it is deleted, though its pod has gone.
 */
export function heldBy(workload, type) {
  const { sim, name, options } = workload;
  const [pods, isOfType] = [
    workload.pods,
    (models) => (type === 'gpu' ? models.length > 0 : models.includes('h100')),
  ];
  const orphans = ofTarget(sim, DRA_CLAIM, name)
    .filter((claim) => claim.status?.allocation)
    .filter((claim) => !pods.some(({ metadata }) => metadata.uid === ownerUidOf(claim)));
  const holders = [
    ...pods.filter((pod) => !isGated(pod)).map((pod) => modelsOf(sim, pod)),
    ...orphans.map(modelsOfClaim),
  ];
  return Math.max(holders.filter(isOfType).length * options.gpus, prepaidFor(workload, type));
}

/** As `heldBy`, if only these of its pods were left. */
export function heldWith(workload, pods, type) {
  const holders = pods.filter((pod) => type === 'gpu' || modelsOf(workload.sim, pod).includes('h100'));
  return Math.max(holders.length * workload.options.gpus, prepaidFor(workload, type));
}

export const prepaidFor = ({ sim, name }, type) =>
  sum(ofTarget(sim, CLAIM, name).filter(isGranted), (claim) => amountOf(claim, type));

/** Gives what any list of workloads holds now, and counts each only once. */
export function holdingsOf({ workloads, types }) {
  const counts = Object.fromEntries(
    types.map((type) => [type, new Map(workloads.map((one) => [one, heldBy(one, type)]))]),
  );
  return (some, type = 'gpu') => sum(some, (one) => counts[type].get(one) ?? 0);
}

/** The most that a workload can be charged when it is released. */
export const mostOf = ({ options: { size, gpus, model } }, type = 'gpu') =>
  type === 'gpu' || model !== 'a100' ? size * gpus : 0;

/** The least, however it is steered. A DRA claim cannot be steered once it is made, so it needs every model that it can get. */
export function leastOf(workload, type) {
  const { sim, options } = workload;
  if (type === 'gpu' || options.model) return mostOf(workload, type);
  const claimants = options.isDra ? workload.pods.filter(isLive) : [];
  return claimants.filter((pod) => modelsOf(sim, pod).includes('h100')).length * options.gpus;
}
