// What is stored, through changes of leader, outages, damage and floods.
import t from 'tap';
import { DAY } from '../../src/api/calendar.ts';
import { Backlog } from '../../src/history/backlog.ts';
import { describeJobGap } from '../../src/history/gaps.ts';
import { packRecent, unpackRecent } from '../../src/history/recent.ts';
import { range } from '../builders.ts';
import { at, inGroup, ledCluster, START } from './model-cluster.ts';

const SMALL = { bounds: { part: 1000, total: 12_000 } };
const spans = (gaps) => gaps.map(({ reason, from, to }) => [reason, at(from), at(to)]);

async function flashes(api, ns, names) {
  for (const name of names) api.flash(ns, name);
  await api.pass(10);
}

t.test('600 pods in a minute take a dozen writes, and an idle hour none', async (t) => {
  const api = await ledCluster();
  t.strictSame(api.writes, []);
  for (const second of range(60)) {
    for (const i of range(10)) api.flash('a', `p-${second}-${i}`);
    await api.pass(1);
  }
  await api.pass(10);
  t.strictSame([api.list().rows.length, api.writes.splice(0).length], [600, 13]);
  await api.pass(3600);
  t.strictSame([api.writes, api.list().gaps], [[], []]);
  const recent = unpackRecent(api.leader.recorder.recent.of('a', 'gpu'));
  t.strictSame([recent.length, recent[0].name, recent.at(-1).name], [50, 'p-59-9', 'p-55-0']);
  t.equal(
    packRecent(recent),
    api.leader.recorder.recent.of('a', 'gpu'),
    'so a new leader rewrites no summary',
  );
});

t.test('a standby writes what a killed leader had not, with why that had evicted', async (t) => {
  const api = await ledCluster(2);
  await flashes(api, 'a', ['written']);
  api.create('a', 'loan');
  api.bind('loan');
  api.leader.recorder.noteEviction(api.pods.get('loan').metadata.uid, 'for a loan');
  await api.pass(1);
  api.flash('a', 'unwritten');
  api.kill();
  api.delete('loan');
  await api.pass(70);
  t.match(api.list().gaps, [{ reason: 'NotRecordedYet' }]);
  api.elect();
  await api.pass(5);
  const { rows, names, gaps } = api.list();
  t.strictSame([names, gaps, rows[2].reason], [['written', 'unwritten', 'loan'], [], 'for a loan']);
});

t.test(
  'an outage of every replica is named from its start, and a pod that is still there has its row',
  async (t) => {
    const api = await ledCluster();
    api.create('a', 'old');
    api.finish('old');
    for (const name of ['stays', 'goes']) api.create('a', name);
    for (const name of ['stays', 'goes']) api.bind(name);
    await api.pass(999);
    api.kill();
    await api.pass(50);
    api.finish('stays', 2);
    api.delete('goes');
    await api.pass(50);
    api.elect(api.start());
    await api.pass(5);
    const { rows, names, gaps } = api.list();
    t.strictSame([names, spans(gaps)], [['old', 'stays'], [['NotWatching', 1000, 1100]]]);
    t.match(rows[1], { duration: 1049, outcome: 'Failed', model: 'a100' });
    t.strictSame(api.list({ from: START + 1101 }).gaps, []);
  },
);

t.test('a leader that lists pods again names what it missed, and a standby fills it in', async (t) => {
  const api = await ledCluster(2);
  api.create('a', 'goes');
  api.bind('goes');
  await api.pass(9);
  api.leader.cutOff();
  await api.pass(10);
  api.delete('goes');
  await flashes(api, 'a', ['unseen']);
  api.leader.reconnect();
  await api.pass(10);

  t.strictSame(spans(api.list().gaps), [['NotWatching', 10, 30]]);
  await api.pass(10);
  t.equal(unpackRecent(api.leader.recorder.recent.of('a', 'gpu')).length, 2);
  t.strictSame(api.list().names.sort(), ['goes', 'unseen']);
});

t.test(
  'a group keeps its times through a rolling upgrade, though all its first pods have gone',
  async (t) => {
    const api = await ledCluster();
    const run = (name) => (api.create('a', name, inGroup('g')), name);
    for (const name of ['p0', 'p1'].map(run)) api.bind(name);
    for (const i of range(2)) {
      await api.pass(20);
      api.delete(`p${i}`);
      api.bind(run(`r${i}`));
    }
    const [old, next] = [api.leader, api.start()];
    await old.stepDown();
    api.kill(old);
    api.elect(next);
    await api.pass(20);
    for (const name of ['r0', 'r1']) api.finish(name);
    await api.pass(10);
    const { rows, gaps } = api.list();
    t.strictSame([rows.map((row) => [at(row.submitted), row.duration, row.pods]), gaps], [[[1, 60, 2]], []]);
  },
);

for (const [reason, spec] of [
  ['Damaged', { data: 'AAAA' }],
  ['LaterVersion', { version: 2 }],
  ['Missing', undefined],
])
  for (const number of [2, 3])
    t.test(`part ${number} of 3 loses only itself, and is left alone: ${reason}`, async (t) => {
      const api = await ledCluster(1, { bounds: { part: 1, total: 12_000 } });
      for (const name of ['p1', 'p2', 'p3']) await flashes(api, 'a', [name]);
      const name = `part-00000000${number}`;
      if (spec) api.tamper(name, spec);
      else api.records.delete(name);
      const left = api.records.get(name);
      await flashes(api, 'a', ['p4']);
      const { names, gaps } = api.list();
      t.strictSame(names, ['p1', 'p2', 'p3', 'p4'].toSpliced(number - 1, 1));
      t.match(gaps, [{ reason, records: [name], from: String, to: String }]);
      t.match(describeJobGap(gaps[0]), name);
      t.strictSame([gaps.length, api.records.get(name)], [1, left]);
    });

t.test('rows expire, with a damaged part among them, and that is a note and no gap', async (t) => {
  const api = await ledCluster(1, { daysKept: 2 });
  for (const name of ['p1', 'p2', 'p3']) {
    await flashes(api, 'a', [name]);
    api.now += DAY;
    if (name === 'p1') api.tamper('part-000000001', { data: 'AAAA' });
  }
  await api.pass(10);
  const { names, gaps, notes } = api.list();
  t.strictSame([names, gaps, api.records.has('part-000000001')], [['p3'], [], false]);
  t.match(notes, [/^the history begins at 2030-01-02T.*: older rows have expired$/]);
  t.equal(unpackRecent(api.leader.recorder.recent.of('a', 'gpu')).length, 1);
});

t.test('a flood of long rows pushes out only its own, and leaves few parts', async (t) => {
  const api = await ledCluster(1, SMALL);
  for (const round of range(30)) {
    api.flash('a', `kept-${round}`);
    for (const i of range(10)) api.flash('flood', `f-${round}-${i}`, { terms: { user: 'u'.repeat(9999) } });
    await api.pass(5);
  }
  await api.pass(10);
  const [ours, theirs] = ['a', 'flood'].map((namespace) => api.list({ namespace }));
  t.strictSame([ours.rows.length, ours.gaps], [30, []]);
  t.match(theirs.gaps, [{ reason: 'Dropped', namespace: 'flood', rows: 300 - theirs.rows.length }]);
  t.equal(theirs.names.at(-1), 'f-29-9');
  t.ok(api.records.size < 2 * 12, `${api.records.size} parts`);
});

t.test('without the CRD it warns once, and keeps rows within a bound until that is installed', async (t) => {
  const api = await ledCluster(1, { hasCrd: false, newBacklog: () => new Backlog(2000) });
  await flashes(api, 'a', ['kept']);
  await flashes(
    api,
    'flood',
    range(100).map((i) => `f-${i}`),
  );
  t.strictSame([api.warnings.length, api.errors, api.leader.recorder.recent], [1, [], undefined]);
  api.hasCrd = true;
  await api.pass(15);
  const { names, gaps } = api.list();
  t.ok(names.length < 20 && names.includes('kept'));
  t.match(gaps, [{ reason: 'Dropped', namespace: 'flood', rows: 101 - names.length }]);
});

t.test('a job is listed for each day on which it waited or ran, and for its user', async (t) => {
  const api = await ledCluster();
  api.create('a', 'long', { terms: { user: 'ann' } });
  api.now += DAY;
  api.delete('long');
  await flashes(api, 'a', ['short']);
  const onDay = (day) => api.list({ from: START + day * DAY, until: START + (day + 1) * DAY }).names;
  t.strictSame([-1, 0, 1, 2].map(onDay), [[], ['long'], ['long', 'short'], []]);
  t.strictSame(api.list({ user: 'ann' }).names, ['long']);
});

t.test(
  'a pod that went while the only replica was cut off ends where the gap starts, and says so',
  async (t) => {
    const api = await ledCluster();
    api.create('a', 'goes');
    api.bind('goes');
    await api.pass(9);
    api.leader.cutOff();
    await api.pass(10);
    api.delete('goes');
    api.leader.reconnect();
    await api.pass(5);
    t.match(api.list().rows, [
      { name: 'goes', duration: 9, outcome: 'Deleted', reason: /its end is not known/ },
    ]);
  },
);
