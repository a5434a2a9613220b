import t from 'tap';
import { PastUseTracker } from '../../src/state/past-use-tracker.ts';
import { namespace, pod } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { preemptible } from '../sharing/builders.ts';
import { department, HOUR, inHours, team, tree, treeProfile } from './builders.ts';

function tracking(...objects) {
  const leader = leaderWith(...tree(), ...objects);
  const tracker = new PastUseTracker(leader.view);
  return { ...leader, tracker, hoursOf: (...shares) => shares.map((share) => inHours(tracker.of(share))) };
}

// One device, held for one half-life of an hour, gives 0.5 / ln 2 = 0.721 hours.
t.test('firm and preemptible pods count together, at every level', async (t) => {
  const { cluster, clock, hoursOf } = tracking(pod('a', 'firm', { gpus: 1 }));
  cluster.store(preemptible('a', 'loan'));
  cluster.store(preemptible('b', 'loan'));
  await clock.advance(HOUR);
  t.strictSame(hoursOf(team('a'), team('b'), team('c'), department('x')), [1.443, 0.721, 0, 2.164]);
});

t.test('past use halves in each half-life, with no timer', async (t) => {
  const { cluster, clock, hoursOf } = tracking();
  const held = cluster.store(pod('a', 'p', { gpus: 4 }));
  await clock.advance(HOUR);
  cluster.remove(held);
  t.strictSame(hoursOf(team('a')), [2.885]);
  await clock.advance(2 * HOUR);
  t.strictSame(hoursOf(team('a')), [0.721]);
  t.equal(clock.timers.size, 0);
});

t.test('a pod that comes and goes between two readings is counted, and updates change nothing', async (t) => {
  const { cluster, clock, hoursOf } = tracking();
  cluster.store(pod('b', 'steady', { gpus: 1 }));
  for (let i = 0; i < 60; i++) {
    const brief = cluster.store(pod('a', `p${i}`, { gpus: 1 }));
    await clock.advance(60_000);
    cluster.remove(brief);
  }
  t.strictSame(hoursOf(team('a'), team('b')), [0.721, 0.721]);
});

t.test('a namespace that moves to another department leaves its past with the old one', async (t) => {
  const { cluster, clock, hoursOf } = tracking(pod('a', 'p', { gpus: 1 }));
  await clock.advance(HOUR);
  cluster.store(namespace('a', { team: 'a', department: 'y' }));
  await clock.advance(HOUR);
  t.strictSame(hoursOf(team('a'), department('x'), department('y')), [1.082, 0.361, 0.721]);
});

t.test('a new half-life applies from the moment of the change', async (t) => {
  const { cluster, clock, hoursOf } = tracking();
  const held = cluster.store(pod('a', 'p', { gpus: 4 }));
  await clock.advance(HOUR);
  cluster.remove(held);
  await clock.advance(HOUR);
  cluster.store(treeProfile({ halfLife: '2h' }));
  t.strictSame(hoursOf(team('a')), [1.443]);
  await clock.advance(2 * HOUR);
  t.strictSame(hoursOf(team('a')), [0.721]);
});

t.test('a half-life of 0s forgets everything, and a later one counts from then', async (t) => {
  const { cluster, clock, hoursOf } = tracking(pod('a', 'p', { gpus: 1 }));
  await clock.advance(HOUR);
  cluster.store(treeProfile({ halfLife: '0s' }));
  await clock.advance(HOUR);
  t.strictSame(hoursOf(team('a')), [0]);
  cluster.store(treeProfile());
  await clock.advance(HOUR);
  t.strictSame(hoursOf(team('a')), [0.721]);
});

t.test('a step of the wall clock changes nothing', async (t) => {
  const { clock, hoursOf } = tracking(pod('a', 'p', { gpus: 1 }));
  await clock.advance(HOUR);
  clock.now = () => 0;
  t.strictSame(hoursOf(team('a')), [0.721]);
});
