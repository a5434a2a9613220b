import type { JsonObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { isAllowed } from '../kube/access.ts';
import type { KubeClient } from '../kube/client.ts';
import { replicasPath } from '../kube/discovery.ts';
import type { RequestTarget } from '../kube/paths.ts';
import type { User } from './review.ts';

/**
 * Reads that admission sends straight to the API server, where the view may be too old or lacks the object.
 */
export interface ApiReader {
  get(resource: Resource, target: RequestTarget): Promise<JsonObject | undefined>;
  replicasPath(resource: Resource): Promise<string[]>;
  mayBindPods(user: User, namespace: string): Promise<boolean>;
}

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
