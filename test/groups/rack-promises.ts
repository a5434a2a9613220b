// What must hold where the nodes are in racks. It shares no code with Berth, and reads none of Berth's annotations.
import { countDomains, depthsOf } from '../racks/domains.ts';
import { SLACK } from './group-run.ts';
import { LEVELS } from './model-nodes.ts';
import { indexOf } from './model-workload.ts';
import { boundIn, boundOf, couldHold, placesOf, requestOf, tiesOf, whileWaiting } from './true-racks.ts';
import { endingOf } from './true-state.ts';
import { BORROWER } from './world.ts';

/** A pod that is bound this long after a change was planned with that change in view. */
const TIME_TO_NOTICE = 5000;

export class RackJudge {
  /** The first borrower to be evicted since an owner's pod was last released, and since when its room is free. */
  #eviction;

  /** `runs` has each started group's run, by workload. */
  constructor(
    readonly world,
    readonly runs,
  ) {}

  /** Call it when a pod has been bound. */
  *bound(workload, pod) {
    const { world } = this;
    const run = this.runs.get(workload);
    if (!run) return;
    const isLater = run.startedAt < Date.parse(pod.metadata.creationTimestamp);
    // A node that has moved takes its pods along, so only a group that started since can be judged.
    if (world.nodes.relabelledAt > run.startedAt - TIME_TO_NOTICE) return;
    for (const tie of tiesOf(workload).filter(({ has }) => has(indexOf(pod)))) {
      const places = placesOf(world, boundIn(workload, tie));
      if (countDomains(tie.depth, places) > 1)
        yield `apart: with ${pod.metadata.name}, ${tie.what} of ${workload.name} is on ${places.map(({ name, path }) => `${name} (${path})`)}`;
      else if (places.length > 1)
        world.sim.outcomes.push(
          `${isLater ? 'later' : 'first'} pod joined its ${tie.what === 'the group' ? 'required domain' : 'segment'}`,
        );
    }
    if (!isLater) yield* this.#gaveUpTooSoon(workload, run);
  }

  *#gaveUpTooSoon(workload, run) {
    const { world } = this;
    const { name, options, madeAt, minimum } = workload;
    const request = requestOf(workload);
    const bound = boundOf(workload);
    const isFirstRun = run.peak <= minimum && world.nodes.changedAt < madeAt;
    if (!request.waitFor || bound.length !== minimum || !isFirstRun) return;
    const preferring = { ...options, topology: whileWaiting(request) };
    if (countDomains(depthsOf(LEVELS, request).preferred, placesOf(world, bound)) === 1)
      world.sim.outcomes.push('started in its preferred domain');
    else if (!couldHold(world.nodes.open.map(world.nodes.placeOf), preferring))
      world.sim.outcomes.push('started, since no domain could hold it');
    else if (world.sim.time - madeAt < request.waitFor)
      yield `too soon: ${name} gave up the ${request.prefer} that it prefers`;
    else world.sim.outcomes.push('started after its wait for a domain');
  }

  /** Call it when a preemptible pod that has a node is evicted. */
  evicted(victim, pod) {
    const { time } = this.world.sim;
    // A group may have been taken back for being incomplete instead.
    if (!victim.isGroup) this.#eviction ??= { name: pod.metadata.name, at: time, freeSince: time };
  }

  /** Call it when a pod's gate has been lifted. */
  released({ team }) {
    if (team === BORROWER || !this.#eviction) return;
    this.world.sim.outcomes.push('eviction in a rack started something');
    this.#eviction = undefined;
  }

  /** Call it after every write, and often besides. */
  *observe() {
    const { sim, workloads, nodes, disturbedAt, leadership } = this.world;
    const eviction = this.#eviction;
    if (!eviction) return;
    // Its claimant may have gone, or lost its nodes.
    if (Math.max(disturbedAt, nodes.changedAt) > eviction.at - TIME_TO_NOTICE) this.#eviction = undefined;
    else if (!leadership.term || workloads.some((one) => endingOf(one).length > 0))
      eviction.freeSince = sim.time;
    else if (sim.time - eviction.freeSince > SLACK)
      yield `in vain: the eviction of ${eviction.name} started nothing`;
  }
}
