// A Job, or a tool that labels its own pods, with the controller that keeps its members in being.
import { inGroup, job, pod, range, TOGETHER } from '../builders.ts';
import { isLive } from './true-usage.ts';

export class ModelGroup {
  /** A run lasts for as long as the group has a live member. */
  run;
  isStopped = false;
  restartedAt = -Infinity;
  /** A leader that has yet to see a reservation go still counts on it, so its group may then start in part. */
  hasLostReservation = false;
  readonly #succeeded = new Set();
  /** The members that are being made, by index. */
  readonly #making = new Set();
  #job;
  #made = 0;

  /** `members` has the options of each pod. A Job's are all alike, and it makes `extra` more as they succeed. */
  constructor(
    readonly sim,
    readonly namespace,
    readonly name,
    readonly members,
    readonly options: { isJob; extra; delay },
  ) {
    if (options.isJob) {
      const spec = { completions: members.length + options.extra };
      this.#job = sim.write(job(namespace, name, members.length, { ...members[0], spec }));
    }
    this.reconcile(() => sim.pick([0, 0, 0, 300, 3000]));
  }

  /** The indexes that should have a pod now. */
  get wanted() {
    const all = range(this.members.length + this.options.extra);
    return all.filter((index) => !this.#succeeded.has(index)).slice(0, this.members.length);
  }

  /** How many pods it takes to start. A label cannot say that some have succeeded. */
  get size() {
    return this.#job ? this.wanted.length : this.members.length;
  }

  get pods() {
    return this.sim.all('Pod').filter(({ metadata }) => metadata.labels?.['example.com/of'] === this.name);
  }

  get isSettled() {
    return this.#making.size === 0;
  }

  static indexOf = ({ metadata }) => Number(metadata.labels['example.com/index']);

  succeeded(member) {
    this.#succeeded.add(ModelGroup.indexOf(member));
    if (this.#job) this.#job = this.sim.write({ ...this.#job, status: { succeeded: this.#succeeded.size } });
  }

  /** Makes each missing member, after a delay. */
  reconcile(delay = this.options.delay) {
    const present = this.pods.filter(isLive).map(ModelGroup.indexOf);
    for (const index of this.isStopped ? [] : this.wanted) {
      if (present.includes(index) || this.#making.has(index)) continue;
      this.#making.add(index);
      this.sim.after(delay(), () => void this.#make(index));
    }
  }

  async #make(index) {
    const { sim, name } = this;
    const declared = this.#job ? { labels: TOGETHER } : inGroup(name, this.members.length);
    const labels = { ...declared.labels, 'example.com/of': name, 'example.com/index': String(index) };
    const uid = this.#job?.metadata.uid;
    const ownerReferences = uid && [{ apiVersion: 'batch/v1', kind: 'Job', name, uid, controller: true }];
    const metadata = { ...declared, labels, ...(uid && { ownerReferences }) };
    // A labelled member takes its predecessor's name, as a StatefulSet's pod does.
    const podName = `${name}-${index}${uid ? `-${this.#made++}` : ''}`;
    const member = pod(this.namespace, podName, { ...this.members[uid ? 0 : index], metadata });
    if (!this.isStopped) {
      sim.remove(member);
      await sim.submit(member).catch(() => undefined);
    }
    this.#making.delete(index);
    this.reconcile(() => 2000);
  }

  /** Deletes everything, as the garbage collector would. */
  stop() {
    this.isStopped = true;
    if (this.#job) this.sim.remove(this.#job);
    for (const member of this.pods) this.sim.remove(member);
  }
}
