// One seeded run of metering across an awkward instant, with faults. It throws if a second is billed that
// was not used, or is missed outside a named gap.

import { periodAt, timeOf } from '../../src/api/calendar.ts';
import { HEARTBEAT } from '../../src/controllers/metering/recorder.ts';
import { accountOf } from '../../src/quota/account.ts';
import { grant, namespace } from '../builders.ts';
import { generator } from '../../src/api/random.ts';
import { meteredProfile, runningPod, secondProfile } from './builders.ts';
import { finishedAt, ModelCluster } from './model-cluster.ts';
import { Truth } from './truth.ts';

/** A time zone, an instant some minutes into the run, and what happens there. */
const INSTANTS = [
  ['UTC', '2030-01-15T00:00:00Z', 'midnight'],
  ['UTC', '2030-04-01T00:00:00Z', 'end of a period'],
  ['Asia/Kolkata', '2030-06-30T18:30:00Z', 'end of a period'],
  ['America/Los_Angeles', '2030-02-01T00:00:00Z', 'end of a month in UTC'],
  ['Europe/Paris', '2030-03-31T01:00:00Z', 'daylight saving'],
  ['America/Santiago', '2030-09-08T04:00:00Z', 'daylight saving'],
  ['America/Havana', '2030-11-03T05:00:00Z', 'daylight saving'],
];
const ROUNDS = 40;
/** A Lease's duration, and the time to notice. */
const ELECTION = 17;

function faultsOf(api, pick, outcomes, timeZone) {
  const leader = () => api.replicas.find(({ recorder }) => recorder);
  let elections = 0;
  const electAfter = (steps) => {
    const own = ++elections;
    api.after(steps, () => {
      if (own !== elections) return;
      const next = api.replicas.find(({ isPaused }) => !isPaused);
      if (!next) return electAfter(1);
      // One that is paused goes on with the round that it had begun.
      void leader()?.stepDown();
      next.lead();
    });
  };
  const crash = (replica) => {
    if (!replica) return;
    api.kill(replica);
    api.after(pick([2, 30]), () => api.start());
    if (replica.recorder) electAfter(ELECTION);
  };
  const pause = (replica) => {
    if (!replica) return;
    replica.pausedUntil = api.steps + pick([15, 40]);
    if (replica.recorder) electAfter(ELECTION);
  };
  const some = (harm) =>
    api.replicas.length > 0 && harm(pick([leader() ?? api.replicas[0], pick(api.replicas)]));
  const records = () => [...api.objects.values()].filter(({ metadata }) => /-part-\d+$/.test(metadata.name));
  let isSecondMetered = true;
  const faults = {
    // Too short for it to lose the Lease.
    'paused briefly': () =>
      some((one) => (one.pausedUntil = Math.max(one.pausedUntil, api.steps + pick([2, 4, 8])))),
    'watch silent': () => some((one) => (one.watchSilentUntil = api.steps + pick([6, 20, 35]))),
    'watch expired': () =>
      some((one) => {
        one.watchDownUntil = api.steps + 30;
        api.after(30, () => one.relistPods());
      }),
    'one profile switched': () => {
      isSecondMetered = !isSecondMetered;
      api.store(secondProfile(isSecondMetered ? { timeZone } : undefined));
    },
    'record lost': () => {
      const record = pick(records());
      if (record) pick([api.remove, api.damage])(record);
    },
    'leader killed': () => crash(leader()),
    'leader paused': () => pause(leader()),
    'leader resigned': () => (void leader()?.stepDown(), electAfter(2)),
    'follower killed': () => crash(api.replicas.find(({ recorder }) => !recorder)),
    'all killed': () => api.replicas.forEach(crash),
    'watch failed': () =>
      api.replicas.length > 0 && (pick(api.replicas).watchDownUntil = api.steps + pick([3, 30])),
    'clock forward': () => (api.now += pick([30, 4000])),
    'clock back': () => (api.now -= 45),
  };
  api.mishap = (replica) => {
    const mishap = pick([...Array(60), 'lost request', 'lost reply', 'late', 'crash', 'pause']);
    if (mishap === 'crash') crash(replica);
    else if (mishap === 'pause') pause(replica);
    else return mishap;
  };
  return () => {
    const name = pick(Object.keys(faults));
    outcomes.push(name);
    faults[name]();
  };
}

export async function randomRun(seed) {
  const random = generator(seed);
  const pick = (values) => values[Math.floor(random() * values.length)];
  const [timeZone, instant, what] = INSTANTS[seed % INSTANTS.length];
  const outcomes = [what];
  const profile = meteredProfile({ timeZone, budget: { consumer: 'Team', period: 'Quarter' } });
  const api = new ModelCluster(
    Date.parse(instant) / 1000 - pick([30, 120, 200]),
    profile,
    secondProfile({ timeZone }),
    grant('a', { 'gpu/hours': 1000 }),
  );
  api.start().lead();
  api.start();
  const [truth, running] = [new Truth(), new Set()];
  const run = (steps) => api.run(steps, () => truth.note(api.now, running));
  for (const replica of api.replicas) replica.checkPeriod = pick([1, 2]);
  await run(8);
  const fault = seed % 5 === 0 ? () => {} : faultsOf(api, pick, outcomes, timeZone);

  const end = (one) => {
    running.delete(one);
    if (pick([true, false])) api.remove(one.object);
    else api.store(finishedAt(one.object, api.now));
  };
  let ns = 'a';
  for (let round = 0; round < ROUNDS; round++) {
    const chance = random();
    if (chance < 0.2) fault();
    else if (chance < 0.25) {
      // By force, so that its pods outlive it.
      outcomes.push('namespace deleted');
      api.remove(namespace(ns));
      api.store(namespace((ns = `n${round}`), { team: 'a' }));
    } else if (chance < 0.55 && running.size > 0) end(pick([...running]));
    else {
      const [user, devices, profile] = [
        `u${pick([1, round, round])}`,
        pick([1, 8]),
        pick(['gpu', 'gpu', 'tpu']),
      ];
      const object = runningPod(ns, `p${round}`, api.now, { user, gpus: devices, profile });
      running.add({ profile, user, devices, object });
      api.store(object);
    }
    await run(pick([1, 2, 10, 20]));
  }
  api.mishap = () => undefined;
  await run(50);
  [...running].filter(() => random() < 0.7).forEach(end);
  await run(3 * HEARTBEAT);

  const { rows, gaps, since } = await api.report('user,day');
  // A report also says when counting began, and a clock can go back to before that.
  // Use without a consumer is still counted in full.
  const excuses = gaps.filter(({ reason }) => reason !== 'ConsumerUnknown');
  const bounds = truth.bounds(timeZone, [{ from: timeOf(0), to: timeOf(since) }, ...excuses]);
  const counted = new Map(
    rows.map(({ resourceType, values, hours }) => [
      [resourceType, ...values].join(' '),
      Math.round(hours * 3600),
    ]),
  );
  for (const key of new Set([...counted.keys(), ...bounds.keys()])) {
    const [[least, most], amount] = [bounds.get(key) ?? [0, 0], counted.get(key) ?? 0];
    if (amount > most)
      throw new Error(`billed too much: ${key} has ${amount} device-seconds, and used ${most}`);
    if (amount < least)
      throw new Error(
        `missed in silence: ${key} has ${amount} device-seconds, and used ${least} outside the gaps`,
      );
  }
  if (seed % 5 === 0 && gaps.length > 0) throw new Error(`a gap with no fault: ${JSON.stringify(gaps)}`);
  // A budget keeps what it had read of a record that is lost later.
  if (!gaps.some(({ reason }) => reason === 'RecordsLost')) await checkBudget(api, timeZone, running);
  return [...outcomes, ...new Set(gaps.map(({ reason }) => `gap: ${reason}`))];
}

/** What replicas take a budget to have spent agrees with the report, but for the time since it was published. */
async function checkBudget(api, timeZone, running) {
  const { firstDay, endDay } = periodAt(api.now, 'Quarter', timeZone);
  const { rows } = await api.report('Team', { firstDay, lastDay: endDay - 1 });
  const reported =
    (rows.find(({ resourceType, values }) => resourceType === 'gpu' && values[0] === 'a')?.hours ?? 0) * 3600;
  const spent =
    Number(
      api.replicas[0].cluster.view.quota.hoursSpent(accountOf({ kind: 'Team', name: 'a' }, 'gpu/hours')),
    ) * 3.6;
  const since = [...running].reduce((sum, { devices }) => sum + devices * (HEARTBEAT + 4), 4);
  if (spent > reported + 0.01 || spent < reported - since)
    throw new Error(`the budget has spent ${spent} device-seconds, and the report has ${reported}`);
}
