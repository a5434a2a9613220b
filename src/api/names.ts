export const GROUP = 'berth.dev';
export const VERSION = 'v1alpha1';

/** The prefix of Berth's labels and annotations. */
export const PREFIX = 'berth.dev/';

export const LABELS = {
  autoCreated: 'berth.dev/auto-created',
  consumerKind: 'berth.dev/consumer-kind',
  consumerName: 'berth.dev/consumer-name',
  probe: 'berth.dev/probe',
} as const;

export const ANNOTATIONS = {
  locality: 'berth.dev/locality',
  deviceLocality: 'berth.dev/device-locality',
  numaDevices: 'berth.dev/numa-devices',
  deferred: 'berth.dev/deferred',
  submittedSpec: 'berth.dev/submitted-spec',
  source: 'berth.dev/source',
} as const;

export const QUOTA_GATE = 'berth.dev/quota';

/** Where one installation lives. Its webhook configurations, Lease and ServiceAccount share its name. */
export interface Installation {
  name: string;
  namespace: string;
}

export const DEFAULT_INSTALLATION: Installation = { name: 'berth', namespace: 'berth-system' };

export const usernameOf = ({ name, namespace }: Installation): string =>
  `system:serviceaccount:${namespace}:${name}`;

export const agentOf = ({ name, namespace }: Installation): Installation => ({
  name: `${name}-agent`,
  namespace,
});

/**
 * Namespaces that are never governed or counted, so that the cluster's own components and Berth can always
 * start.
 */
export const exemptNamespaces = ({ namespace }: Installation): string[] => [
  ...new Set(['kube-system', namespace]),
];
