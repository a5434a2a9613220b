import t from 'tap';
import { unreachedBy } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test("from a reservation's start, its nodes hold nothing that Berth placed against it", async (t) => {
  const wanted = [
    /^firm pod on draining nodes/,
    /^firm group on draining nodes/,
    /^preemptible group on draining nodes/,
    /^uneven group on draining nodes/,
    /^pod cleared/,
    /^group cleared/,
    /^used by its team/,
    /^lent/,
    /^waited for booked nodes/,
  ];
  t.strictSame(await unreachedBy('reservations', randomRun, 4, wanted), []);
});
