import { readFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { PODS } from '../src/api/resource.ts';
import { plainProfile, pod, range } from '../test/builders.ts';

/** A budget and no more, as in the README. */
export const BUDGET = plainProfile({ tolerations: undefined });

/** No scheduler answers to this name, so the work measured is admission and storage alone. */
export const gpuPod = (ns, name, metadata = {}) =>
  pod(ns, name, { gpus: 1, schedulerName: 'none', metadata });

/** Runs `work` on each number below `count`, from this many clients at once. */
export async function inParallel(clients, count, work) {
  let next = 0;
  await Promise.all(
    range(clients).map(async (client) => {
      while (next < count) await work(next++, client);
    }),
  );
}

/** Creates pods with no retry, and gives how long each took and which failed. */
export async function createPods(world, clients, count, podAt) {
  const [times, errors] = [[], []];
  const { apiServers } = world.sandbox.plane;
  const started = performance.now();
  await inParallel(clients, count, async (i, client) => {
    const sent = performance.now();
    await apiServers[client % apiServers.length].admin.create(PODS, podAt(i)).then(
      () => times.push(performance.now() - sent),
      (error) => errors.push(error.code),
    );
  });
  return { times, errors, rate: (times.length * 1000) / (performance.now() - started) };
}

/** Every API server's count of write requests to resources that match, conflicts included and Leases aside. */
export async function apiWrites(world, resources = /./) {
  let total = 0;
  for (const { url } of world.sandbox.plane.apiServers) {
    const { stdout } = await world.kubectl(['get', '--raw=/metrics', `--server=${url}`]);
    for (const [, resource, count] of stdout.matchAll(
      /^apiserver_request_total\{.*dry_run="",.*[,{]resource="(\w+)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".* (\S+)$/gm,
    )) {
      if (resource !== 'leases' && resources.test(resource)) total += Number(count);
    }
  }
  return total;
}

/** `VmRSS` is now, and `VmHWM` the peak. */
export const megabytes = (pid, field) =>
  Math.round(
    (Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024) /
      1e6,
  );

const TICK = 10;

/** Milliseconds of processor time so far, by program. */
export function processorTimes(world) {
  const times = {};
  for (const { name, pid } of world.sandbox.processes.children) {
    const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13);
    const program = name.replace(/-\d+$/, '');
    times[program] = (times[program] ?? 0) + (Number(user) + Number(system)) * TICK;
  }
  return times;
}

/** Waits until Berth has written its Events and quota claims, so that they do not slow what is timed next. */
export async function untilQuiet(world, quietFor = 2500) {
  for (let before = -1, now; (now = await apiWrites(world)) !== before; before = now) await delay(quietFor);
}

/** The longest stall of any replica's event loop since its last scrape, in milliseconds. It includes up to 40 between two samples. */
export async function longestStall(world) {
  const texts = await Promise.all(
    world.sandbox.replicas.map(async ({ metricsUrl }) => (await fetch(metricsUrl)).text()),
  );
  return Math.max(
    ...texts.map((text) => Number(/^nodejs_eventloop_lag_max_seconds (\S+)/m.exec(text)[1]) * 1000),
  );
}
