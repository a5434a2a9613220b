// One seeded schedule of jobs and faults, and what must be true of the history after it.
import assert from 'node:assert/strict';
import { groupBy } from '../../src/api/collections.ts';
import { partOf } from '../../src/history/part.ts';
import { range } from '../builders.ts';
import { generator } from '../../src/api/random.ts';
import { at, inGroup, ledCluster, START } from './model-cluster.ts';

const LEASE = 15;

/** Makes, binds, replaces and ends the pods of jobs, and keeps the true row of each. */
class Tenants {
  readonly ended = [];
  readonly #live = new Set();
  flooded = 0;
  #count = 0;

  constructor(
    private readonly api,
    private readonly pick,
  ) {}

  #addPod(job) {
    const name = `${job.name}${job.pods > 1 ? `-${this.#count++}` : ''}`;
    this.api.create(job.namespace, name, job.pods > 1 ? inGroup(job.name) : {});
    return name;
  }

  submit() {
    const [namespace, pods] = [this.pick(['a', 'b']), this.pick([1, 1, 3])];
    const job = { namespace, name: `job${this.#count++}`, pods, submitted: this.api.now - START };
    this.#live.add(Object.assign(job, { members: range(pods).map(() => this.#addPod(job)) }));
  }

  flood() {
    for (let i = 0; i < 8; i++) this.api.flash('flood', `flood${this.flooded++}`);
  }

  advance() {
    const { api } = this;
    const job = this.pick([...this.#live]);
    if (job && job.started === undefined) {
      job.started = api.now - START;
      for (const name of job.members) api.bind(name);
    } else if (job?.pods > 1 && this.pick([true, false])) {
      api.delete(job.members.shift());
      job.members.push(this.#addPod(job));
      api.bind(job.members.at(-1));
    } else if (job) this.#end(job, this.pick(['Succeeded', 'Failed', 'Deleted']), this.pick([true, false]));
  }

  #end(job, outcome, isCleanedUp) {
    for (const name of job.members) {
      if (outcome !== 'Deleted') this.api.finish(name, Number(outcome === 'Failed'));
      if (outcome === 'Deleted' || isCleanedUp) this.api.delete(name);
    }
    this.#live.delete(job);
    this.ended.push({ ...job, outcome, ended: this.api.now - START });
  }
}

export async function randomRun(seed) {
  const random = generator(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const api = await ledCluster(2, { bounds: { part: 1500, total: 24_000 } });
  const tenants = new Tenants(api, pick);
  const outcomes = new Set();
  /** The names of the rows that were in a part when it was damaged. */
  const damaged = new Set();
  const pass = async (seconds) => {
    for (let i = 0; i < seconds; i++) {
      tenants[pick(['submit', 'advance', 'advance', 'advance', 'flood'])]();
      await api.pass(1);
    }
  };
  const standby = () => api.replicas.find((one) => one !== api.leader);
  const replace = (old, next) => (old && api.kill(old), next.recorder || api.elect(next), api.start());

  /** After these, some replica has seen everything, so there may be no gap. */
  const harmless = {
    async 'leader killed'() {
      const next = standby();
      api.kill();
      await pass(LEASE);
      replace(undefined, next);
    },
    async 'rolling upgrade'() {
      const [old, next] = [api.leader, standby()];
      // The Lease is given up at once, and the last write races with the next leader's first.
      void old.stepDown();
      replace(old, next);
    },
    async 'two leaders'() {
      const old = api.leader;
      api.elect(standby());
      await pass(12);
      replace(old, api.leader);
    },
    async 'standby cut off'() {
      standby().cutOff();
      await pass(20);
      standby().reconnect();
    },
  };
  const harmful = {
    async outage() {
      for (const replica of api.replicas) api.kill(replica);
      await pass(20);
      replace(undefined, api.start());
    },
    async 'leader cut off'() {
      api.leader.cutOff();
      await pass(10);
      api.leader.reconnect();
    },
    async 'newcomer wins'() {
      api.kill();
      await pass(LEASE);
      api.elect(api.start());
    },
    async damage() {
      const record = pick([...api.records.values()]);
      for (const { name } of (record && partOf(record).units) ?? []) damaged.add(name);
      if (record) api.tamper(record.metadata.name, pick([{ data: 'AAAA' }, { version: 2 }]));
    },
  };
  const isHarmless = seed % 2 === 0;
  const isWatched = seed % 4 === 1;
  const faults = Object.entries(isHarmless ? harmless : { ...harmless, ...harmful }).filter(
    ([name]) => !isWatched || /leader cut off|newcomer/.test(name),
  );
  api.mishap = () => (random() < 0.06 ? pick(['lost request', 'lost reply', 'late']) : undefined);
  for (let i = 0; i < 5; i++) {
    await pass(15 + Math.floor(random() * 20));
    // A standby can stand in only for the time since it last listed pods.
    while (isHarmless && api.recorded.until < standby().jobs.blindSpots.at(-1)?.to) await pass(1);
    const [name, fault] = pick(faults);
    outcomes.add(name);
    await fault();
  }
  api.mishap = () => undefined;
  await api.pass(100);

  const { rows, names, gaps } = api.list();
  assert.deepEqual(api.errors, []);
  // A part takes its own gaps with it.
  const lostGaps = gaps.filter(
    ({ records }) =>
      records && ['outage', 'leader cut off', 'newcomer wins'].some((one) => outcomes.has(one)),
  );
  const unobserved = [...gaps.filter(({ reason }) => reason === 'NotWatching'), ...lostGaps];
  const isInGap = (from, to) =>
    unobserved.some((gap) => (at(gap.from) ?? 0) <= to && from <= (at(gap.to) ?? Infinity));
  const dropped = gaps.filter(({ reason }) => reason === 'Dropped');
  assert.deepEqual(
    dropped.filter(({ namespace }) => namespace !== 'flood'),
    [],
  );
  if (isHarmless) {
    assert.deepEqual(gaps, dropped);
    const floods = names.filter((name) => name.startsWith('flood')).length + (dropped[0]?.rows ?? 0);
    assert.equal(floods, tenants.flooded, 'each row of the flood is kept, or counted as dropped');
  }
  const byName = groupBy(rows, ({ name }) => name);
  for (const [name, same] of byName) {
    // A group whose pods were all replaced in a gap cannot be told from two runs.
    const maySplit = same[0].pods > 1 && isInGap(at(same[0].ended), at(same[0].ended));
    assert.ok(same.length === 1 || maySplit, `${name} is there twice`);
  }
  // While one replica lives and watches throughout, a gap loses no row of a single pod.
  for (const { name, pods } of isWatched ? tenants.ended : [])
    assert.ok(pods > 1 || byName.has(name), `${name} is lost in a gap`);
  for (const { name, pods, submitted, started, ended, outcome } of tenants.ended) {
    if (isInGap(submitted, ended) || damaged.has(name)) continue;
    const [row] = byName.get(name) ?? assert.fail(`${name} is lost`);
    const times = [row.submitted, row.started, row.ended].map(at);
    assert.deepEqual(
      [name, row.pods, row.outcome, ...times],
      [name, pods, outcome, submitted, started, ended],
    );
  }
  if (tenants.ended.some(({ name }) => damaged.has(name) && !byName.has(name)))
    assert.ok(
      gaps.some(({ records }) => records),
      'the damage is named',
    );
  for (const { reason } of gaps) outcomes.add(`gap: ${reason}`);
  return [...outcomes];
}
