// What the tenants, their pods and the machines do in a queue simulation.
import { berth, ON_A100, ON_H100, pod, range, reservation } from '../builders.ts';
import { ModelGroup } from './model-group.ts';
import {
  CLAIM,
  isGated,
  isGroupClaim,
  isLive,
  modelsOf,
  podsAndClaims,
  prepaidFor,
  sum,
  targetOf,
} from './true-usage.ts';

export const NAMESPACES = ['a', 'b'];
export const isRunning = (one) => isLive(one) && !isGated(one);

export function succeed({ sim, groups }, member) {
  const group = groups.get(targetOf(member));
  sim.write({ ...member, status: { phase: 'Succeeded' } });
  if (group?.run) group.run.losses++;
  group?.succeeded(member);
  group?.reconcile(() => 100);
}

/** The first member that a running group loses keeps its room. Where nothing else goes wrong, its replacement gets that. */
function expectReplacement(world, group, lost) {
  const { sim, fail, mode } = world;
  const { run } = group;
  const needed = sum(group.members, ({ gpus }) => gpus);
  const isSuccessor = (one) => ModelGroup.indexOf(one) === ModelGroup.indexOf(lost) && isLive(one);
  world.checksUntil = sim.time + 14_000;
  sim.after(14_000, () => {
    if (group.run !== run || run.losses > 1 || run.wasEdited) return;
    sim.outcomes.push('room kept for a replacement');
    if (prepaidFor(podsAndClaims(sim), group.name, 'gpu') < needed)
      fail(`room not kept: ${group.name} has lost that of ${lost.metadata.name}`);
    const successor = mode.isOrderly && group.pods.find(isSuccessor);
    if (successor && isGated(successor) && sim.time - Date.parse(successor.metadata.creationTimestamp) > 8000)
      fail(`room not kept: ${successor.metadata.name} replaces a member, and waits`);
  });
}

export function tenantActions(world) {
  const { sim, groups, mode } = world;
  const { pick } = sim;
  let names = 0;
  const shape = () => ({ gpus: pick([1, 1, 2]), ...pick([{}, {}, {}, ON_A100, ON_H100]) });
  const priority = () => pick([0, 0, 0, 10]);
  const withSome = (candidates, act) => () => {
    const chosen = pick(candidates());
    if (chosen) act(chosen);
  };
  const withPod = (test, act) => withSome(() => sim.all('Pod').filter(test), act);
  const withGroup = (act) => withSome(() => [...groups.values()].filter(({ isStopped }) => !isStopped), act);

  function addGroup() {
    const [namespace, name, isJob] = [pick(NAMESPACES), `g${names++}`, pick([true, false])];
    const [first, rank] = [shape(), { priority: priority() }];
    const isMixed = !isJob && pick([true, false]);
    const members = range(pick([2, 2, 3])).map(() => ({ ...(isMixed ? shape() : first), ...rank }));
    if (isJob && mode.hasRivals && sim.random() < 0.3) {
      const { spec, metadata } = reservation(namespace, `for-${name}`, { gpu: pick([1, 2, 4]) });
      const resourceRef = { apiGroup: 'batch', kind: 'Job', name };
      sim.write(berth('ResourceClaim', metadata.name, { ...spec, resourceRef }, metadata));
    }
    const delay = () => pick([0, 100, 2000, 20_000, 70_000]);
    const extra = isJob ? pick([0, 0, 2]) : 0;
    groups.set(name, new ModelGroup(sim, namespace, name, members, { isJob, extra, delay }));
  }
  const addPod = (name = `p${names++}`, namespace = pick(NAMESPACES)) =>
    void sim.submit(pod(namespace, name, { ...shape(), priority: priority() })).catch(() => undefined);

  const lose = (how) => (member) => {
    const group = groups.get(targetOf(member));
    const isWhole = group?.pods.filter(isRunning).length === group?.members.length;
    if (group && group.run.losses++ === 0 && isWhole) expectReplacement(world, group, member);
    how(member);
    group?.reconcile();
  };
  const fail = lose((member) => sim.write({ ...member, status: { phase: 'Failed' } }));
  const terminate = lose((member) => {
    const deletionTimestamp = new Date(sim.time + 30_000).toISOString();
    const ending = sim.write({ ...member, metadata: { ...member.metadata, deletionTimestamp } });
    sim.after(pick([100, 5000]), () => sim.get(ending) === ending && sim.remove(ending));
  });

  const reserve = () => {
    const [namespace, name] = [pick(NAMESPACES), `p${names++}`];
    const isForPod = pick([true, false]);
    sim.write(reservation(namespace, `for-${name}`, { gpu: pick([1, 2]) }, isForPod ? name : undefined));
    if (isForPod) sim.after(pick([0, 5000]), () => addPod(name, namespace));
  };
  // A tenant who deletes a Job's reservation while the Job starts gives up the promise that it starts whole.
  const looseReservations = () =>
    sim.all(CLAIM).filter((claim) => !isGroupClaim(claim) && !groups.has(targetOf(claim)));

  const all = [
    ...range(2).flatMap(() => [addGroup, () => addPod(), withPod(isRunning, (one) => succeed(world, one))]),
    withPod(isRunning, fail),
    withPod(isRunning, fail),
    withPod(isRunning, terminate),
    withPod(
      isLive,
      lose((member) => sim.remove(member)),
    ),
    withPod(
      (one) => isRunning(one) && !one.spec.nodeName,
      (old) => sim.write({ ...old, spec: { ...old.spec, nodeName: pick(modelsOf(old)) } }),
    ),
    withPod(isLive, (old) => sim.write(old)),
    withGroup((group) => group.stop()),
    withGroup((group) => {
      for (const member of group.pods.filter(isLive)) sim.remove(member);
      group.restartedAt = sim.time;
      group.reconcile(() => pick([0, 0, 1000]));
    }),
    ...(mode.hasRivals ? [reserve, withSome(looseReservations, (claim) => sim.remove(claim))] : []),
  ];
  return { addGroup, all };
}

export function faultActions({ sim, leadership }) {
  const { pick } = sim;
  const leader = () => leadership.term?.replica ?? pick(sim.replicas);
  const anyone = () => pick(sim.replicas);
  const watched = () => pick(['Pod', 'Pod', CLAIM, CLAIM, 'AllowanceBucket.berth.dev']);
  const awhile = () => pick([500, 5000, 20_000, 70_000]);
  return [
    () => leadership.crash(leader()),
    () => leadership.crash(anyone()),
    () => leadership.pause(leader(), awhile()),
    () => leadership.pause(anyone(), awhile()),
    () => leader().stall(watched(), awhile()),
    () => anyone().stall(watched(), awhile()),
    () => anyone().relist(watched()),
    ...range(2).map(() => () => {
      // The next leader has listed its pods from an API server that lags.
      const successor = sim.replicas.find((replica) => replica !== leadership.term?.replica);
      successor.stall('Pod', pick([5000, 20_000]));
      successor.relist('Pod', Math.max(1, sim.changes - pick([5, 15, 40])));
      leadership.crash(leader(), [successor]);
    }),
  ];
}
