// What is billed for time in which a replica could not see, or could not know whose a device was.
import t from 'tap';
import { DAY } from '../../src/api/calendar.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { MODEL_LABEL, namespace } from '../builders.ts';
import { meteredProfile, runningPod } from './builders.ts';
import { finishedAt, metering, ModelCluster, START } from './model-cluster.ts';

const podsOf = (api, ...users) => users.map((user) => runningPod('a', user, api.now, { user }));

t.test('pods that end during a short pause are not billed to the end of it', async (t) => {
  const { api, rows, gaps } = await metering(meteredProfile());
  const [finishes, goes, stays] = podsOf(api, 'finishes', 'goes', 'stays');
  for (const one of [finishes, goes, stays]) api.store(one);
  await api.run(10);
  api.replicas[0].pausedUntil = api.steps + 8;
  await api.run(3);
  api.store(finishedAt(finishes, api.now));
  api.remove(goes);
  await api.run(17);
  t.strictSame(await rows('user'), ['finishes 13', 'goes 9', 'stays 30']);
  t.strictSame(await gaps(), ['14 23 NotWatching']);
});

for (const fault of ['pausedUntil', 'watchSilentUntil', 'watchDownUntil'])
  t.test(`there is no gap if nothing changed meanwhile: ${fault}`, async (t) => {
    const { api, rows, gaps, runFor } = await metering(meteredProfile());
    api.after(5, () => (api.replicas[0][fault] = api.steps + 8));
    await runFor(30, ...podsOf(api, 'p'));
    t.strictSame([await rows('user'), await gaps()], [['p 30'], []]);
  });

t.test('a pod that ends while the watch is silent is billed only to where that began', async (t) => {
  const { api, rows, gaps, runFor } = await metering(meteredProfile());
  // The progress record falls due twice in this time.
  api.after(10, () => (api.replicas[0].watchSilentUntil = api.steps + 30));
  await runFor(12, ...podsOf(api, 'p'));
  await api.run(40);
  t.strictSame([await rows('user'), await gaps()], [['p 9'], ['14 45 NotWatching']]);
});

t.test('a new list leaves a gap, as a pod may have come and gone before it', async (t) => {
  const { api, gaps } = await metering(meteredProfile());
  api.replicas[0].watchDownUntil = api.steps + 20;
  await api.run(20);
  api.replicas[0].relistPods();
  await api.run(5);
  t.strictSame(await gaps(), ['4 25 NotWatching']);
});

t.test('a blind spot between the start of metering and the first leader is a gap', async (t) => {
  const api = new ModelCluster(START, meteredProfile());
  const replica = api.start();
  await api.run(5);
  replica.pausedUntil = api.steps + 20;
  await api.run(25);
  replica.lead();
  await api.run(5);
  t.match((await api.report('Team')).gaps, [{ reason: 'NotWatching', to: '2030-01-15T12:00:25Z' }]);
});

t.test('dates that have ended get only what the leader observed', async (t) => {
  const { api, gaps } = await metering(meteredProfile());
  api.now = START + DAY / 2 - 40;
  await api.run(20);
  api.store(runningPod('a', 'p', api.now));
  await api.run(5);
  api.kill(api.replicas[0]);
  await api.run(60);
  const yesterday = { firstDay: Math.floor(START / DAY), lastDay: Math.floor(START / DAY) };
  const { rows } = await api.report('Team', yesterday);
  t.ok((rows[0]?.hours ?? 0) * 3600 <= 5, 'of the 20 s that were left of the day');
  t.match((await gaps(yesterday)).at(-1), /NotCountedYet$/);
});

t.test('a standby that started with the leader covers for it after a few seconds', async (t) => {
  const { api, rows, gaps, runFor } = await metering(meteredProfile());
  const standby = api.start();
  api.after(5, () => api.kill(api.replicas[0]));
  api.after(22, () => standby.lead());
  await runFor(15, ...podsOf(api, 'p'));
  await api.run(10);
  t.strictSame([await rows('user'), await gaps()], [['p 15'], []]);
});

t.test("a paused leader's late write does not bill a pod that its successor never saw", async (t) => {
  const { api, rows } = await metering(meteredProfile());
  const [old] = api.replicas;
  api.mishap = (replica) => void (replica === old && (old.pausedUntil = api.steps + 60));
  api.store(...podsOf(api, 'p'));
  await api.run(2);
  api.mishap = () => undefined;
  void old.stepDown();
  api.remove(...podsOf(api, 'p'));
  api.start().lead();
  await api.run(200);
  t.strictSame(await rows('user'), []);
});

t.test('a pod that outlives its namespace is billed to its team until it ends', async (t) => {
  const { api, rows, gaps, runFor } = await metering(meteredProfile());
  api.after(10, () => api.remove(namespace('a')));
  await runFor(200, ...podsOf(api, 'p'));
  t.strictSame([await rows('Team'), await gaps()], [['a 200'], []]);
});

t.test(
  'a leader that never saw the namespace counts the pod once, and says that it has no consumer',
  async (t) => {
    const { api, rows, gaps } = await metering(meteredProfile());
    const [first, second] = ['first', 'second'].map((name) => runningPod('b', name, api.now));
    api.store(first);
    api.store(second);
    await api.run(100);
    // This puts the record of team `b` ahead of the progress record.
    api.remove(first);
    await api.run(1);
    api.kill(api.replicas[0]);
    api.remove(namespace('b'));
    api.start().lead();
    await api.run(49);
    t.strictSame(await rows('Team'), ['50', 'b 200']);
    t.match(await gaps(), [/ConsumerUnknown$/, '76 106 NotWatching']);
  },
);

const PRICED = meteredProfile(
  { hourlyPrice: '0.36' },
  { modelLabel: MODEL_LABEL, models: [{ name: 'h100', labelValues: ['H'], hourlyPrice: '3.60' }] },
);

t.test('a pod keeps its model when its node loses the label, or is deleted', async (t) => {
  const { api, rows, gaps, runFor } = await metering(PRICED, simulatedNode('n', { [MODEL_LABEL]: 'H' }));
  api.after(10, () => api.store(simulatedNode('n', {})));
  api.after(20, () => api.remove(simulatedNode('n', {})));
  await runFor(30, ...podsOf(api, 'p'));
  t.strictSame([await rows('model'), await gaps()], [['h100 30 0.030000'], []]);
});

t.test('a model that was never known is shown as that, and named in a warning', async (t) => {
  const { api, rows, gaps, runFor } = await metering(PRICED, simulatedNode('n', {}));
  api.after(10, () => api.store(simulatedNode('n', { [MODEL_LABEL]: 'H' })));
  await runFor(30, ...podsOf(api, 'p'));
  t.strictSame(await rows('model'), ['(unknown) 10 0.001000', 'h100 20 0.020000']);
  t.match(await gaps(), [/ModelUnknown$/]);
});
