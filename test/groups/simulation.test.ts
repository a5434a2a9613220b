import t from 'tap';
import { unreachedBy } from '../seeds.ts';
import { randomRun } from './random-run.ts';

// What chance seldom lines up is in scenes.test.ts.
t.test(
  'while nodes and members fail at random, groups keep their room, are listed and end up whole',
  async (t) => {
    const wanted = [
      /^node drained/,
      /^node died/,
      /^new leader/,
      /^listed with/,
      /^replacement or later stage bound/,
      /pod joined its required domain/,
      /^group got its domain under a stream/,
    ];
    t.strictSame(await unreachedBy('groups', randomRun, 3, wanted), []);
  },
);
