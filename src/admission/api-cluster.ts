import { valueAt } from '../api/object.ts';
import { ACCESS_REVIEWS } from '../api/resource.ts';
import type { KubeClient } from '../kube/client.ts';
import { replicasPath } from '../kube/discovery.ts';
import type { Cluster } from './call.ts';

/** Well inside a webhook's 10 s, so that a slow API server is reported as that. */
const options = { timeout: 3000 };

export const apiCluster = (client: KubeClient): Cluster => ({
  get: (resource, target) => client.get(resource, target, options),
  replicasPath: (resource) => replicasPath(client, resource, options),
  async mayBindPods({ username, ...identity }, namespace) {
    const resourceAttributes = { verb: 'create', resource: 'pods', subresource: 'binding', namespace };
    const spec = { user: username, ...identity, resourceAttributes };
    const review = await client.create(ACCESS_REVIEWS, { metadata: {}, spec }, options);
    return valueAt(review, ['status', 'allowed']) === true;
  },
});
