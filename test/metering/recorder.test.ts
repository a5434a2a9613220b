// What is counted, and what is written for it.
import t from 'tap';
import { DAY, parseDate, utcMonthAt } from '../../src/api/calendar.ts';
import { Timeline } from '../../src/metering/journal.ts';
import { accrued, emptyTotals, MAX_ROWS } from '../../src/metering/record.ts';
import { keyOfRow } from '../../src/metering/usage-row.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { draClaim, gpus, MODEL_LABEL, namespace, pod, range } from '../builders.ts';
import { fleet } from '../cluster.ts';
import { runningOn } from '../sharing/builders.ts';
import { meteredProfile, runningPod } from './builders.ts';
import { finishedAt, metering, START } from './model-cluster.ts';

t.test('hours are weighted, and a price is for one device', async (t) => {
  const models = [
    { name: 'h100', labelValues: ['H'], hourlyPrice: '3.60' },
    { name: 'l4', labelValues: ['L'], weight: '250m' },
  ];
  const nodes = ['H', 'L', 'X'].map((value) => simulatedNode(value, { [MODEL_LABEL]: value }));
  const { api, rows, runFor } = await metering(
    meteredProfile({ hourlyPrice: '0.36' }, { modelLabel: MODEL_LABEL, models }),
    ...nodes,
  );
  await runFor(10, ...['H', 'L', 'X'].map((node) => runningPod('a', node, api.now, { gpus: 4, node })));
  t.strictSame(await rows('model'), ['40 0.004000', 'h100 40 0.040000', 'l4 10 0.004000']);
});

t.test('an extended resource that DRA serves is billed as the model of its node', async (t) => {
  const attributes = { 'gpu.nvidia.com/productName': 'NVIDIA A100-SXM4-40GB' };
  const models = [{ name: 'a100', attributes, hourlyPrice: '3.60', weight: '500m' }];
  const { api, rows, runFor } = await metering(
    meteredProfile({ hourlyPrice: '0.36' }, { models }),
    ...fleet(),
  );
  const requests = { 'deviceclass.resource.kubernetes.io/gpu.nvidia.com': '2' };
  await runFor(
    10,
    runningOn(pod('a', 'p', { requests, metadata: { uid: 'p' } }), 'dra-a100-1', api.now * 1000),
  );
  t.strictSame(await rows('model'), ['a100 10 0.020000']);
});

t.test('a device counts from when its pod is bound or its DRA claim allocated', async (t) => {
  const { rows, runFor } = await metering(meteredProfile(), ...fleet());
  const results = [0, 1].map((i) => ({
    request: 'gpu',
    driver: 'gpu.nvidia.com',
    pool: 'dra-a100-1',
    device: `gpu-${i}`,
  }));
  const allocated = {
    ...draClaim('b', 'allocated', [gpus(2)]),
    status: { allocation: { devices: { results } } },
  };
  const withUid = (one) => ({ ...one, metadata: { ...one.metadata, uid: one.metadata.name } });
  await runFor(
    10,
    ...[pod('a', 'pending', { gpus: 1 }), draClaim('a', 'unallocated', [gpus(1)]), allocated].map(withUid),
  );
  t.strictSame(await rows('namespace'), ['b 20']);
});

t.test('a new label or price changes nothing that has been used', async (t) => {
  const { api, rows, runFor } = await metering(meteredProfile({ hourlyPrice: '3.6' }));
  api.after(10, () => api.store(namespace('a', { team: 'renamed' })));
  api.after(20, () => api.store(meteredProfile({ hourlyPrice: '36' })));
  await runFor(30, runningPod('a', 'p', api.now));
  t.strictSame(await rows('Team'), ['a 10 0.010000', 'renamed 20 0.110000']);
});

t.test('a steady load writes only the progress record, and is reported to the second', async (t) => {
  const { api, rows } = await metering(meteredProfile());
  api.store(runningPod('a', 'p', api.now));
  await api.run(100);
  api.writes.length = 0;
  await api.run(600);
  t.strictSame([api.writes, await rows('Team')], [Array(10).fill('progress'), ['a 700']]);
});

t.test('after an outage, what can still be seen is counted, and the gap is named', async (t) => {
  const { api, rows } = await metering(meteredProfile());
  const [stays, finishes, goes] = ['stays', 'finishes', 'goes'].map((user) =>
    runningPod('a', user, api.now, { user }),
  );
  for (const one of [stays, finishes, goes]) api.store(one);
  await api.run(100);
  api.kill(api.replicas[0]);
  await api.run(100);
  api.store(finishedAt(finishes, api.now));
  api.remove(goes);
  api.store(runningPod('a', 'new', api.now, { user: 'new' }));
  await api.run(100);
  t.match((await api.report('user')).gaps, [{ reason: 'NotCountedYet' }]);

  api.start().lead();
  await api.run(10);
  t.strictSame(await rows('user'), ['finishes 200', 'goes 71', 'new 110', 'stays 310']);
  t.strictSame((await api.report('user')).gaps, [
    { from: '2030-01-15T12:01:16Z', to: '2030-01-15T12:05:05Z', reason: 'NotWatching' },
  ]);
});

t.test('a pod that failed in its init container during an outage is counted', async (t) => {
  const { api, rows } = await metering(meteredProfile());
  api.kill(api.replicas[0]);
  const started = runningPod('a', 'p', api.now);
  await api.run(100);
  const { containerStatuses, ...status } = finishedAt(started, api.now).status;
  api.store({ ...started, status: { ...status, phase: 'Failed', initContainerStatuses: containerStatuses } });
  api.start().lead();
  await api.run(10);
  t.strictSame(await rows('Team'), ['a 100']);
});

t.test('the time between a restore and the return of metering is a gap', async (t) => {
  const { api } = await metering(meteredProfile());
  api.kill(api.replicas[0]);
  const backup = api.objects.get('UsageRecord/progress');
  for (const object of [backup, meteredProfile()]) api.remove(object);
  api.start().lead();
  await api.run(100);
  for (const object of [backup, meteredProfile()]) api.store(object);
  await api.run(5);
  t.match((await api.report('Team')).gaps, [
    { reason: 'NotWatching', from: backup.spec.countedUntil, to: '2030-01-15T12:00:05Z' },
    { reason: 'MeteringOff', from: '2030-01-15T12:00:05Z', to: '2030-01-15T12:01:45Z' },
  ]);
});

t.test('earlier months are still reported once the progress record has been lost', async (t) => {
  const { api, rows, runFor } = await metering(meteredProfile());
  await runFor(10, runningPod('a', 'p', api.now));
  api.kill(api.replicas[0]);
  api.remove(api.objects.get('UsageRecord/progress'));
  api.now = parseDate('2030-03-10') * DAY;
  api.start().lead();
  await api.run(5);
  t.strictSame(
    [await rows('Team'), (await api.report('Team')).gaps],
    [['a 10'], [{ from: '2030-01-01T00:00:00Z', to: '2030-03-10T00:00:00Z', reason: 'ProgressLost' }]],
  );
});

t.test('a gap is named on its local date after its profile has gone', async (t) => {
  // It is already the 16th there.
  const profile = meteredProfile({ timeZone: 'Pacific/Auckland' });
  const { api } = await metering(profile);
  api.kill(api.replicas[0]);
  api.start().lead();
  await api.run(10);
  api.remove(profile);
  await api.run(10);
  const day = parseDate('2030-01-16');
  t.match((await api.report('Team', { firstDay: day, lastDay: day })).gaps, [{ reason: 'NotWatching' }]);
});

t.test('nothing is counted while metering is off, and records outlive their profile', async (t) => {
  const { api, rows } = await metering(meteredProfile());
  api.store(runningPod('a', 'p', api.now));
  await api.run(10);
  api.remove(meteredProfile());
  await api.run(100);
  t.strictSame(await rows('Team'), ['a 10']);
  api.kill(api.replicas[0]);
  api.start().lead();
  await api.run(10);
  api.store(meteredProfile());
  await api.run(20);
  t.strictSame(
    [await rows('Team'), (await api.report('Team')).gaps.map(({ reason }) => reason)],
    [['a 30'], ['MeteringOff']],
  );
});

t.test('months past their retention are deleted, and a report of them says so', async (t) => {
  const { api, rows, runFor } = await metering(meteredProfile());
  await runFor(10, runningPod('a', 'p', api.now));
  for (const [date, expected] of [
    ['2032-02-28', ['a 10']],
    ['2032-03-01', []],
  ]) {
    api.now = parseDate(date) * DAY;
    await api.run(10);
    t.strictSame(await rows('Team'), expected, date);
  }
  t.match((await api.report('Team')).gaps[0], { reason: 'Expired', to: '2030-02-01T00:00:00Z' });
});

t.test('a clock that is years ahead costs only the oldest month', async (t) => {
  const { api, rows, runFor } = await metering(meteredProfile());
  for (const [date, seconds] of [
    ['2030-01-20', 10],
    ['2030-02-20', 20],
    ['2033-01-01', 5],
  ]) {
    api.now = parseDate(date) * DAY;
    await api.run(10);
    await runFor(seconds, runningPod('a', date, api.now));
  }
  t.strictSame(await rows('Team'), ['a 25']);
});

t.test('a record that is full adds new users together', async (t) => {
  const month = utcMonthAt(START);
  const row = (user) => ({
    resourceType: 'gpu',
    namespace: 'a',
    consumers: [
      { kind: 'User', name: user },
      { kind: 'Team', name: 'a' },
    ],
    model: '',
    user,
    preemptible: false,
    weight: 1000,
    hourlyPrice: '',
    currency: '',
    timeZone: 'UTC',
  });
  const timelines = range(MAX_ROWS + 5).map((i) => new Timeline(keyOfRow(row(`u${i}`)), 0));
  for (const timeline of timelines) timeline.change(START, 1);
  const { rows } = accrued(emptyTotals(month), {
    progress: { since: START, countedUntil: START },
    timelines,
    journalFrom: () => 0,
    userKinds: ['User'],
    until: START + 10,
  });
  t.equal(rows.length, MAX_ROWS + 1);
  t.strictSame(rows.at(-1), { ...row('(others)'), devices: 5, seconds: [...Array(15).fill(0), 50] });
});
