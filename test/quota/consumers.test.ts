import t from 'tap';
import { outlineOfProfile } from '../../src/dashboard/usage-views.ts';
import { readsUser } from '../../src/quota/consumers.ts';
import { grant, namespace, plainProfile, pod } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';

const labels = 'namespaceObject.metadata.labels';

t.test('a consumer is of the user only if its template reads that variable', async (t) => {
  for (const [name, expected] of [
    ['{{ user }}', true],
    [`{{ ${labels}.team }}-{{ user.lowerAscii() }}`, true],
    [`{{ [user].map(user, user + '-')[0] }}`, true],
    [`{{ ${labels}['user-group'] }}`, false],
    [`{{ ${labels}.user }}`, false],
    [`{{ ${labels}.team }}-user`, false],
    [`{{ ${labels}.filter(user, user == 'team')[0] }}`, false],
  ])
    t.equal(readsUser({ kind: 'Group', name }), expected, name);
});

t.test(
  'a consumer from the label user-group pays for every pod, and is the team on the dashboard',
  async (t) => {
    const profile = plainProfile({ consumers: [{ kind: 'Group', name: `{{ ${labels}['user-group'] }}` }] });
    const cluster = clusterWith(
      profile,
      namespace('b', { team: 'b', 'user-group': 'optics' }),
      grant('optics', { gpu: 1 }, { kind: 'Group' }),
    );
    t.match(verdictOf(await cluster.apply(pod('b', 'p', { gpus: 2 }))), /^403 exceeded quota: Group optics/);
    t.equal(outlineOfProfile(profile).team, 'Group');
  },
);
