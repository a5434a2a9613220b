// How fast the queue releases pods, and what a long queue costs while it waits.
import { setTimeout as delay } from 'node:timers/promises';
import { waitFor, World } from '../e2e/world.ts';
import { PODS } from '../src/api/resource.ts';
import { systemClock } from '../src/kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../src/kube/reflector.ts';
import { A100, addNode, H100, labelsOf, simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, inGroup, plainProfile, pod, range } from '../test/builders.ts';
import { apiWrites, gpuPod, inParallel, longestStall, processorTimes, untilQuiet } from './load.ts';
import { percentile, spread, table } from './report.ts';

const ROUNDS = Number(process.env.ROUNDS ?? 3);
const QUEUE = { whenExhausted: 'Queue', tolerations: undefined };

/** When each pod of a namespace was first seen without a gate, by name. */
function watchReleases(scope, world, ns) {
  const releasedAt = new Map();
  const stop = new AbortController();
  scope.teardown(() => stop.abort());
  const store = eventHandlerStore(({ metadata: { name }, spec }) => {
    if (!spec.schedulingGates && !releasedAt.has(name)) releasedAt.set(name, performance.now());
  });
  const query = { fieldSelector: `metadata.namespace=${ns}` };
  void listAndWatch(world.admin, PODS, store, { clock: systemClock, signal: stop.signal, query });
  return releasedAt;
}

const createAll = (world, count, podAt) => inParallel(16, count, (i) => world.mustCreate(podAt(i)));

/** Pods a second, from `start` until the watch has seen the last of them released. */
async function releaseRate(scope, world, ns, count, podAt, start) {
  await createAll(world, count, podAt);
  const releasedAt = watchReleases(scope, world, ns);
  await untilQuiet(world);
  const [started, before] = [performance.now(), processorTimes(world)];
  await start();
  await waitFor('the releases', () => releasedAt.size === count, { timeout: 180_000 });
  const after = processorTimes(world);
  const cpu = ['kube-apiserver', 'etcd', 'berth'].map((name) => (after[name] - before[name]) / count);
  const rate = (count * 1000) / (Math.max(...releasedAt.values()) - started);
  await world.kubectl(['delete', '--raw', `/api/v1/namespaces/${ns}/pods`]);
  return { rate, cpu };
}

export async function drain(scope) {
  const world = await World.start(scope, { replicas: 2, fleet: false });
  await world.enforce(plainProfile(QUEUE));
  const queued = (count, metadata) => async (name) => {
    const ns = await world.team(name, { gpu: 0 });
    return releaseRate(
      scope,
      world,
      ns,
      count,
      (i) => gpuPod(ns, `p${i}`, metadata),
      () => world.apply(grant(ns, { gpu: count })),
    );
  };
  const modes = {
    async 'A bare client lifts 600 gates, 16 at a time'(name) {
      const ns = await world.namespace(name, {});
      const gated = (i) => pod(ns, `p${i}`, { gpus: 1, schedulerName: 'none', gates: ['example.com/gate'] });
      const lift = (i) =>
        world.admin.patch(PODS, gated(i).metadata, [{ op: 'remove', path: '/spec/schedulingGates/0' }]);
      return releaseRate(scope, world, ns, 600, gated, () => inParallel(16, 600, lift));
    },
    '600 queued pods': queued(600),
    'A group of 512': queued(512, inGroup('all', 512)),
  };
  const results = Object.keys(modes).map(() => []);
  for (const round of range(ROUNDS)) {
    for (const [i, [name, measure]] of Object.entries(modes).entries()) {
      results[i].push(await measure(`mode-${i}-round-${round}`));
      console.error(name, results[i].at(-1));
    }
  }
  const median = (runs, read = ({ rate }) => rate) => percentile(runs.map(read), 0.5);
  const rows = Object.keys(modes).map((name, i) => [
    name,
    spread(results[i].map(({ rate }) => rate)),
    `${(median(results[i]) / median(results[0])).toFixed(2)}x`,
    range(3)
      .map((part) => median(results[i], ({ cpu }) => cpu[part]).toFixed(1))
      .join(' + '),
  ]);
  console.log(table(['Released', 'Pods a second', 'Of the bare client', 'CPU ms a pod'], rows));
}

/** How soon the next job has the room of one that ends. */
export async function turns(scope) {
  const world = await World.start(scope, { replicas: 2, fleet: false });
  await world.enforce(plainProfile(QUEUE));
  const [size, groups] = [8, 16];
  const ns = await world.team('turns', { gpu: size });
  const releasedAt = watchReleases(scope, world, ns);
  const podsOf = (group) => range(size).map((i) => gpuPod(ns, `g${group}-${i}`, inGroup(`g${group}`, size)));
  const hasStarted = (group) => waitFor('a group', () => releasedAt.size === (group + 1) * size);
  for (const group of range(groups)) await world.mustCreate(...podsOf(group));
  await hasStarted(0);
  const times = [];
  for (const group of range(groups - 1)) {
    await untilQuiet(world, 1000);
    await world.remove(...podsOf(group));
    const ended = performance.now();
    await hasStarted(group + 1);
    times.push(Math.max(...releasedAt.values()) - ended);
  }
  console.log(table(["From a group's last pod to the release of all the next, ms"], [[spread(times)]]));
}

const [NODES, RELEASES] = [1000, 30];
/** The first holds what is left of the burst, such as V8's collection of its garbage. The second spans three renewals of each watch. */
const IDLE_WINDOWS = [80_000, 90_000];

export async function queue(scope) {
  const world = await World.start(scope, { replicas: 2, fleet: false });
  // The chart's period. At the sandbox's own, answering probes would be much of an idle replica's work.
  for (const replica of world.sandbox.replicas) replica.probePeriod = 2000;
  await inParallel(16, NODES, (i) =>
    addNode(world.admin, simulatedNode(`n${i}`, labelsOf(i % 2 ? H100 : A100), { [GPU]: 8 })),
  );
  await world.enforce(gpuProfile({ ...QUEUE, nodePool: 'Fixed' }));
  const ns = await world.team('queued', { gpu: 1, 'gpu/h100': 0 });
  const releasedAt = watchReleases(scope, world, ns);
  const rows = [];
  let created = 0;
  for (const waiting of [200, 2000]) {
    const first = created;
    created = Math.max(releasedAt.size, 1) + waiting;
    await createAll(world, created - first, (i) => gpuPod(ns, `p${first + i}`));
    await untilQuiet(world);

    const writes = await apiWrites(world);
    const idle = [];
    for (const window of IDLE_WINDOWS) {
      const before = processorTimes(world).berth;
      await delay(window);
      idle.push(`${((100 * (processorTimes(world).berth - before)) / window).toFixed(1)}%`);
    }
    idle.push((await apiWrites(world)) - writes);

    await longestStall(world);
    const times = [];
    while (times.length < RELEASES) {
      const [count, running] = [releasedAt.size, [...releasedAt.keys()].at(-1)];
      const started = performance.now();
      await world.remove(pod(ns, running));
      await waitFor('the next release', () => releasedAt.size > count);
      times.push([...releasedAt.values()].at(-1) - started);
    }
    rows.push([
      waiting,
      ...idle,
      ...[percentile(times, 0.5), percentile(times, 1), await longestStall(world)].map(
        (time) => `${Math.round(time)} ms`,
      ),
    ]);
  }
  console.log(
    table(
      [
        'Waiting',
        'Idle CPU, of one core: first 80 s',
        'Next 90 s',
        'Idle writes',
        'To release, p50',
        'Slowest',
        'Longest stall',
      ],
      rows,
    ),
  );
}
