// `check` gives an admin the warnings that a cluster would.
import t from 'tap';
import { grant, namespace, plainProfile } from '../../builders.ts';
import { poolGrant, sharingSpec } from '../../sharing/builders.ts';
import { BUDGET, warningsOf } from '../check-text.ts';

t.test('a later Namespace that leaves a profile is said to become unlimited', async (t) => {
  t.matchOnly(await warningsOf(...BUDGET, namespace('a', {})), [
    /Namespace a replaces the one at/,
    /^f:\d+.*: this takes the namespace a out of DeviceProfile gpu, .* becomes unlimited/,
  ]);
});

t.test('grants that will exceed the pool are named with the date', async (t) => {
  const rules = [namespace('a'), plainProfile(sharingSpec()), poolGrant({ gpu: 8 }), grant('a', { gpu: 8 })];
  t.strictSame(await warningsOf(...rules), []);
  t.matchOnly(
    await warningsOf(...rules, grant('a', { gpu: 1 }, { name: 'more', notBefore: '2100-01-01T00:00:00Z' })),
    [
      /DeviceProfile gpu: Cluster all, gpu will have 8 for shares of 9 from 2100-01-01T00:00:00Z/,
      /ResourceGrant more is not active/,
    ],
  );
});
