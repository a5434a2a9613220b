import { accountOf } from '../src/quota/account.ts';

/** A Job of the team that its namespace is named for, as the queue publishes it. */
export const incompleteGroup = (namespace, name, more = {}) => ({
  key: `${namespace}/${name}`,
  namespace,
  ref: { kind: 'Job.batch', name, workload: { apiVersion: 'batch/v1', kind: 'Job', name, uid: name } },
  accounts: [accountOf({ kind: 'Team', name: namespace }, 'gpu')],
  running: 2,
  minimum: 3,
  since: Date.parse('2030-01-01T00:00:00Z'),
  cause: { code: 'PodFailing', pod: `${name}-2`, reason: 'ImagePullBackOff' },
  ...more,
});
