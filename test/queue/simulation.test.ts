import t from 'tap';
import { runSeeds } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test('a seed gives the same run every time', async (t) => {
  t.strictSame(await randomRun(9), await randomRun(9));
});

t.test(
  '20 random schedules pass no limit, keep groups whole, leak nothing and release what fits',
  async (t) => {
    const outcomes = await runSeeds('queue', randomRun, 1, 20);
    for (const outcome of ['Job started', 'labelled group started', 'new leader', 'refused with 409'])
      t.ok(outcomes[outcome] > 0, `the runs reach: ${outcome}`);
  },
);
