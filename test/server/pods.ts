import { pod } from '../builders.ts';

export const runningAt = (addresses) => ({
  phase: 'Running',
  podIP: addresses[0],
  podIPs: addresses.map((ip) => ({ ip })),
});

/** A running pod, as a watch delivers it. */
export const podAt = (ns, name, addresses, { created = '2030-01-01T00:00:00Z', ...spec } = {}) => ({
  ...pod(ns, name, { metadata: { uid: name, resourceVersion: '1', creationTimestamp: created }, ...spec }),
  status: runningAt(addresses),
});
