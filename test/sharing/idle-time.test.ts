import t from 'tap';
import { unreachedBy } from '../seeds.ts';
import { randomRun } from './idle-time.ts';

t.test(
  'under steady demand, the idle time goes to the borrowers by their shares, at every level',
  async (t) => {
    const wanted = [/^a Team had its due/, /^a Department had its due/, /^a Division had its due/];
    t.strictSame(await unreachedBy('fairness', randomRun, 30, wanted), []);
  },
);

const team = (path, share, hours?) => ({ path: path.split('/'), share, hours });

for (const [what, teams] of [
  ['teams of unequal shares', [team('a', 3, 2), team('b', 1, 2), team('idle', 1)]],
  ['teams whose jobs are of unequal lengths', [team('a', 1, 2), team('b', 1, 4), team('idle', 1)]],
  [
    'departments of unequal shares',
    [team('a/x', 1, 2), team('b/x', 2, 2), team('c/y', 1, 2), team('idle/z', 1)],
  ],
])
  t.test(`only past use divides one idle GPU fairly between ${what}`, async (t) => {
    await t.resolves(randomRun(1, { teams, halfLife: undefined }));
    await t.rejects(randomRun(1, { teams, halfLife: '0s' }), { message: /^unfair: / });
  });
