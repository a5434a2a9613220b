// Teams a and b with the real queue controller over a cluster in memory. Times are in minutes from the start.
import { PODS } from '../../src/api/resource.ts';
import { gpuProfile, grant, inGroup, MODEL_LABEL, ON_A100, ON_H100, pod, range } from '../builders.ts';
import { node, placementOf, placingOn } from '../queue/placing.ts';

const START = Date.parse('2030-01-01T00:00:00Z');
const MINUTE = 60_000;

/** A pod that has gone after so many minutes, or never. */
export const job = (name, gpus, minutes?, { ns = 'a', ...options } = {}) =>
  pod(ns, name, {
    gpus,
    terminationGracePeriodSeconds: 0,
    ...(minutes && { activeDeadlineSeconds: minutes * 60 }),
    ...options,
  });

export const groupOf = (name, size, gpus, minutes?, options = {}) =>
  range(size).map((i) => job(`${name}${i}`, gpus, minutes, { metadata: inGroup(name, size), ...options }));

export const inMinutes = (time) => (time - START) / MINUTE;

/** A unit's estimate, or why it has none. */
export function startOf(queue, name) {
  const { start } = queue.controller().waiting.find((step) => step.name === name) ?? {};
  return start?.at === undefined ? start?.unknown : inMinutes(start.at);
}

export function timedQueue(...objects) {
  const queue = placingOn(...objects);
  queue.cluster.creationTimeOf = () => queue.clock.now();
  const stored = ({ metadata }) => queue.stored(PODS, metadata.name, metadata.namespace);
  const isReleased = (one) => !stored(one).spec.schedulingGates?.length;
  function start(one, nodeName = placementOf(stored(one)).node) {
    const at = new Date(queue.clock.now()).toISOString();
    const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: at }];
    const { spec, ...rest } = stored(one);
    queue.cluster.store({
      ...rest,
      spec: { ...spec, nodeName },
      status: { phase: 'Running', startTime: at, conditions },
    });
  }
  return {
    ...queue,
    /** Creates pods in this order, starts each that is released on its node, and gives the names of those. */
    async submit(...pods) {
      for (const one of pods) {
        await queue.add(one);
        const { metadata, ...rest } = stored(one);
        const creationTimestamp = new Date(
          START - 3_600_000 + 1000 * queue.view.usage.withDemand().length,
        ).toISOString();
        queue.cluster.store({ ...rest, metadata: { ...metadata, creationTimestamp } });
        await queue.settle();
        for (const other of pods.filter(
          (its) => stored(its) && isReleased(its) && !stored(its).spec.nodeName,
        ))
          start(other);
      }
      await queue.settle();
      return pods.filter(isReleased).map(({ metadata }) => metadata.name);
    },
    startOf: (name) => startOf(queue, name),
    noteOf: (name, ns = 'a') => placementOf(queue.stored(PODS, name, ns)),
    later: (minutes) => queue.after(minutes * MINUTE),
  };
}

const on = ({ nodeSelector }) => ({ labels: { [MODEL_LABEL]: nodeSelector[MODEL_LABEL] } });

/** The node `h` has H100s and `a` has A100s. Team a has these limits. */
export const withModels = (limits, ...more) =>
  timedQueue(
    gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }),
    grant('a', limits),
    node('h', on(ON_H100)),
    node('a', on(ON_A100)),
    ...more,
  );
