import t from 'tap';
import { runSeeds } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test('35 random schedules bill no second that was not used, and name every gap', async (t) => {
  const outcomes = await runSeeds('metering', randomRun, 1, 35);
  for (const outcome of [
    'leader killed',
    'leader paused',
    'paused briefly',
    'watch silent',
    'namespace deleted',
    'clock forward',
    'daylight saving',
    'gap: NotWatching',
    'gap: ClockWentBack',
    'gap: MeteringOff',
    'gap: RecordsLost',
  ])
    t.ok(outcomes[outcome] > 0, `the runs reach: ${outcome}`);
});
