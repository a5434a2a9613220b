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

for (const [seed, what] of [
  [29, 'two leaders that put a pod in different rows count it once'],
  [91, 'a pod that starts and ends while a replica catches up is in the gap'],
  [388, 'a third leader can tell what two that crashed while taking over had counted'],
  [1224, 'a pod that starts in a blind spot after the clock has gone back is billed no time to come'],
])
  t.test(what, (t) => t.resolves(randomRun(seed)));
