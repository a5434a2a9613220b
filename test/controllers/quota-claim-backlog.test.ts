import t from 'tap';
import { QuotaClaimBacklog, ROUND } from '../../src/controllers/quota-claim-backlog.ts';
import { range } from '../builders.ts';

function backlogOf(count) {
  const clock = { time: 0, monotonic: () => clock.time };
  const backlog = new QuotaClaimBacklog(clock);
  for (const i of range(count)) backlog.add({ kind: 'Pod', namespace: 'a', name: `p${i}` }, 0);
  const round = (after = ROUND, isReady = () => true) => {
    clock.time += after;
    return backlog.round(isReady, ({ object }) => object.name);
  };
  round(0, () => false);
  const change = (times) => range(times).forEach(() => backlog.noteChange());
  return { clock, round, change };
}

t.test('quota claims wait out a burst, and then are written slowly while it lasts', async (t) => {
  const { round, change } = backlogOf(100);
  t.equal(round().length, 10);
  const written = range(110).map(() => (change(100), round().length));
  t.strictSame([...new Set(written)], [0, 1]);
});

t.test('a burst is forgotten in time, even if no round runs', async (t) => {
  const { round, change } = backlogOf(100);
  change(1000);
  t.equal(round(5000).length, 10);
});

t.test('objects that are not ready neither prolong a round nor keep others waiting', async (t) => {
  const { clock, round } = backlogOf(100);
  let asked = 0;
  const slowly = ({ name }) => (asked++, clock.time++, name === 'p99');
  t.strictSame([round(ROUND, slowly), asked], [[], 11]);
  t.strictSame(
    range(9).flatMap(() => round(ROUND, slowly)),
    ['p99'],
  );
});
