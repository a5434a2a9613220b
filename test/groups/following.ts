// Connects the controllers and the promises of a simulation of groups to each write and eviction.
import { isGroupClaim, targetOf } from '../queue/true-usage.ts';
import { isReleased } from '../sharing/true-holdings.ts';
import { Judge } from './promises.ts';
import { RackJudge } from './rack-promises.ts';

const TICK = 5000;

export function follow(world) {
  const { sim, nodes, workloads, fail } = world;
  const judge = new Judge(world);
  const rackJudge = world.hasRacks ? new RackJudge(world, judge.runs) : undefined;
  const check = (problems = []) => [...problems].forEach(fail);
  const workloadOf = (object) => workloads.find(({ name }) => name === targetOf(object));
  const runControllers = () => {
    for (const workload of workloads) workload.reconcile();
    nodes.schedule();
    check(judge.observe());
    check(rackJudge?.observe());
  };
  const tick = () => {
    runControllers();
    sim.after(TICK, tick);
  };
  tick();

  sim.evict = (pod, { dryRun, gracePeriodSeconds }) => {
    if (dryRun) return;
    const victim = workloadOf(pod);
    if (isReleased(pod) && pod.spec.nodeName) {
      if (!victim.options.isPreemptible && !victim.isGroup) fail(`firm: ${victim.name} was evicted`);
      if (victim.options.isPreemptible) {
        sim.outcomes.push('borrower evicted');
        judge.reclaimedAt.set(pod.spec.nodeName, sim.time);
        rackJudge?.evicted(victim, pod);
      }
      check(judge.evicted(victim));
    }
    nodes.delete(pod, gracePeriodSeconds);
  };

  const [released, bound] = [new Set(), new Set()];
  const isNewIn = (set, { metadata }) => !set.has(metadata.uid) && set.add(metadata.uid);
  let isDue = false;
  sim.afterWrite = (written) => {
    const workload = workloadOf(written);
    if (written.kind === 'Pod') {
      nodes.notice(written);
      if (isReleased(written) && isNewIn(released, written)) {
        check(judge.released(workload, written));
        rackJudge?.released(workload);
      }
      if (written.spec.nodeName && isNewIn(bound, written)) {
        check(judge.bound(workload, written));
        check(rackJudge?.bound(workload, written));
      }
    } else if (isGroupClaim(written)) check(judge.claimWritten(workload, written));
    check(judge.observe());
    if (isDue) return;
    isDue = true;
    sim.after(sim.pick([5, 50, 300]), () => {
      isDue = false;
      runControllers();
    });
  };
}
