// The bounds and the printing, apart from any cluster.
import fc from 'fast-check';
import t from 'tap';
import { clip } from '../../src/api/text.ts';
import { jobsTable } from '../../src/cli/jobs.ts';
import { excessOf } from '../../src/history/overflow.ts';
import { MergeFilter } from '../../src/history/part.ts';

t.test('past a bound, all that must give keep the same amount, and no other keeps more', async (t) => {
  const sizes = new Map(Object.entries({ small: 100, large: 500, flood: 5000 }));
  t.strictSame([...excessOf(sizes, 5600)], []);
  t.strictSame(Object.fromEntries(excessOf(sizes, 2000)), { flood: 3800 });
  t.strictSame(Object.fromEntries(excessOf(sizes, 1000)), { large: 100, flood: 4600 });
});

t.test('a text is cut between characters, and only if it is too long', async (t) => {
  const isCutWell = (text) => {
    const cut = clip(text, 20);
    return Buffer.byteLength(text) <= 20
      ? cut === text
      : Buffer.byteLength(cut) <= 20 && text.startsWith(cut.slice(0, -3));
  };
  t.doesNotThrow(() => fc.assert(fc.property(fc.string({ unit: 'grapheme' }), isCutWell), { seed: 1 }));
});

t.test('a row that merges have left in two parts is read once', async (t) => {
  const idsIn = (...parts) => {
    const filter = new MergeFilter();
    return parts.flatMap(([number, through, ids]) =>
      (filter.next({ number, through, units: ids.map((id) => ({ id })) })?.units ?? []).map(({ id }) => id),
    );
  };
  t.strictSame(idsIn([1, 2, [10, 20]], [2, 2, [20]], [3, 3, [30]]), [10, 20, 30]);
  t.strictSame(idsIn([1, 2, [10, 20]], [2, 3, [20, 30]]), [10, 20, 30]);
});

t.test('the table says how long each job waited and ran, and why it ended', async (t) => {
  const job = {
    namespace: 'a',
    kind: 'Job',
    name: 'train',
    pods: 2,
    gpus: 16,
    submitted: '2030-01-01T00:00:00Z',
  };
  const rows = [
    {
      ...job,
      started: '2030-01-01T01:12:05Z',
      duration: 2 * 86_400 + 59,
      outcome: 'Failed',
      reason: 'OOMKilled',
    },
    { ...job, name: 'x\u001b[2J', ended: '2030-01-01T00:00:00Z', outcome: 'Deleted' },
    { ...job, outcome: 'Waiting', reason: 'waiting for room', expectedStart: '2030-01-01T02:00:00Z' },
  ];
  t.strictSame(jobsTable(rows, Date.parse('2030-01-01T00:01:30Z') / 1000, false).split('\n'), [
    'JOB             PODS  GPUS  SUBMITTED             WAITED  RAN  OUTCOME  REASON',
    'Job/train       2     16    2030-01-01T00:00:00Z  1h12m   2d   Failed   OOMKilled',
    'Job/x\\u001b[2J  2     16    2030-01-01T00:00:00Z  0s      -    Deleted',
    'Job/train       2     16    2030-01-01T00:00:00Z  1m30s   -    Waiting  waiting for room; expected to start at 2030-01-01T02:00:00Z',
  ]);
});
