// Teams a and b in one pool of fixed nodes, some of which are booked. Times are in minutes after the clock's start.
import { berth, inGroup, range } from '../builders.ts';
import { placementOf } from '../queue/placing.ts';
import { preemptible } from '../sharing/builders.ts';
import { firm, poolWith } from '../sharing/in-memory-pool.ts';

export const MINUTE = 60_000;
export const at = (minutes) => Date.parse('2030-01-01T00:00:00Z') + minutes * MINUTE;
const iso = (minutes) => new Date(at(minutes)).toISOString();

/** Without a `team`, it is for maintenance. */
export const booking = (
  nodes,
  { name = 'launch', drainFrom = 0, start = 60, end = 120, team = undefined } = {},
) => ({
  ...berth('NodeReservation', name, {
    profile: 'gpu',
    drainFrom: iso(drainFrom),
    start: iso(start),
    end: iso(end),
    ...(team && { for: { kind: 'Team', name: team } }),
  }),
  status: { nodes },
});

/** A loan is protected for a minute, and has a minute's grace. */
export function bookedPool(objects, { sharing = {}, ...options } = {}) {
  const pool = poolWith({
    shares: [2000, 2000],
    pool: 4000,
    cap: 4000,
    nodePool: 'Fixed',
    sharing: { maxGracePeriod: '1m', ...sharing },
    objects,
    ...options,
  });
  const waitOf = (name) =>
    pool.controller().waiting.find((step) => step.pods.some((one) => one.name === name));
  const noteOf = (one) => placementOf(pool.stored(one));
  const outcomeOf = (one) => waitOf(one.metadata.name)?.reason.code ?? noteOf(one).node ?? 'released';
  return {
    ...pool,
    waitOf,
    noteOf,
    outcomeOf,
    /** Creates pods together, and gives each one's node, or the code of its wait. */
    async place(...pods) {
      await pool.submit(...pods);
      return pods.map(outcomeOf);
    },
    /** Creates pods, and runs each where it was placed. */
    async runAsPlaced(...pods) {
      await pool.submit(...pods);
      for (const one of pods) pool.start(pool.stored(one), noteOf(one).node);
    },
    /** Lets time pass, and gives the pods that are then evicted, and those that are released. */
    until: (minutes) => pool.outcomeAfter(at(minutes) - pool.clock.now()),
  };
}

/** The pods `NAME0`, `NAME1` and so on, as one group. `make` is given each one's name and metadata. */
export const groupOf = (name, size, make) => range(size).map((i) => make(`${name}${i}`, inGroup(name, size)));

export const whole = (ns, name, options = {}) => firm(ns, name, 8, options);
export const loan = (ns, name, options = {}) => preemptible(ns, name, { gpus: 8, ...options });
export const lasting = (minutes) => ({ activeDeadlineSeconds: minutes * 60 });
export const WEB = { metadata: { labels: { app: 'web' } } };
