// Whether a job fits beside some units, in the simulation of time. It shares no code with Berth.
import { sum } from '../queue/true-usage.ts';

export const paysInto = (job, { of }) => Object.entries(of).every(([key, value]) => job[key] === value);

const modelsFor = ({ hasModels }, { model }) => (model ? [model] : hasModels ? ['h100', 'a100'] : ['h100']);
const costOf = ({ size, gpus }, { type }, model) => (type === 'gpu' || model === 'h100' ? size * gpus : 0);

/** A unit that has yet to start is taken to need any model that it could get. */
export function heldIn(limit, { job, nodes, isUnbound }) {
  if (!paysInto(job, limit)) return 0;
  if (isUnbound || nodes.length === 0) return costOf(job, limit, job.model ?? 'h100');
  return sum(nodes, ({ model }) => costOf({ ...job, size: 1 }, limit, model));
}

const exceeds = (job, limit, model, holders) =>
  paysInto(job, limit) &&
  costOf(job, limit, model) > 0 &&
  sum(holders, (one) => heldIn(limit, one)) + costOf(job, limit, model) > limit.amount;

/** The limits that keep a job from some model that it may use. */
export const limitsLacked = (world, job, holders) =>
  world.limits.filter((limit) => modelsFor(world, job).some((model) => exceeds(job, limit, model, holders)));

function hasNodes(world, job, model, holders) {
  const usedOn = (node) => sum(holders, (one) => one.job.gpus * one.nodes.filter((at) => at === node).length);
  const usable = world.nodes.filter((node) => node.model === model);
  const domains = job.needsRack
    ? usable.map(({ rack }) => usable.filter((one) => one.rack === rack))
    : [usable];
  return domains.some(
    (nodes) => sum(nodes, (node) => Math.floor((node.gpus - usedOn(node)) / job.gpus)) >= job.size,
  );
}

/** Whether the limits and the nodes have room for all of a job on one model. */
export const fits = (world, job, holders) =>
  modelsFor(world, job).some(
    (model) =>
      !world.limits.some((limit) => exceeds(job, limit, model, holders)) &&
      (!world.isPlaced || hasNodes(world, job, model, holders)),
  );

/** Under sharing: whether a job is preemptible, and would take its team beyond a share, or its user beyond a cap. */
export const isBorrower = (world, job, holders) =>
  job.isPreemptible &&
  world.limits
    .flatMap((limit) =>
      limit.of.team ? { ...limit, of: { team: limit.of.team } } : limit.of.user ? limit : [],
    )
    .some((limit) => modelsFor(world, job).some((model) => exceeds(job, limit, model, holders)));
