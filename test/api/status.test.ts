import t from 'tap';
import { mergeConditions } from '../../src/api/status.ts';

const [THEN, NOW] = ['2029-06-01T00:00:00Z', '2030-01-01T00:00:00Z'];
const update = (type, status, message = '') => ({ type, status, reason: 'Because', message });
const stored = (type, status, lastTransitionTime, observedGeneration, message = '') => ({
  ...update(type, status, message),
  lastTransitionTime,
  observedGeneration,
});
const BEFORE = { conditions: [stored('Ready', 'True', THEN, 1), stored('Foreign', 'False', THEN, 1)] };

t.test('a merged condition replaces the one of its type, and leaves the others', async (t) => {
  const [ready, foreign] = BEFORE.conditions;
  for (const [what, updates, conditions] of [
    [
      'a new message keeps the time',
      [update('Ready', 'True', 'new')],
      [stored('Ready', 'True', THEN, 2, 'new'), foreign],
    ],
    ['a new status moves it', [update('Ready', 'False')], [stored('Ready', 'False', NOW, 2), foreign]],
    ['a new type goes last', [update('Extra', 'True')], [ready, foreign, stored('Extra', 'True', NOW, 2)]],
  ]) {
    t.strictSame(
      mergeConditions(BEFORE, updates, 2, Date.parse(NOW) + 400),
      { observedGeneration: 2, conditions },
      what,
    );
  }
});
