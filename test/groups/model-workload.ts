// A workload of a simulation of groups, with its controller.
import { container, deployment, inGroup, job, pod, range, TOGETHER } from '../builders.ts';
import { hasEnded, isLive } from '../queue/true-usage.ts';
import { annotationsFor } from '../racks/domains.ts';
import { PREEMPTIBLE } from '../sharing/builders.ts';
import { ofTarget } from '../sharing/true-holdings.ts';
import { BORROWER } from './world.ts';

/** The label in which a controller gives a pod its rank. */
const RANK_LABELS = {
  Job: 'batch.kubernetes.io/job-completion-index',
  StatefulSet: 'apps.kubernetes.io/pod-index',
};
const OPERATORS_RANK_LABEL = 'training.kubeflow.org/replica-index';

export const indexOf = ({ metadata }) => Number(metadata.labels['example.com/index']);
const isReady = (one) =>
  isLive(one) && one.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

interface Options {
  /**
   * A `Job` replaces a pod as soon as it starts to end. A `StatefulSet` makes each pod once those before it are ready,
   * and the old one has gone. The pods of an `Operator`, a kind that Berth does not know, declare their group by label.
   * So do `Bare` ones, which nothing makes again. A `Single` is in no group.
   */
  kind: 'Job' | 'StatefulSet' | 'Operator' | 'Bare' | 'Single';
  size: number;
  gpus: number;
  minSize?: number;
  isPreemptible?: boolean;
  /** How long after a pod's failure its replacement is made. */
  backOff?: number;
  /** How long its pods take to end once deleted, if not half of their grace. */
  timeToEnd?: number;
  /** The member whose image cannot be pulled. */
  badIndex?: number;
  /** How long its last member takes to pull its image, or with `hasInit` to run its init container. */
  slowStart?: number;
  hasInit?: boolean;
  /** What it asks of the racks. */
  topology?: {
    require?: string;
    prefer?: string;
    waitFor?: number;
    segmentSize?: number;
    segmentIn?: string;
  };
}

export const addWorkload = (world, team, options) =>
  new ModelWorkload(world, team, `w${world.workloads.length}`, options);

class ModelWorkload {
  isStopped = false;
  readonly madeAt;
  /** How many pods it makes beyond the size that they declare. */
  surplus = 0;
  readonly #succeeded = new Set();
  /** The indexes that have had a pod. */
  readonly #made = new Set();
  readonly #making = new Set();
  /** By index: when its next pod may be made. */
  readonly #notBefore = new Map();
  #serial = 0;
  #object;

  constructor(
    readonly world,
    readonly team,
    readonly name,
    readonly options: Options,
  ) {
    this.madeAt = world.sim.time;
    world.workloads.push(this);
    this.#store();
    this.reconcile();
  }

  get pods() {
    return ofTarget(this.world.sim, 'Pod', this.name);
  }

  get isGroup() {
    return this.options.kind !== 'Single';
  }

  /** How many pods its group should have now. */
  get wanted() {
    if (this.isStopped) return 0;
    return range(this.options.size).filter((index) => !this.#succeeded.has(index)).length;
  }

  /** How many of those must run for it to be whole. */
  get minimum() {
    return Math.min(this.wanted, this.options.minSize ?? Infinity);
  }

  hasBadImage = (one) => indexOf(one) === this.options.badIndex;
  timeToStart = (one) => (indexOf(one) === this.options.size - 1 && this.options.slowStart) || 2000;

  get #template() {
    const { kind, size, gpus, minSize, isPreemptible, hasInit, topology } = this.options;
    const byLabel = ['Operator', 'Bare'].includes(kind) ? inGroup(this.name, size) : undefined;
    const labels = {
      ...(this.isGroup && (byLabel?.labels ?? TOGETHER)),
      ...(isPreemptible && PREEMPTIBLE),
      'example.com/of': this.name,
    };
    const annotations = {
      ...byLabel?.annotations,
      ...annotationsFor(topology),
      ...(minSize && { 'berth.dev/group-min-size': `${minSize}` }),
    };
    const { spec } = pod(this.team, this.name, {
      gpus,
      restartPolicy: kind === 'StatefulSet' ? 'Always' : 'Never',
      // The model of the scheduler does not preempt.
      preemptionPolicy: 'Never',
      terminationGracePeriodSeconds: 30,
      ...(hasInit && { initContainers: [container('fetch')] }),
    });
    return { metadata: { labels, annotations }, spec };
  }

  /** Writes its size and its status. */
  #store() {
    const { sim } = this.world;
    const { kind, size } = this.options;
    if (kind !== 'Job' && kind !== 'StatefulSet') return;
    const [fresh, sized] =
      kind === 'Job'
        ? [job(this.team, this.name, size), { parallelism: size, completions: size }]
        : [{ ...deployment(this.team, this.name, size), kind }, { replicas: size }];
    const old = sim.get(fresh) ?? fresh;
    const succeeded = [...this.#succeeded].filter((index) => index < size).length;
    const spec = { ...old.spec, ...sized, template: this.#template };
    this.#object = sim.write({ ...old, spec, ...(kind === 'Job' && { status: { succeeded } }) });
  }

  scaleDown() {
    this.options.size--;
    this.#store();
  }

  /** Deletes everything, as the garbage collector would. */
  stop() {
    this.isStopped = true;
    if (this.team !== BORROWER) this.world.disturbedAt = this.world.sim.time;
    if (this.#object) this.world.sim.remove(this.#object);
    this.reconcile();
  }

  /** The indexes that should have a pod now. */
  get indexes() {
    const all = this.wanted === 0 ? [] : range(this.options.size + this.surplus);
    return all.filter((index) => !this.#succeeded.has(index));
  }

  /** Call it often. */
  reconcile() {
    const { sim, nodes } = this.world;
    const { kind, backOff = 0 } = this.options;
    for (const one of this.pods) {
      const index = indexOf(one);
      if (one.status?.phase === 'Succeeded' && !this.#succeeded.has(index)) {
        this.#succeeded.add(index);
        this.#store();
      } else if (isLive(one) ? !this.indexes.includes(index) : hasEnded(one) && this.isStopped)
        nodes.delete(one);
    }
    for (const index of this.indexes) {
      const own = this.pods.filter((one) => indexOf(one) === index);
      if (own.some(isLive) || this.#making.has(index)) {
        if (kind === 'StatefulSet' && !own.some(isReady)) return;
        continue;
      }
      if (this.#made.has(index) && kind === 'Bare') continue;
      if (kind === 'StatefulSet' && own.length > 0) return;
      if (!this.#notBefore.has(index))
        this.#notBefore.set(index, sim.time + (this.#made.has(index) ? backOff : 0));
      if (sim.time >= this.#notBefore.get(index)) void this.#make(index, own.filter(hasEnded));
      if (kind === 'StatefulSet') return;
    }
  }

  async #make(index, failed) {
    const { sim } = this.world;
    const { kind } = this.options;
    const { metadata, spec } = this.#template;
    const name = `${this.name}-${index}${kind === 'StatefulSet' ? '' : `-${this.#serial++}`}`;
    const { apiVersion = 'example.com/v1', metadata: { uid = this.name } = {} } = this.#object ?? {};
    const owner = { apiVersion, kind, name: this.name, uid, controller: true };
    const rank = this.world.hasRacks &&
      this.isGroup && { [RANK_LABELS[kind] ?? OPERATORS_RANK_LABEL]: String(index) };
    const labels = { ...metadata.labels, ...rank, 'example.com/index': String(index) };
    const owned = kind === 'Bare' ? {} : { ownerReferences: [owner] };
    this.#making.add(index);
    try {
      await sim.submit({ ...pod(this.team, name, { metadata: { ...metadata, labels, ...owned } }), spec });
      this.#made.add(index);
      this.#notBefore.delete(index);
      for (const one of failed) sim.remove(one);
    } catch (error) {
      // A replica may have died under the request, and a pod is refused once its workload has gone.
      if (error.code !== 500 && error.code !== 429 && !this.isStopped) this.world.fail(error.stack);
    }
    this.#making.delete(index);
  }
}
