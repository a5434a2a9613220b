import t from 'tap';
import { ApiError } from '../../src/kube/api-error.ts';

t.test('a refusal by RBAC names a remedy that can work', async (t) => {
  for (const [user, resource, remedy] of [
    ['ada', 'nodes', 'add the rule {apiGroups: [""], resources: [nodes], verbs: [get]} to its role'],
    ['ada', '/apis', 'add the rule {nonResourceURLs: [/apis], verbs: [get]} to its role'],
    ['system:anonymous', '/apis', 'the request had no credentials, so check the user in the kubeconfig'],
  ]) {
    const { message } = new ApiError(
      { verb: 'get', group: '', resource },
      403,
      `forbidden: User "${user}" cannot get it`,
    );
    t.equal(message, `not permitted to get ${resource}; ${remedy}`);
  }
});
