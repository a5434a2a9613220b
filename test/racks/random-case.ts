// A small cluster and one group of equal pods, drawn from a seed, and that case in the real queue.
import { A100, deviceClasses, GPU_DRIVER, gpuDevice, sliceOf } from '../../src/sandbox/fleet.ts';
import { draClaim, draTemplate, gpus, inGroup, pod, range } from '../builders.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { queueProfile } from '../queue/in-memory-queue.ts';
import { node, placingOn, ungoverned } from '../queue/placing.ts';
import { generator } from '../../src/api/random.ts';
import { annotationsFor, labelsAt, topologyWith, UNKNOWN } from './domains.ts';

export const WAIT = 30 * 60_000;
const CPUS = 16;
const RANK = 'batch.kubernetes.io/job-completion-index';
const OWNER = { apiVersion: 'example.com/v1', kind: 'Training', name: 'g', uid: 'g', controller: true };

export function randomCase(seed) {
  const random = generator(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const shuffled = (items) =>
    items
      .map((item) => [random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);

  const levels = ['zone', 'block', 'rack'].slice(pick([0, 1, 1, 2]));
  // Every level draws from the same few values, so names repeat between domains, and between levels.
  const values = ['1', '1', '2', '2', '10'].slice(0, levels.length === 3 ? 4 : 5);
  const [sizes, flaws] = [pick([[4], [2, 4, 4, 8], [1, 2, 3, 4, 6, 8]]), pick([0, 0.05, 0.2])];
  const nodes = range(pick([3, 5, 6, 7, 8, 9, 10])).map((i) => {
    const size = pick(sizes);
    return {
      name: `n${i}`,
      path: levels.map(() => (random() < flaws ? pick([undefined, UNKNOWN]) : pick(values))),
      isCordoned: random() < 0.1,
      gpus: size,
      usedGpus: random() < 0.4 ? pick(range(size)) + 1 : 0,
      usedCpus: random() < 0.25 ? pick([4, 8, 13]) : 0,
    };
  });

  const size = pick([2, 3, 4, 4, 5, 6, 6, 8, 9]);
  const require = pick(levels);
  const narrower = levels.slice(levels.indexOf(require) + 1);
  const segmentSize = pick([2, 3, 4].filter((one) => size % one === 0)) ?? size;
  const segments = { segmentSize, segmentIn: pick([undefined, ...levels]) };
  const request = pick([
    {},
    {},
    {},
    { require },
    { require },
    segments,
    { require, segmentSize, segmentIn: pick(narrower) },
    { prefer: pick(levels), waitFor: pick([undefined, WAIT, WAIT]) },
    narrower.length > 0 ? { require, prefer: pick(narrower), waitFor: WAIT } : { require },
  ]);
  const asks = { gpus: pick([1, 2, 2, 3, 4]), cpus: pick([0, 0, 4, 6]) };
  // A pod's name and age say nothing of its rank.
  return { levels, nodes, size, request, asks, ranks: shuffled(range(size)), isBare: random() < 0.25 };
}

/** How many of the group's pods a node has room for: now, once its pods have ended, and once it is uncordoned too. */
export function slotsIn({ asks }) {
  const slots = (freeGpus, freeCpus) =>
    Math.floor(Math.min(freeGpus / asks.gpus, asks.cpus > 0 ? freeCpus / asks.cpus : Infinity));
  return {
    now: (one) => (one.isCordoned ? 0 : slots(one.gpus - one.usedGpus, CPUS - one.usedCpus)),
    whenIdle: (one) => (one.isCordoned ? 0 : slots(one.gpus, CPUS)),
    ever: (one) => slots(one.gpus, CPUS),
  };
}

function* objectsOf(levels, { name, path, isCordoned, gpus: count, usedGpus, usedCpus }, isDra) {
  const spec = isCordoned ? { unschedulable: true } : {};
  yield node(name, { gpus: isDra ? 0 : count, cpu: CPUS, labels: labelsAt(levels, path), spec });
  if (usedCpus > 0) yield ungoverned(`cpus-${name}`, name, { requests: { cpu: String(usedCpus) } });
  if (isDra)
    yield sliceOf(
      name,
      GPU_DRIVER,
      range(count).map((i) => gpuDevice(`gpu-${i}`, A100)),
    );
  if (usedGpus === 0) return;
  const results = range(usedGpus).map((i) => ({
    request: 'gpu',
    driver: GPU_DRIVER,
    pool: name,
    device: `gpu-${i}`,
  }));
  yield isDra
    ? {
        ...draClaim('lab', `gpus-${name}`, [gpus(usedGpus)]),
        status: { allocation: { devices: { results } } },
      }
    : ungoverned(`gpus-${name}`, name, { gpus: usedGpus });
}

/** Submits the group `g`. `pods` gives its pods in the order of their ranks. */
export async function submitted({ levels, nodes, size, request, asks, ranks, isBare }, { isDra }) {
  const requests = [gpus(asks.gpus)];
  const queue = placingOn(
    queueProfile({ nodePool: 'Fixed', topology: topologyWith(levels) }),
    ...(isDra ? [...deviceClasses(), draTemplate('a', 'gpus', requests)] : []),
    ...nodes.flatMap((one) => [...objectsOf(levels, one, isDra)]),
  );
  queue.cluster.creationTimeOf = () => queue.clock.now();
  const { labels, annotations } = inGroup('g', size);
  for (const [i, rank] of ranks.entries()) {
    const metadata = {
      labels: { ...labels, [RANK]: String(rank) },
      annotations: { ...annotations, ...annotationsFor(request) },
      ...(!isBare && { ownerReferences: [OWNER] }),
    };
    const devices = isDra ? { templates: ['gpus'] } : { gpus: asks.gpus };
    await queue.add(
      pod('a', `p${i}`, { ...devices, requests: asks.cpus > 0 ? { cpu: String(asks.cpus) } : {}, metadata }),
    );
    if (isDra) await queue.add(claimFor(queue.get(`p${i}`), 'gpus', requests));
  }
  await queue.settle();
  return { queue, pods: () => range(size).map((rank) => queue.get(`p${ranks.indexOf(rank)}`)) };
}
