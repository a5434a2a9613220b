import t from 'tap';
import { gistOf, describeReason, isOftenBrief } from '../../src/queue/reason.ts';

const TEAM = { kind: 'Team', name: 'a' };
const lacking = (more = {}) => ({
  ...{ code: 'LacksQuota', consumer: TEAM, resourceType: 'gpu', requested: '2', used: '7', limit: '8' },
  ...more,
});
const LACKING = 'waiting for room: Team a, gpu: requested 2, used 7, limited 8';
const protectedBy = (namespace) => ({
  obstacle: { code: 'DisruptionBudgets', disruptionBudgets: [{ namespace, name: 'keep', team: TEAM }] },
});

t.test('a reason is worded from its facts, for the namespace that reads it', async (t) => {
  const PROTECTED = `${LACKING}; the pods that borrow its room are protected by`;
  for (const [reason, viewer, expected] of [
    [lacking(), undefined, LACKING],
    [lacking({ prepaid: '1' }), undefined, `${LACKING}; its other 1 is already held for it`],
    [
      lacking({ beyondShareOf: TEAM }),
      'a',
      `${LACKING}; it is beyond the share of Team a, so it gets only idle devices`,
    ],
    [lacking(protectedBy('b')), undefined, `${PROTECTED} PodDisruptionBudget b/keep`],
    [lacking(protectedBy('b')), 'b', `${PROTECTED} PodDisruptionBudget b/keep`],
    [lacking(protectedBy('b')), 'a', `${PROTECTED} another namespace's PodDisruptionBudget`],
  ])
    t.equal(describeReason(reason, viewer), expected);
});

t.test('the cause changes with the account or the obstacle, and not with the figures', async (t) => {
  const isSameGist = (more) => gistOf(lacking(more)) === gistOf(lacking());
  t.strictSame(
    [{ used: '8', requested: '1' }, { resourceType: 'gpu/h100' }, protectedBy('b')].map(isSameGist),
    [true, false, false],
  );
});

t.test('the cause changes with the domain that is lacked, and not with the room in it', async (t) => {
  const topology = { level: 'rack', pods: 4, room: 1, until: 1000 };
  const gistWith = (more) =>
    gistOf({ code: 'LacksNodes', devices: '8 gpu', pods: 4, topology: { ...topology, ...more } });
  for (const [more, isSame] of [
    [{ room: 3 }, true],
    [{ until: 2000 }, true],
    [{ until: undefined }, false],
    [{ level: 'block' }, false],
    [{ segmentSize: 2 }, false],
    [{ domain: 'b1/r2' }, false],
  ])
    t.equal(gistWith(more) === gistWith({}), isSame, Object.keys(more)[0]);
});

t.test('an obstacle decides whether a reason is often brief', async (t) => {
  const reasons = [
    lacking(),
    lacking({ obstacle: { code: 'CheckingRight' } }),
    { code: 'BehindForQuota' },
    { code: 'BehindForQuota', obstacle: { code: 'NoVictims' } },
  ];
  t.strictSame(reasons.map(isOftenBrief), [false, true, true, false]);
});
