import t from 'tap';
import { z } from 'zod';
import { encodeGroupState, groupStateOf } from '../../src/api/quota-claim.ts';
import { compareVersions, parseVersion } from '../../src/api/resource-version.ts';

const claimWith = (state) => ({ metadata: { annotations: { 'berth.dev/group-state': state } } });

t.test('versions are ordered by value, down to their last digit', async (t) => {
  const inOrder = ['9', '10', '1771433134872271011', '1771433134872271012', String(2n ** 128n - 1n)];
  t.strictSame(inOrder.toReversed().map(parseVersion).sort(compareVersions).map(String), inOrder);
});

t.test(
  "a group's claim keeps the exact version of its pods, and a number for replicas of f309f1c",
  async (t) => {
    for (const podsVersion of [512n, 1771433134872271011n, 2n ** 128n - 1n]) {
      const text = encodeGroupState({ instance: 'one', podsVersion });
      t.strictSame(groupStateOf(claimWith(text)), { instance: 'one', podsVersion });
      t.equal(z.object({ podsVersion: z.number() }).parse(JSON.parse(text)).podsVersion, Number(podsVersion));
    }
  },
);

t.test('a claim that has only the number is read by it', async (t) => {
  t.strictSame(groupStateOf(claimWith('{"podsVersion":512}')), { podsVersion: 512n });
});
