import { grant, pod } from '../builders.ts';

// Objects for the tests of sharing.

export const PREEMPTIBLE = { 'berth.dev/preemptible': 'true' };

/** The consumers of a profile. Each of these kinds is named by the namespace's label of that name. */
export const treeThenPool = (kinds) => [
  ...kinds.map((kind) => ({ kind, name: `{{ namespaceObject.metadata.labels.${kind.toLowerCase()} }}` })),
  { kind: 'Cluster', name: 'all' },
];

export const TEAM_THEN_POOL = treeThenPool(['Team']);
export const WITH_DEPARTMENTS = treeThenPool(['Team', 'Department']);

/** What turns sharing on in a profile. */
export const sharingSpec = (sharing = {}, spec = {}) => ({
  consumers: TEAM_THEN_POOL,
  whenExhausted: 'Queue',
  sharing: { pool: 'Cluster', minRunTime: '1s', ...sharing },
  ...spec,
});

export const poolGrant = (allowances, name = 'all') =>
  grant(name, allowances, { kind: 'Cluster', name: `pool-${name}` });

/** A pod of one GPU that may be evicted. The options are those of `pod`. */
export const preemptible = (ns, name, { metadata = {}, ...options } = {}) =>
  pod(ns, name, {
    gpus: 1,
    ...options,
    metadata: { ...metadata, labels: { ...metadata.labels, ...PREEMPTIBLE } },
  });

/** `allowed` also gives it the status that its controller would. */
export const disruptionBudget = (ns, name, matchLabels, { allowed = undefined, ...spec } = {}) => ({
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  metadata: { namespace: ns, name },
  spec: { selector: { matchLabels }, ...spec },
  ...(allowed !== undefined && { status: { observedGeneration: 2 ** 31, disruptionsAllowed: allowed } }),
});

export const runningOn = (object, nodeName, at) => ({
  ...object,
  spec: { ...object.spec, nodeName },
  status: {
    phase: 'Running',
    conditions: [
      { type: 'PodScheduled', status: 'True', lastTransitionTime: new Date(at).toISOString() },
      { type: 'Ready', status: 'True' },
    ],
  },
});
