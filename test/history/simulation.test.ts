import t from 'tap';
import { unreachedBy } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test('random schedules lose no row outside a named gap, and store none twice', async (t) => {
  const faults = [/killed/, /upgrade/, /two leaders/, /standby cut off/, /leader cut off/, /outage/];
  const gaps = [/NotWatching/, /Dropped/, /Damaged/, /LaterVersion/];
  t.strictSame(await unreachedBy('history', randomRun, 12, [...faults, ...gaps]), []);
});
