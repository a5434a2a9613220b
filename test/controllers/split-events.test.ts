import t from 'tap';
import { splitEventsController } from '../../src/controllers/queue/split-events.ts';
import { plainProfile } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { LEVELS, nodeAt, runningJob } from '../racked-nodes.ts';

t.test(
  'a split that lasts gets one Event, which is renewed until it ends, and nothing is evicted',
  async (t) => {
    const leader = leaderWith(
      plainProfile({ topology: LEVELS, nodePool: 'Fixed' }),
      ...[nodeAt('n0', 'b1/r1'), nodeAt('n1', 'b1/r1')],
      ...runningJob('train', { require: 'rack' }, ['n0', 'n1']),
    );
    void leader.start(splitEventsController(leader));
    t.teardown(leader.resign);
    const told = (rack) =>
      `Warning GroupSplit Job train: the group requires one rack, and its nodes are now in 2: n0 in b1/r1; n1 in b1/${rack}`;
    for (const [what, path, minutes, expected] of [
      ['whole', 'b1/r1', 5, []],
      ['a label goes for a minute', 'b1', 1, []],
      ['and comes back', 'b1/r1', 5, []],
      ['it changes', 'b1/r2', 3, [told('r2')]],
      ['and changes again', 'b1/r3', 20, []],
      ['half an hour has passed', 'b1/r3', 15, [told('r3')]],
      ['whole again', 'b1/r1', 60, []],
    ]) {
      leader.cluster.store(nodeAt('n1', path));
      await leader.clock.advance(minutes * 60_000);
      t.strictSame(
        leader.newEvents().map((line) => line.split("; a node's label")[0]),
        expected,
        what,
      );
    }
    t.strictSame(leader.client.writes, []);
  },
);
