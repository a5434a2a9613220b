import { isAllowed } from '../kube/access.ts';
import type { KubeClient } from '../kube/client.ts';
import { replicasPath } from '../kube/discovery.ts';
import type { ApiReader } from './request.ts';

/**
 * Well under the webhook's 10 s timeout, so that Berth can report a slow API server before it is itself timed
 * out.
 */
const options = { timeout: 3000 };

export const createApiReader = (client: KubeClient): ApiReader => ({
  get: (resource, target) => client.get(resource, target, options),
  replicasPath: (resource) => replicasPath(client, resource, options),
  mayBindPods: (user, namespace) =>
    isAllowed(client, { verb: 'create', group: '', resource: 'pods/binding', namespace }, user, options),
});
