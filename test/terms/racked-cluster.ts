// A cluster whose GPU profile has blocks and racks, and pods and workloads that ask for them.
import { grant, inGroup, plainProfile, pod, TOGETHER } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';

export const LEVELS = [
  { name: 'block', nodeLabel: 'example.com/block' },
  { name: 'rack', nodeLabel: 'example.com/rack' },
];

export const rackedProfile = (spec = {}) => plainProfile({ nodePool: 'Fixed', topology: LEVELS, ...spec });
export const racked = (spec = {}, ...more) =>
  clusterWith(rackedProfile(spec), grant('a', { gpu: 1000 }), ...more);

const KEYS = {
  require: 'berth.dev/require-topology',
  prefer: 'berth.dev/prefer-topology',
  waitFor: 'berth.dev/prefer-topology-for',
  segmentSize: 'berth.dev/segment-size',
  segmentIn: 'berth.dev/segment-topology',
};

/** The field of a problem with one part of a request. */
export const at = (field, template = '') =>
  `${template && `${template}.`}metadata.annotations[${KEYS[field]}]`;

/** Adds the annotations for a request, written as in a WorkloadPolicy, to some metadata. */
export const asking = (request, metadata = { labels: TOGETHER }) => ({
  ...metadata,
  annotations: {
    ...metadata.annotations,
    ...Object.fromEntries(Object.entries(request).map(([field, value]) => [KEYS[field], String(value)])),
  },
});

export const member = (name, request = {}, { size = 4, ...options } = {}) =>
  pod('a', name, { gpus: 8, metadata: asking(request, inGroup('g', size)), ...options });

export const template = (metadata, options = {}) => ({
  metadata,
  spec: pod('a', '', { gpus: 8, restartPolicy: 'OnFailure', ...options }).spec,
});

export function workload(type, spec, name = 'w') {
  const [apiVersion, kind] = type.split(' ');
  return { apiVersion, kind, metadata: { name, namespace: 'a' }, spec };
}

export const jobOf = (parallelism, metadata, spec = {}, name = 'w') =>
  workload('batch/v1 Job', { parallelism, template: template(metadata), ...spec }, name);

export const topologyIn = ({ object }) =>
  JSON.parse(object.metadata.annotations?.['berth.dev/workload'] ?? '{}').topology;

/** The refusal, or else `ok` and the warnings on topology. */
export const answerOf = (result) =>
  [
    verdictOf(result),
    ...(result.refusal ? [] : result.warnings.filter((text) => /topology|segment/.test(text))),
  ].join(' | ');
