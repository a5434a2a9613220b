import { DISRUPTION_BUDGET } from '../../src/api/resource.ts';
import { draTemplate, gpus, inGroup, IS_A100, IS_H100, ON_A100, ON_H100, pod } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { asUser } from '../metering/builders.ts';
import { isLive, targetOf } from '../queue/true-usage.ts';
import { PREEMPTIBLE } from './builders.ts';
import { DRA_CLAIM, draClaimOf, ofTarget, ownerUidOf } from './true-holdings.ts';

// The controllers of a sharing simulation: of workloads, DRA claims and PodDisruptionBudgets, with kubelets and the Eviction API.

const ON_MODEL = { h100: ON_H100, a100: ON_A100 };
const IS_MODEL = { h100: IS_H100, a100: IS_A100 };

/** Keeps a number of pods in being, and replaces each as soon as it starts to end. More than one are a group. */
class ModelWorkload {
  isStopped = false;
  evictedAt = -Infinity;
  /** When it was last given room, when a pod of it was last bound, and when another was last evicted for it. */
  releasedAt = -Infinity;
  boundAt = -Infinity;
  claimedAt = -Infinity;
  #making = 0;
  #made = 0;

  constructor(
    readonly sim,
    readonly team,
    readonly name,
    /** `model` is the only one that it will take, if any. With `isDra`, each pod gets its GPUs from a template. `priority` is that of its class, and `ownPriority` its `berth.dev/priority`. */
    readonly options: {
      size;
      gpus;
      cpus;
      model;
      isDra;
      user;
      isPreemptible;
      priority;
      ownPriority?;
      isProtected;
    },
  ) {
    if (options.isDra) sim.write(draTemplate(team, name, this.draRequests));
    this.reconcile();
  }

  get pods() {
    return ofTarget(this.sim, 'Pod', this.name);
  }

  get draRequests() {
    return [gpus(this.options.gpus, { selector: IS_MODEL[this.options.model] })];
  }

  /** Whether pods were evicted for it, and it has yet to be given that room. */
  get isClaimant() {
    return !this.isStopped && this.claimedAt > this.releasedAt;
  }

  get isSettled() {
    return this.#making === 0;
  }

  reconcile(delay = 0) {
    while (!this.isStopped && this.pods.filter(isLive).length + this.#making < this.options.size) {
      this.#making++;
      this.sim.after(delay, () => void this.#make());
    }
  }

  stop() {
    this.isStopped = true;
    this.wasStoppedUnbound = this.pods.some(({ spec }) => !spec.nodeName);
    for (const one of this.pods) this.sim.remove(one);
  }

  async #make() {
    const { sim, name } = this;
    const { size, cpus, model, isDra, user, isPreemptible, priority, ownPriority, isProtected } =
      this.options;
    const declared = size > 1 ? inGroup(name, size) : {};
    const labels = {
      ...declared.labels,
      ...(isPreemptible && PREEMPTIBLE),
      'example.com/of': name,
      protected: String(isProtected),
    };
    const spec = {
      ...(isDra ? { templates: [name] } : { gpus: this.options.gpus, ...ON_MODEL[model] }),
      requests: cpus > 0 ? { cpu: String(cpus) } : {},
      priority,
      // The model of the scheduler does not preempt.
      preemptionPolicy: 'Never',
      terminationGracePeriodSeconds: 604_800,
      metadata: {
        labels,
        annotations: {
          ...declared.annotations,
          ...(user && asUser(user).annotations),
          ...(ownPriority !== undefined && { 'berth.dev/priority': String(ownPriority) }),
        },
      },
    };
    const error = await sim.submit(pod(this.team, `${name}-${this.#made++}`, spec)).then(
      () => undefined,
      (cause) => cause,
    );
    this.#making--;
    if (this.isStopped || error?.code === 403) this.stop();
    this.reconcile(2000);
  }
}

export function addWorkload(world, team, options) {
  const { sim, workloads } = world;
  world.demandChangedAt = sim.time;
  workloads.push(new ModelWorkload(sim, team, `w${workloads.length}`, options));
  return workloads.at(-1);
}

export function stopWorkload(world, workload) {
  if (!workload || workload.isStopped) return;
  world.noteFall(workload);
  world.demandChangedAt = world.sim.time;
  workload.stop();
}

async function makeDraClaim(world, owner) {
  const { sim, workloads, busyWith } = world;
  const { name, draRequests } = workloads.find((workload) => workload.name === targetOf(owner));
  const claim = claimFor(owner, name, draRequests);
  claim.metadata.labels = { 'example.com/of': name };
  busyWith.add(owner.metadata.uid);
  try {
    await sim.submit(claim);
    const current = sim.get(owner);
    const resourceClaimStatuses = [{ name, resourceClaimName: claim.metadata.name }];
    if (current) sim.write({ ...current, status: { resourceClaimStatuses } });
  } catch (error) {
    if (error.code === undefined) world.fail(error.stack);
    await sim.wait(2000);
  }
  busyWith.delete(owner.metadata.uid);
  syncDraClaims(world);
}

/** Makes each pod's DRA claim, even while the pod has a gate, and deletes it once the pod has gone. */
export function syncDraClaims(world) {
  const { sim, busyWith } = world;
  for (const claim of sim.all(DRA_CLAIM))
    if (!sim.all('Pod').some(({ metadata }) => metadata.uid === ownerUidOf(claim))) sim.remove(claim);
  for (const one of sim.all('Pod').filter(isLive))
    if (one.spec.resourceClaims && !draClaimOf(sim, one) && !busyWith.has(one.metadata.uid))
      void makeDraClaim(world, one);
}

const isCovered = (one, budget) =>
  one.metadata.namespace === budget.metadata.namespace && one.metadata.labels.protected === 'true';

/** A budget allows a fixed number of its pods to be ending at once. As in Kubernetes, a Pending pod takes none of that. */
export function syncBudgets({ sim, maxEnding }) {
  for (const budget of sim.all(DISRUPTION_BUDGET)) {
    const ending = sim
      .all('Pod')
      .filter((one) => isCovered(one, budget) && one.spec.nodeName && !isLive(one)).length;
    const disruptionsAllowed = Math.max(0, maxEnding - ending);
    if (disruptionsAllowed !== budget.status.disruptionsAllowed)
      sim.write({ ...budget, status: { ...budget.status, disruptionsAllowed } });
  }
}

export const isKeptByBudget = ({ sim }, one) =>
  one.spec.nodeName !== undefined &&
  sim
    .all(DISRUPTION_BUDGET)
    .some((budget) => isCovered(one, budget) && budget.status.disruptionsAllowed === 0);

/** Returns whether the pod starts to end. It then takes any time up to its grace, or on a slow node longer. */
export function endPod(
  world,
  one,
  { dryRun, gracePeriodSeconds = one.spec.terminationGracePeriodSeconds },
  { isDeletion },
) {
  const { sim } = world;
  if (!isLive(one)) return false;
  if (!isDeletion && isKeptByBudget(world, one)) throw apiError(429);
  if (dryRun) return false;
  const deletionTimestamp = new Date(sim.time + gracePeriodSeconds * 1000).toISOString();
  const ending = sim.write({ ...one, metadata: { ...one.metadata, deletionTimestamp } });
  syncBudgets(world);
  const duration = one.spec.nodeName ? (world.timeToEnd ?? gracePeriodSeconds * sim.pick([10, 500, 990])) : 0;
  world.victimsEndAt = Math.max(world.victimsEndAt, sim.time + duration);
  sim.after(duration, () => sim.remove(ending));
  return true;
}
