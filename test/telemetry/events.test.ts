import { setImmediate } from 'node:timers/promises';
import t from 'tap';
import { EventRecorder } from '../../src/telemetry/events.ts';
import { range } from '../builders.ts';
import { strictLog } from '../cluster.ts';

t.test('Events are limited for each object, for each namespace, and in all', async (t) => {
  const clock = { time: 0, monotonic: () => clock.time, now: () => clock.time };
  const events = new EventRecorder({ create: async () => {} }, clock, strictLog);
  const record = (name, namespace = 'a') =>
    events.record({
      about: { apiVersion: 'v1', kind: 'Pod', namespace, name },
      type: 'Warning',
      reason: 'R',
      message: '',
    });
  t.strictSame([record('a'), record('a')], [true, false]);
  t.equal(range(100).filter((i) => record(`p${i}`)).length, 24);
  t.strictSame(
    ['b', 'c', 'd'].map((ns) => range(100).filter((i) => record(`p${i}`, ns)).length),
    [25, 25, 0],
  );
  clock.time += 60_000;
  t.ok(record('a'));
});

t.test(
  'a burst is written 16 at a time, and its backlog is bounded while the API server is slow',
  async (t) => {
    const clock = { time: 0, monotonic: () => clock.time, now: () => clock.time };
    const inFlight = [];
    const create = () => new Promise((answer) => inFlight.push(answer));
    const events = new EventRecorder({ create }, clock, strictLog, { burst: 20, perSecond: 20 });
    const accepted = range(200).filter((i) => {
      clock.time += 1000;
      const about = { apiVersion: 'v1', kind: 'Pod', namespace: 'a', name: `p${i}` };
      return events.record({ about, type: 'Normal', reason: 'R', message: '' });
    });
    const rounds = [];
    for (; inFlight.length > 0; await setImmediate())
      rounds.push(inFlight.splice(0).map((answer) => answer()).length);
    t.strictSame([accepted.length, rounds, events.hasRoomIn('a')], [76, [16, 16, 16, 16, 12], true]);
  },
);
