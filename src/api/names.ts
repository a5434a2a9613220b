export const GROUP = 'berth.dev';
export const VERSION = 'v1alpha1';

/** On governed pods and DRA claims, labels and annotations under this prefix belong to Berth. */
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

/** Never governed or counted, so that a cluster can always repair itself and Berth. */
export const exemptNamespaces = ({ namespace }: Installation): string[] => [
  ...new Set(['kube-system', namespace]),
];
