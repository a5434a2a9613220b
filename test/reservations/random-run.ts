// Random pods and groups on racks with two reservations, under a model of the stock scheduler and the kubelet.
import { range } from '../builders.ts';
import { LEVELS, racks } from '../queue/racks.ts';
import { generator } from '../../src/api/random.ts';
import { preemptible } from '../sharing/builders.ts';
import { firm } from '../sharing/in-memory-pool.ts';
import { StockScheduler } from '../../src/offline/simulate/scheduler.ts';
import { at, bookedPool, booking, groupOf, MINUTE } from './booked-pool.ts';

const TICK = 20_000;
/** Once every reservation has ended, what is left to show is that each pod gets its turn. */
const LONG_TICK = 5 * MINUTE;
const [LAST_ARRIVAL, GIVE_UP] = [25, 300];
/** The pool's `minRunTime` and `maxGracePeriod`. */
const [MIN_RUN_TIME, MAX_GRACE] = [MINUTE, MINUTE];

function randomCase(random) {
  const below = (count) => Math.floor(random() * count);
  const pick = (...choices) => choices[below(choices.length)];
  const nodes = racks({ a1: 2 + below(2), a2: 2, b1: 1 + below(2) });
  const reservations = range(2).map((i) => {
    const start = 8 + below(14);
    const names = nodes.map(({ metadata }) => metadata.name).filter(() => random() < 0.4);
    return {
      name: `r${i}`,
      names,
      drainFrom: pick(0, below(start), start),
      start,
      end: start + 2 + below(8),
      team: pick('a', 'b', undefined),
    };
  });
  const units = range(10 + below(14)).map((i) => {
    const [team, gpus, isLoan, minutes] = [pick('a', 'b'), pick(1, 4, 8, 8), random() < 0.4, 1 + below(10)];
    const terminationGracePeriodSeconds = pick(0, 30, 120);
    const [isLimited, isUneven] = [random() < 0.6, random() < 0.4];
    const make = (name, metadata = {}) => {
      // The second pod of an uneven group has a longer limit than the first, or none.
      const limit =
        isUneven && name.endsWith('x1') ? pick(Infinity, 3 * minutes) : isLimited ? minutes : Infinity;
      const spec = {
        terminationGracePeriodSeconds,
        ...(limit < Infinity && { activeDeadlineSeconds: limit * 60 }),
      };
      return isLoan
        ? preemptible(team, name, { gpus, metadata, ...spec })
        : firm(team, name, gpus, { metadata, ...spec });
    };
    const inRack = random() < 0.5 && { 'berth.dev/require-topology': 'rack' };
    const pods =
      random() < 0.3
        ? groupOf(`g${i}x`, 2, (name, metadata) =>
            make(name, { ...metadata, annotations: { ...metadata.annotations, ...inRack } }),
          )
        : [make(`p${i}`)];
    return { arrival: at(random() * LAST_ARRIVAL), team, isLoan, minutes, pods };
  });
  return {
    nodes,
    reservations,
    units,
    spec: pick({ topology: LEVELS }, { topology: LEVELS, shares: [24, 24], pool: 48 }),
  };
}

/** Whether a pod was released while its team had its node by an older reservation, which ends before this one starts. */
const cameByOlder = ({ unit, node, releasedAt }, { name, start }, reservations) =>
  reservations.some(
    (older) =>
      older.name < name &&
      older.end <= start &&
      older.team === unit.team &&
      older.names.includes(node) &&
      at(older.start) <= releasedAt &&
      releasedAt < at(older.end),
  );

/** Whether a pod may be on a node of a reservation that has begun. */
function mayBeThere(run, reservation, reservations, now) {
  const [{ unit, releasedAt, boundAt }, { drainFrom, start, team }] = [run, reservation];
  if (releasedAt >= at(start)) return team !== undefined && (unit.team === team || unit.isLoan);
  if (releasedAt >= at(drainFrom) && !cameByOlder(run, reservation, reservations)) return false;
  // It was placed before the nodes were draining, or in spite of that.
  const mayStayUntil =
    Math.max(boundAt + MIN_RUN_TIME, at(drainFrom), unit.lastBoundAt) + MAX_GRACE + 2 * TICK;
  return (
    !unit.isLoan ||
    now <= mayStayUntil ||
    (team !== undefined && (unit.team === team || boundAt >= at(start) - 1000))
  );
}

/** Plans as the leader's runner does: only after a change, the end of a step, or the time that the last plan asked for. */
function runnerOf(pool) {
  let [controller, inputs, dueAt] = [undefined, [], 0];
  const isDue = () => pool.clock.now() >= dueAt || controller.inputs().some((one, i) => one !== inputs[i]);
  return async () => {
    if (controller !== pool.controller()) {
      [controller, dueAt] = [pool.controller(), 0];
      controller.watch(() => (dueAt = 0));
    }
    pool.view.kinds.get('Pod').bookmark(0n);
    for (let plans = 0; isDue(); plans++) {
      if (plans > 50) throw new Error('the queue never rests');
      [inputs, dueAt] = [controller.inputs(), Infinity];
      const { requeueAfter = Infinity, atLatest = requeueAfter } = await controller.reconcile();
      dueAt = Math.min(dueAt, pool.clock.now() + Math.max(1, atLatest));
      await pool.clock.finish(controller.idle());
      // The plan that follows a release or an eviction is left to the next tick, when the pod has moved on.
      const writes = pool.client.writes.splice(0);
      if (writes.length > 0 && !writes.some((line) => line.includes('resourceclaims'))) return;
    }
  };
}

export async function randomRun(seed) {
  const random = generator(seed);
  const { nodes, reservations, units, spec } = randomCase(random);
  const pool = bookedPool([...nodes, ...reservations.map((one) => booking(one.names, one))], spec);
  const scheduler = new StockScheduler(random);
  for (const one of nodes) scheduler.setNode(one);
  const outcomes = new Set();
  const live = new Set();
  const planIfDue = runnerOf(pool);

  function end(run) {
    const stored = pool.stored(run.pod);
    if (run.bound) scheduler.removePod(run.bound);
    if (stored) pool.cluster.remove(stored);
    live.delete(run);
  }

  /** A pod runs to its limit and uses all its grace. A group's pods end together. */
  function endOf({ unit, bound, boundAt }) {
    const { activeDeadlineSeconds, terminationGracePeriodSeconds: grace } = bound.spec;
    const byLimit = boundAt + ((activeDeadlineSeconds ?? Infinity) + grace) * 1000;
    return Math.min(byLimit, unit.lastBoundAt + unit.minutes * MINUTE + grace * 1000);
  }

  function noteEviction(run, now) {
    if (!run.unit.isLoan) throw new Error(`the firm pod ${run.pod.metadata.name} was evicted`);
    if (now < run.unit.firstBoundAt + MIN_RUN_TIME)
      throw new Error(`${run.pod.metadata.name} did not have its minRunTime`);
    run.isEvicted = true;
  }

  /** No pod is replaced here, so none may lose any of its time at its release. */
  function checkLimit({ pod }, { spec }) {
    const [own, given] = [pod.spec, spec].map(
      ({ activeDeadlineSeconds = Infinity }) => activeDeadlineSeconds,
    );
    if (given < own) throw new Error(`${pod.metadata.name} had its limit cut from ${own} to ${given}`);
  }

  function advance(run, now) {
    const stored = pool.stored(run.pod);
    if (!run.isEvicted && (!stored || stored.metadata.deletionTimestamp)) noteEviction(run, now);
    if (!stored || Date.parse(stored.metadata.deletionTimestamp) <= now || (run.bound && endOf(run) <= now))
      return end(run);
    if (run.bound || run.isEvicted || stored.spec.schedulingGates?.length) return;
    if (run.releasedAt === undefined) checkLimit(run, stored);
    run.releasedAt ??= now;
    // The scheduler is sometimes slow.
    const node = now > run.releasedAt || random() < 0.7 ? scheduler.choose(stored) : undefined;
    if (node === undefined) return;
    scheduler.addPod(stored, node);
    pool.start(stored, node);
    Object.assign(run, { bound: stored, node, boundAt: now });
    run.unit.firstBoundAt ??= now;
    run.unit.lastBoundAt = now;
  }

  function check(now) {
    for (const run of live)
      for (const one of reservations.filter(({ names }) => names.includes(run.node))) {
        const { unit, releasedAt, pod, node } = run;
        const kind = `${unit.isLoan ? 'preemptible' : 'firm'} ${unit.pods.length > 1 ? 'group' : 'pod'}`;
        if (now < at(one.start) && releasedAt >= at(one.drainFrom)) outcomes.add(`${kind} on draining nodes`);
        const isUneven = new Set(unit.pods.map(({ spec }) => spec.activeDeadlineSeconds)).size > 1;
        if (isUneven && now < at(one.start) && releasedAt >= at(one.drainFrom))
          outcomes.add('uneven group on draining nodes');
        if (now < at(one.start) || now >= at(one.end)) continue;
        if (!mayBeThere(run, one, reservations, now))
          throw new Error(
            `${pod.metadata.name} is on ${node} at minute ${(now - at(0)) / MINUTE}, against ${JSON.stringify(one)}`,
          );
        if (releasedAt >= at(one.start)) outcomes.add(unit.team === one.team ? 'used by its team' : 'lent');
      }
  }

  const toCome = new Set(units);
  const lastEnd = at(Math.max(...reservations.map((one) => one.end)));
  const isBinding = ({ releasedAt, bound }) => releasedAt !== undefined && !bound;
  const stepAt = (now) => (now < lastEnd || [...live].some(isBinding) ? TICK : LONG_TICK);
  for (let now = at(0); toCome.size + live.size > 0; now += stepAt(now)) {
    if (now > at(GIVE_UP))
      throw new Error(`these never ended: ${[...live].map(({ pod }) => pod.metadata.name)}`);
    await pool.clock.advance(now - pool.clock.now());
    for (const unit of toCome) {
      if (unit.arrival > now) continue;
      toCome.delete(unit);
      await pool.add(...unit.pods);
      for (const pod of unit.pods) live.add({ unit, pod });
    }
    if (random() < 0.02) pool.changeLeader();
    await planIfDue();
    for (const run of live) advance(run, now);
    check(now);
    for (const { reason } of pool.controller().waiting ?? [])
      if (reason.code === 'NodesReserved') outcomes.add('waited for booked nodes');
    for (const event of pool.newEvents()) {
      if (event.includes('evicted to clear'))
        outcomes.add(event.includes('goes together') ? 'group cleared' : 'pod cleared');
      if (event.includes('booked for others')) outcomes.add('guest evicted');
    }
  }
  return [...outcomes];
}
