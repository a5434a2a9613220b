// The real planner against brute force, on small random clusters. BERTH_RACK_SEEDS=COUNT,FIRST runs other seeds.
import { deepStrictEqual, ok } from 'node:assert';
import t from 'tap';
import { range } from '../builders.ts';
import { placementOf } from '../queue/placing.ts';
import { sum } from '../queue/true-usage.ts';
import { mayRunOn } from '../../src/offline/simulate/scheduler.ts';
import { leastCost, costOf } from './brute-force.ts';
import { countDomains, depthsOf, domainAt, domainsAt } from './domains.ts';
import { randomCase, slotsIn, submitted, WAIT } from './random-case.ts';

const [COUNT = 150, FIRST = 1] = process.env.BERTH_RACK_SEEDS?.split(',').map(Number) ?? [];

function checkWait(given, { queue }) {
  const { levels, nodes, request, size } = given;
  const { now, whenIdle, ever } = slotsIn(given);
  const [outcome, message] = leastCost(given, request, whenIdle)
    ? ['waits for room', /^waiting for (nodes with free devices|room for \d+ pods)/]
    : leastCost(given, request, ever)
      ? ['waits for cordoned nodes', /^waiting for nodes that are cordoned/]
      : ['could never start', /could ever hold/];
  deepStrictEqual(queue.waiting().length, size, 'it was released, and brute force finds no way');
  const told = queue.whyWaits('g');
  ok(message.test(told), `it ${outcome}, and is told: ${told}`);
  const [, level, room] = /the best (\w+) has room for (\d+)/.exec(told) ?? [];
  if (level && !request.segmentSize) {
    const best = Math.max(...domainsAt(levels.indexOf(level) + 1, nodes).map((domain) => sum(domain, now)));
    deepStrictEqual(Number(room), best, `one has room for ${best}, and it is told: ${told}`);
  }
  return outcome;
}

function checkStart(given, { queue, pods }, least) {
  const { levels, nodes, request, size } = given;
  if (queue.waiting().length > 0)
    throw new Error(`brute force finds a way, and it is told: ${queue.whyWaits('g')}`);
  const way = pods().map((one) => nodes.find(({ name }) => name === placementOf(one).node));
  const chosen = `on ${way.map((one) => one?.name)}`;
  for (const one of way)
    ok(one && way.filter((other) => other === one).length <= slotsIn(given).now(one), `no room ${chosen}`);
  deepStrictEqual(costOf(levels, way), least, `it costs ${costOf(levels, way)}, not ${least}, ${chosen}`);

  for (const depth of range(levels.length + 1).map((i) => i + 1)) {
    const runs = way.filter(
      (one, rank) => rank === 0 || domainAt(depth, one) !== domainAt(depth, way[rank - 1]),
    );
    deepStrictEqual(runs.length, countDomains(depth, way), `the ranks of a domain are apart ${chosen}`);
  }

  // Whichever nodes the scheduler takes, what the group requires must hold.
  const allowed = pods().map((one) =>
    nodes.filter(({ name }) => mayRunOn(one, queue.cluster.get({ kind: 'Node', namespace: '', name }))),
  );
  way.forEach((one, rank) => ok(allowed[rank].includes(one), `rank ${rank} may not use its node ${chosen}`));
  const { required, segment } = depthsOf(levels, request);
  const { segmentSize = size } = request;
  deepStrictEqual(countDomains(required, allowed.flat()), 1, `it may leave its domain ${chosen}`);
  for (let first = 0; first < size; first += segmentSize) {
    const usable = allowed.slice(first, first + segmentSize).flat();
    deepStrictEqual(countDomains(segment, usable), 1, `the segment from ${first} may be split ${chosen}`);
  }
  if (request.segmentSize)
    return `starts with segments in ${countDomains(segment, way) > 1 ? 'several domains' : 'one domain'}`;
  if (request.require) return 'starts in a required domain';
  return `starts in ${least[levels.length - 1] > 1 ? 'several racks' : 'one rack'}`;
}

/** Gives what became of the group, and throws if that is wrong. */
async function check(given, options) {
  const { request, size } = given;
  const { now, whenIdle, ever } = slotsIn(given);
  const group = await submitted(given, options);
  const least = leastCost(given, request, now);
  if (!least) return checkWait(given, group);

  const asPreferred = (slotsOf) => leastCost(given, { ...request, require: request.prefer }, slotsOf);
  if (request.waitFor && asPreferred(now)) return checkStart(given, group, asPreferred(now));
  const mayWait = request.waitFor && asPreferred(ever);
  // Whether a cordoned domain is worth the wait is left open.
  if (!mayWait || (!asPreferred(whenIdle) && group.queue.waiting().length === 0))
    return checkStart(given, group, least);
  await group.queue.after(WAIT - 5000);
  deepStrictEqual(group.queue.waiting().length, size, 'it did not wait for the domain that it prefers');
  await group.queue.after(10_000);
  checkStart(given, group, least);
  return 'starts after its wait';
}

const OUTCOMES = [
  'could never start',
  'starts after its wait',
  'starts in a required domain',
  'starts in one rack',
  'starts in several racks',
  'starts with segments in one domain',
  'starts with segments in several domains',
  'waits for cordoned nodes',
  'waits for room',
];

for (const [devices, isDra] of [
  ['an extended resource', false],
  ['DRA', true],
]) {
  t.test(
    `a group gets as few domains as brute force, and waits only if that finds no way, with ${devices}`,
    async (t) => {
      const outcomes = new Set();
      for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
        const given = randomCase(seed);
        await check(given, { isDra }).then(
          (outcome) => outcomes.add(outcome),
          ({ message }) => t.fail(`seed ${seed}, asking ${JSON.stringify(given.request)}: ${message}`),
        );
      }
      t.strictSame([...outcomes].sort(), OUTCOMES, 'the seeds reach every outcome');
    },
  );
}
