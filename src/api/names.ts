export const GROUP = 'berth.dev';
export const VERSION = 'v1alpha1';

/** The API server also derives this name from Berth's user agent, for writes that give none. */
export const FIELD_MANAGER = 'berth';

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
