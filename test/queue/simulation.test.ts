import t from 'tap';
import { unreachedBy } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test('a seed gives the same run every time', async (t) => {
  t.strictSame(await randomRun(9), await randomRun(9));
});

t.test('random schedules pass no limit, keep groups whole, leak nothing and release what fits', async (t) => {
  const wanted = [/^Job started/, /^labelled group started/, /^new leader/, /^refused with 409/];
  t.strictSame(await unreachedBy('queue', randomRun, 20, wanted), []);
});
