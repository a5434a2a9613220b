import t from 'tap';
import { grant, namespace, pod } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { leaderWith, merged } from '../in-memory-leader.ts';
import { check, mistakesOf, warningsOf, yamlOf } from '../offline/check-text.ts';
import { AMPLE, at, booking, placingProfile, racks } from './booking-builders.ts';

const SET_UP = [namespace('a'), placingProfile(), AMPLE, ...racks({ 'b1/r1': 2 })];

t.test('one that is invalid in itself is refused', async (t) => {
  const cases = [
    [{ end: at(10) }, `422 spec.end: must be after spec.start, which is ${at(10)}`],
    [{ end: '2030-01-01T11:00:00+02:00' }, `422 spec.end: must be after spec.start, which is ${at(10)}`],
    [{ drainFrom: at(11) }, `422 spec.drainFrom: must not be after spec.start, which is ${at(10)}`],
    [{ for: { kind: 'Team', name: '*' } }, '422 spec.for.name: must name one consumer; * is only for grants'],
    [
      { nodeSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } },
      '422 spec.nodeSelector: In on a needs values',
    ],
    [{ drainFrom: at(10) }, 'ok'],
  ];
  for (const [spec, expected] of cases)
    t.equal(verdictOf(await clusterWith(...SET_UP).apply(booking(spec))), expected);
});

t.test('one that cannot be booked in full is admitted with a warning', async (t) => {
  const cases = [
    [{}, [], []],
    [{ nodes: 3 }, [], ['not booked: it asks for 3 nodes, and only 2 match']],
    [{ profile: 'tpu2000' }, [], ['not booked: no DeviceProfile named "tpu2000" is in force']],
    [{ start: at(-2), end: at(-1) }, [], [`not booked: it ended at ${at(-1)}`]],
    [
      {},
      [booking({ nodes: 1 }, 'older')],
      ['not booked: nodes that it needs are booked at that time by an older reservation: older'],
    ],
    [
      {},
      [grant('a', { gpu: 4 })],
      [
        'it books 2 nodes for Team a, but the nodes have 16 gpu, and the limit of Team a is as low as 4 in that time; add a ResourceGrant with notBefore and notAfter',
      ],
    ],
  ];
  for (const [spec, objects, expected] of cases) {
    const result = await clusterWith(...SET_UP, ...objects).apply(booking(spec));
    t.strictSame([verdictOf(result), result.warnings], ['ok', expected]);
  }
});

t.test('check reports mistakes, and books in whichever order the files come', async (t) => {
  const later = (spec = {}) =>
    booking({ start: '2100-01-01T00:00:00Z', end: '2100-01-02T00:00:00Z', ...spec });
  t.match(await mistakesOf(yamlOf(later({ start: '2100-01-01T00:00:00' }))), [/spec.start: .* has no zone/]);
  t.match(await mistakesOf(yamlOf(later({ end: at(0) }))), [/spec.end: must be after spec.start/]);
  t.strictSame(await warningsOf(later(), ...SET_UP), []);
  t.match(await warningsOf(later({ nodes: 3 }), ...SET_UP), [
    /^f:1.*NodeReservation launch: not booked: it asks for 3 nodes/,
  ]);
  t.match(await warningsOf(later(), placingProfile()), [
    /there is no Node among the inputs, so it books none/,
  ]);
});

t.test('check keeps pods off the nodes that it books, or that a dump says are booked', async (t) => {
  const repair = (nodes) =>
    booking({ start: '2100-01-01T00:00:00Z', end: '2100-01-02T00:00:00Z', for: undefined, nodes });
  const onSecond = pod('a', 'p', { gpus: 1, nodeSelector: { 'kubernetes.io/hostname': 'r1-1' } });
  const resultUnder = async (reservation) => (await check(yamlOf(onSecond, reservation, ...SET_UP)))[0];
  const waits = { verdict: 'queued', message: /NodeReservation launch/ };
  t.match(await resultUnder(repair(2)), waits);
  t.equal((await resultUnder(repair(1))).verdict, 'admitted');
  t.match(await resultUnder({ ...repair(1), status: { nodes: ['r1-1'] } }), waits);
});

t.test('check takes the older of two in a dump for the older, and a new one for the youngest', async (t) => {
  const made = (name, creationTimestamp?) =>
    merged(booking({ start: '2100-01-01T00:00:00Z', end: '2100-01-02T00:00:00Z' }, name), {
      metadata: { creationTimestamp },
    });
  const all = [made('new'), made('younger', '2026-02-01T00:00:00Z'), made('z', '2026-01-01T00:00:00Z')];
  t.match(await warningsOf(...all, ...SET_UP), [/younger: not booked: .*: z$/, /new: not booked: .*: z$/]);
});

t.test('a pod that names its node is refused if that is closed to it', async (t) => {
  const closed = `NodeReservation launch has booked the node r1-0, which is closed to this pod until ${at(20)}`;
  const refused = [`403 ${closed}; name another node, or use node affinity so that the pod can wait`, []];
  const on = (nodeName, options = {}) => pod('a', 'p', { gpus: 1, nodeName, ...options });
  const ownerReferences = [
    { apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'd', uid: 'd', controller: true },
  ];
  const cases = [
    ['a closed node', on('r1-0'), {}, refused],
    ["in a DaemonSet's name", on('r1-0', { metadata: { ownerReferences } }), {}, refused],
    ['another node', on('r1-1'), {}],
    ['one that will have gone', on('r1-0', { activeDeadlineSeconds: 600 }), {}],
    ['one without devices', pod('a', 'p', { nodeName: 'r1-0' }), {}],
    ["its team's node", on('r1-0'), { spec: { start: at(0), for: { kind: 'Team', name: 'a' } } }],
    ['a mirror pod', on('r1-0'), { request: { userInfo: { username: 'system:node:r1-0' } } }],
    ['under Warn', on('r1-0'), { profile: { whenExhausted: 'Warn' } }, ['ok', [closed]]],
  ];
  for (const [what, one, { spec, request, profile }, expected = ['ok', []]] of cases) {
    const reservation = { ...booking({ for: undefined, ...spec }), status: { nodes: ['r1-0'] } };
    const { cluster } = leaderWith(...SET_UP, placingProfile(profile), reservation);
    const result = await cluster.apply(one, request);
    t.strictSame([verdictOf(result), result.warnings], expected, what);
  }
});

t.test('a pod that is on a closed node already can still be updated', async (t) => {
  const one = pod('a', 'p', { gpus: 1, nodeName: 'r1-0' });
  const { cluster } = leaderWith(...SET_UP, one, {
    ...booking({ for: undefined }),
    status: { nodes: ['r1-0'] },
  });
  t.equal(verdictOf(await cluster.apply(merged(one, { metadata: { labels: { app: 'x' } } }))), 'ok');
});
