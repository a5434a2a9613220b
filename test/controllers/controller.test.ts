import t from 'tap';
import { forEachWhileLeading } from '../../src/controllers/controller.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';

t.test('a failed item holds up no other, and no item is begun after leadership is lost', async (t) => {
  const fails = (code) => () => Promise.reject(apiError(code));
  const succeeds = () => {};
  const cases = [
    ['the first failure is thrown at the end', [fails(500), fails(503), succeeds], [3, 500]],
    ['an object that has changed or gone is no failure', [fails(409), fails(404), succeeds], [3, undefined]],
    ['leadership is lost', [succeeds, ({ resign }) => resign(), succeeds], [2, undefined]],
  ];
  for (const [what, items, expected] of cases) {
    const leader = leaderWith();
    let begun = 0;
    const error = await forEachWhileLeading(leader, items, async (item) => (begun++, item(leader))).catch(
      (thrown) => thrown,
    );
    t.strictSame([begun, error?.code], expected, what);
  }
});
