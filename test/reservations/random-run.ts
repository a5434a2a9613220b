// Random pods and groups on racks with two reservations, under a model of the stock scheduler and the kubelet.
import { range } from '../builders.ts';
import { LEVELS, racks } from '../queue/racks.ts';
import { generator } from '../random.ts';
import { preemptible } from '../sharing/builders.ts';
import { firm } from '../sharing/in-memory-pool.ts';
import { StockScheduler } from '../stock-scheduler.ts';
import { at, bookedPool, booking, groupOf, MINUTE } from './booked-pool.ts';

const TICK = 20_000;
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
    const spec = {
      terminationGracePeriodSeconds: pick(0, 30, 120),
      ...(random() < 0.6 && { activeDeadlineSeconds: minutes * 60 }),
    };
    const make = (name, metadata = {}) =>
      isLoan
        ? preemptible(team, name, { gpus, metadata, ...spec })
        : firm(team, name, gpus, { metadata, ...spec });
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

/** Whether a pod may be on a node of a reservation that has begun. */
function mayBeThere({ unit, releasedAt, boundAt }, { drainFrom, start, team }, now) {
  if (releasedAt >= at(start)) return team !== undefined && (unit.team === team || unit.isLoan);
  if (releasedAt >= at(drainFrom)) return false;
  // It was placed before the nodes were draining.
  const mayStayUntil =
    Math.max(boundAt + MIN_RUN_TIME, at(drainFrom), unit.lastBoundAt) + MAX_GRACE + 2 * TICK;
  return (
    !unit.isLoan ||
    now <= mayStayUntil ||
    (team !== undefined && (unit.team === team || boundAt >= at(start) - 1000))
  );
}

export async function randomRun(seed) {
  const random = generator(seed);
  const { nodes, reservations, units, spec } = randomCase(random);
  const pool = bookedPool([...nodes, ...reservations.map((one) => booking(one.names, one))], spec);
  const scheduler = new StockScheduler(random);
  for (const one of nodes) scheduler.setNode(one);
  const outcomes = new Set();
  const live = new Set();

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

  function advance(run, now) {
    const stored = pool.stored(run.pod);
    if (!run.isEvicted && (!stored || stored.metadata.deletionTimestamp)) noteEviction(run, now);
    if (!stored || Date.parse(stored.metadata.deletionTimestamp) <= now || (run.bound && endOf(run) <= now))
      return end(run);
    if (run.bound || run.isEvicted || stored.spec.schedulingGates?.length) return;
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
        if (now < at(one.start) || now >= at(one.end)) continue;
        if (!mayBeThere(run, one, now))
          throw new Error(
            `${pod.metadata.name} is on ${node} at minute ${(now - at(0)) / MINUTE}, against ${JSON.stringify(one)}`,
          );
        if (releasedAt >= at(one.start)) outcomes.add(unit.team === one.team ? 'used by its team' : 'lent');
      }
  }

  const toCome = new Set(units);
  for (let now = at(0); toCome.size + live.size > 0; now += TICK) {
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
    await pool.after(0);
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
