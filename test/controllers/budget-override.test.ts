// Carrying out a reclaim that overrides PodDisruptionBudgets. Most steps are made here, and not by the planner.
import t from 'tap';
import { versionOf } from '../../src/api/resource-version.ts';
import { ReclaimRunner } from '../../src/controllers/queue/reclaiming.ts';
import { inGroup, TOGETHER } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { isGated, jobsWith } from '../marks/in-memory-jobs.ts';
import { disruptionBudget, PREEMPTIBLE } from '../sharing/builders.ts';
import { firm, loans, poolWith } from '../sharing/in-memory-pool.ts';

const COVERED = { app: 'x' };
const OVERRIDES = { cause: 'AboveShare', overridesBudgets: true };
const budget = (allowed, name = 'keep') => disruptionBudget('b', name, COVERED, { allowed });
const covered = ({ labels = {}, ...metadata } = {}) => ({
  terminationGracePeriodSeconds: 3600,
  metadata: { ...metadata, labels: { ...labels, ...COVERED } },
});
const realOf = (writes) => writes.filter((line) => !line.endsWith('(dry run)'));
const valuesOf = async (metric) =>
  (await metric.get()).values
    .filter(({ value }) => value > 0)
    .map(({ labels, value }) => [...Object.values(labels), value]);

/** A step that evicts these pods of team b, and closes their group's claim if there is one. */
const victimIn = ({ view }, names, manner = OVERRIDES) => ({
  type: 'evict',
  cause: 'Reclaim',
  key: names.join(),
  namespace: 'b',
  others: names.map((name) => view.usage.pod({ namespace: 'b', name })),
  openClaim: [...view.quotaClaims.ofGroups][0]?.ofGroup,
  reclaim: { maxGracePeriodSeconds: 120, cause: 'AboveShare', ...manner },
  message: 'its time is up',
});

/** Gives what runs a reclaim, and then gives its writes and the code of its failure. */
function reclaimerOf(pool, runner = new ReclaimRunner(pool, { isGranted: false })) {
  const claimant = { namespace: 'a', name: 'claimant' };
  const version = versionOf(pool.cluster.store(firm('a', 'claimant', 1, { gpus: undefined })));
  const view = { claimsVersion: 0n, unseenNodes: [] };
  return async (...victims) => {
    const step = { type: 'reclaim', claimant: { ...claimant, version }, victims, view };
    const code = await runner.run(step).catch((error) => error.code ?? Promise.reject(error));
    return { writes: pool.client.writes.splice(0), code };
  };
}

async function running(pods, ...budgets) {
  const pool = poolWith({ shares: [4, 1], pool: 5, objects: budgets });
  await pool.run(pods);
  pool.newEvents();
  const isEnding = (one) => pool.stored(one).metadata.deletionTimestamp !== undefined;
  return { ...pool, reclaim: reclaimerOf(pool), ending: () => pods.map(isEnding) };
}

t.test('a pod gets the condition, and is then deleted, whatever its budgets allow', async (t) => {
  for (const budgets of [[budget(0)], [budget(1), budget(1, 'another')]]) {
    const pods = loans('b', 1, covered());
    const pool = await running(pods, ...budgets);
    t.strictSame((await pool.reclaim(victimIn(pool, ['b0']))).writes, [
      'patch pods/status b0 (dry run)',
      'delete pods b0 (dry run)',
      'patch pods/status b0',
      'delete pods b0',
    ]);
    const { metadata, status } = pool.stored(pods[0]);
    t.equal(Date.parse(metadata.deletionTimestamp) - pool.clock.now(), 120_000, 'its grace period is cut');
    t.match(status.conditions.at(-1), {
      type: 'DisruptionTarget',
      status: 'True',
      message: 'its time is up',
    });
    await pool.after(0);
    t.strictSame(pool.newEvents(), ['Warning QuotaReclaimed Pod b0: its time is up']);
    t.strictSame(
      [await valuesOf(pool.metrics.evictions), await valuesOf(pool.metrics.budgetOverrides)],
      [[['reclaim', 1]], [[1]]],
    );
  }
});

t.test('nothing is written unless every victim can go', async (t) => {
  for (const refused of ['patch pods/status b1', 'delete pods b1', 'create pods/eviction b2']) {
    const pool = await running(loans('b', 3, covered()), budget(1));
    pool.client.fault = (line) => line.startsWith(refused) && apiError(403);
    const { writes, code } = await pool.reclaim(
      victimIn(pool, ['b0']),
      victimIn(pool, ['b1']),
      victimIn(pool, ['b2'], {}),
    );
    t.strictSame([realOf(writes), code], [[], 403], refused);
  }
});

t.test('a pod that has taken the name of a victim is left alone', async (t) => {
  const pool = await running(loans('b', 1, covered()), budget(0));
  const victim = victimIn(pool, ['b0']);
  const { writes, code } = await pool.reclaim({
    ...victim,
    others: [{ ...victim.others[0], uid: 'earlier' }],
  });
  t.strictSame([realOf(writes), code], [[], 409]);
});

t.test('a pod that is not preemptible keeps its budget, whatever the step says', async (t) => {
  const pool = await running([firm('b', 'firm', 1, covered())], budget(0));
  pool.client.fault = (line) => line.startsWith('create pods/eviction') && apiError(429);
  t.strictSame(await pool.reclaim(victimIn(pool, ['firm'])), {
    writes: ['create pods/eviction firm (dry run)'],
    code: 429,
  });
});

t.test('the other victims of a reclaim', async (t) => {
  const pool = await running(loans('b', 4, covered()), budget(1));
  const [overriding, first, second, third] = [
    victimIn(pool, ['b0']),
    ...['b1', 'b2', 'b3'].map((name) => victimIn(pool, [name], {})),
  ];
  t.strictSame(
    await pool.reclaim(overriding, first, second),
    { writes: [], code: 429 },
    'stay within their budget',
  );
  t.strictSame(
    realOf((await pool.reclaim(overriding, first)).writes),
    ['create pods/eviction b1', 'patch pods/status b0', 'delete pods b0'],
    'have it to themselves, and go first',
  );
  t.equal(
    (await pool.reclaim(third)).code,
    429,
    'the next reclaim counts the deletion, which the budget has yet to show',
  );
});

t.test('a group whose eviction stops after its first pod', async (t) => {
  async function interrupted(manner = OVERRIDES) {
    const pool = await running(
      loans('b', 3, covered(inGroup('g', 3))),
      budget(manner.overridesBudgets ? 0 : 3),
    );
    pool.client.fault = (line) => /^(delete pods|create pods.eviction) b1$/.test(line) && apiError(0);
    await pool.reclaim(victimIn(pool, ['b0', 'b1', 'b2'], manner));
    t.strictSame(pool.ending(), [true, false, false]);
    pool.client.fault = (line) =>
      manner.overridesBudgets && line.startsWith('create pods/eviction') && apiError(429);
    pool.changeLeader();
    return pool;
  }

  for (const [manner, reason, overrides] of [
    [OVERRIDES, 'reclaim', [[3]]],
    [{ cause: 'LowerPriority' }, 'lower_priority', []],
    [{ cause: 'Rebalance' }, 'rebalance', []],
  ]) {
    const pool = await interrupted(manner);
    await pool.after(0);
    t.strictSame(
      [pool.ending(), await valuesOf(pool.metrics.evictions), await valuesOf(pool.metrics.budgetOverrides)],
      [[true, true, true], [[reason, 3]], overrides],
      `is finished by the next leader: ${reason}`,
    );
  }

  const busy = await interrupted();
  busy.client.fault = (line) => line === 'delete pods b1' && apiError(429);
  await busy.after(0);
  busy.client.fault = () => undefined;
  await busy.after(5000);
  t.strictSame(busy.ending(), [true, true, true], 'is not given up because the API server is busy');

  const refused = await interrupted();
  refused.client.fault = (line) => line === 'delete pods b1' && apiError(403);
  await refused.after(0);
  t.strictSame(
    [refused.ending(), refused.claims()],
    [[true, false, true], []],
    'is given up if a deletion is refused',
  );

  const unable = await interrupted();
  unable.evictionRight.mayDelete = false;
  t.notMatch((await unable.after(0)).join(), /delete pods/, 'is not deleted without the right');
  t.strictSame(unable.claims(), []);
});

t.test('a budget raises the alert for as long as it keeps a team from its share', async (t) => {
  for (const [what, waiter, mayDelete, expected] of [
    ['until it is overridden', firm('a', 'owner'), true, [1, 0]],
    ['for good without the right to delete', firm('a', 'owner'), false, [1, 1]],
    ['and not for a borrower', loans('a', 1, { gpus: 2 })[0], true, [0, 0]],
  ]) {
    const sharing = { maxProtectionTime: '2m', rebalanceAfter: '1m' };
    const pool = poolWith({ shares: [1, 1], pool: 6, sharing, objects: [budget(0)] });
    pool.evictionRight.mayDelete = mayDelete;
    await pool.run(loans('b', 6, covered()));
    await pool.age();
    await pool.submit(waiter);
    t.match(pool.reasonOf(waiter.metadata.name), /PodDisruptionBudget/);
    const before = await valuesOf(pool.metrics.reclaimBlocked);
    await pool.after(121_000);
    t.strictSame([before.length, (await valuesOf(pool.metrics.reclaimBlocked)).length], expected, what);
  }
});

t.test('a Job that can be suspended', async (t) => {
  /** Its two workers are a preemptible group. The launcher, if it has labels, is neither. */
  async function jobWith(t, { workers = COVERED, launcher = undefined, sharing = {} }) {
    const world = jobsWith({ sharing: { minRunTime: '1s', ...sharing }, objects: [budget(0)] });
    t.teardown(() => world.kill());
    world.addJob('j', 2, { labels: { ...TOGETHER, ...PREEMPTIBLE, ...workers } });
    await world.pass(3);
    if (launcher) {
      const { ownerReferences } = world.podsOf('j')[0].metadata;
      const one = firm('b', 'launcher', 1, {
        gpus: undefined,
        terminationGracePeriodSeconds: 30,
        metadata: { labels: launcher, ownerReferences },
      });
      world.adopt('j', one);
      world.start(one);
    }
    const removed = () =>
      realOf(world.client.writes).filter((line) => /^(delete pods|create pods.eviction)/.test(line));
    return Object.assign(world, { removed, wasSuspended: () => world.job('j').metadata.generation > 1 });
  }

  for (const [what, options, isSuspended] of [
    ['is suspended, with no check of its budget', {}, true],
    ['takes along a launcher that no budget protects', { launcher: {} }, true],
    ['leaves one that a budget protects, and has its workers deleted', { launcher: COVERED }, false],
  ])
    for (const isInterrupted of [false, true]) {
      const world = await jobWith(t, options);
      world.kill();
      const client = { ...world.server };
      if (isInterrupted)
        client.patch = (kind, target, body, how) =>
          how?.query ? world.server.patch(kind, target, body, how) : Promise.reject(apiError(0));
      const reclaim = reclaimerOf(world, new ReclaimRunner({ ...world, client }, { isGranted: true }));
      const { writes, code } = await reclaim(victimIn(world, ['j-0', 'j-1']));
      world.client.writes.push(...writes);
      if (isInterrupted) {
        world.elect();
        await world.pass(1);
      }
      t.strictSame(
        [code, world.wasSuspended(), world.removed()],
        [
          isInterrupted ? 0 : undefined,
          isSuspended,
          isSuspended ? [] : ['delete pods j-0', 'delete pods j-1'],
        ],
        isInterrupted ? `${what}, by the next leader` : what,
      );
    }

  const world = await jobWith(t, { workers: {}, launcher: COVERED, sharing: { maxProtectionTime: '2m' } });
  const owner = firm('a', 'owner', 2);
  await world.add(owner);
  const ownerRuns = () => !isGated(world.stored(owner));
  t.notOk(await world.pass(119, ownerRuns), 'is kept by a budget for its launcher alone');
  t.ok(await world.pass(60, ownerRuns), 'until maxProtectionTime has passed');
  t.strictSame(
    [world.wasSuspended(), world.removed()],
    [false, ['create pods/eviction j-0', 'create pods/eviction j-1']],
  );
});
