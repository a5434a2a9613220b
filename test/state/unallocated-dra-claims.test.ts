import fc from 'fast-check';
import t from 'tap';
import { expressionsOf } from '../../src/api/dra.ts';
import { withValue } from '../../src/api/patch.ts';
import { withoutPausing } from '../../src/api/pausable.ts';
import { systemClock } from '../../src/kube/clock.ts';
import { eligibleNodes } from '../../src/queue/nodes/filters.ts';
import { deviceClasses, GPU_DRIVER, simulatedNode } from '../../src/sandbox/fleet.ts';
import { SEEDED } from '../arbitraries.ts';
import { draClaim, gpuProfile, gpus, grant, namespace, ON_H100, pod, range } from '../builders.ts';
import { clusterOf, clusterWith, verdictOf } from '../cluster.ts';
import { allocated } from '../devices/cluster-with-room.ts';
import { manyDevices, pinnedClaim, sliceAt } from '../heavy-objects.ts';

/** A replica's view, whose turns run only when the test says. `work` gives how many steps they took. */
function replicaWith(...objects) {
  const tasks = [];
  const turns = { run: (_, task) => new Promise((resolve) => tasks.push({ task, resolve })) };
  const cluster = clusterOf([gpuProfile(), ...deviceClasses(), ...manyDevices(160), ...objects], turns);
  const repriced = [];
  const reprice = cluster.view.usage.reprice.bind(cluster.view.usage);
  cluster.view.usage.reprice = (entries) => (
    repriced.push(...[...entries].map(({ name }) => name)),
    reprice(entries)
  );
  function work() {
    let steps = 0;
    for (let next; (next = tasks.shift()); next.resolve()) while (!next.task.next().done) steps++;
    return steps;
  }
  return Object.assign(cluster, { work, repriced });
}

t.test("a watch event runs no tenant's selector: the claim has its worst price until its turn", async (t) => {
  const cluster = replicaWith(pinnedClaim('a', 0), pinnedClaim('a', 8));
  t.strictSame([cluster.used(), cluster.used('gpu/h100')], [2, 2]);
  cluster.work();
  t.strictSame([cluster.used(), cluster.used('gpu/h100')], [2, 1]);
});

t.test('a changed slice is evaluated alone, and reprices only what it affects', async (t) => {
  const cluster = replicaWith(
    ...range(20).map((i) => pinnedClaim('a', i, 8 * i)),
    ...[2, 3].map((i) => allocated(draClaim('a', `on-${i}`, [gpus(1)]), { pool: `many-${i}` })),
  );
  const atFirst = cluster.work();
  cluster.repriced.length = 0;
  cluster.store(sliceAt(2, 'changed'));
  t.strictSame(cluster.repriced, ['on-2'], 'at once');
  t.ok(cluster.work() < atFirst / 10, 'a twentieth of the devices changed');
  t.strictSame(cluster.repriced, ['on-2', 'pinned-2'], 'in the end');
  t.equal(cluster.used('gpu/h100'), 11);
  cluster.remove(sliceAt(2));
  cluster.work();
  t.equal(cluster.used('gpu/h100'), 13, 'a device that is not published may be of any model');
});

t.test('a shortage that may be only a worst price is a 429, and a real one a 403', async (t) => {
  const cluster = replicaWith(grant('a', { gpu: 8, 'gpu/h100': 1 }), pinnedClaim('a', 0));
  const ask = async (name) => verdictOf(await cluster.apply(pod('a', name, { gpus: 1, ...ON_H100 })));
  t.match(
    await ask('first'),
    /^429 waiting to evaluate the selectors of DRA claims that Team a, gpu\/h100 pays for/,
  );
  cluster.work();
  t.equal(await ask('first'), 'ok');
  t.match(await ask('second'), /^403 exceeded quota/);
});

t.test(
  'a claim whose selectors are still waiting for their turn is neither steered nor refused',
  async (t) => {
    const cluster = replicaWith(grant('a', { gpu: 8 }));
    cluster.clock.after = (delay, run) => systemClock.after(0, run);
    const claim = pinnedClaim('a', 8);
    const early = await cluster.apply(claim);
    t.match([early.patch.length, verdictOf(early)], [0, /^429 waiting to evaluate/]);
    cluster.clock.after = (delay, run) => (queueMicrotask(cluster.work), systemClock.after(delay, run));
    t.match(verdictOf(await cluster.apply(claim)), /^403 exceeded quota: Team a, gpu\/h100/);
  },
);

t.test('property: in turns, and through any changes, prices end as if worked out afresh', async (t) => {
  const step = fc.oneof(
    fc.tuple(fc.nat(3), fc.nat(2)).map(
      ([i, note]) =>
        (cluster) =>
          cluster.store(sliceAt(i, note)),
    ),
    fc.nat(3).map((i) => (cluster) => cluster.remove(sliceAt(i))),
    fc.tuple(fc.nat(2), fc.nat(3)).map(
      ([i, node]) =>
        (cluster) =>
          cluster.store(pinnedClaim('a', i, 8 * node)),
    ),
    fc.constant((cluster) => cluster.work?.()),
  );
  const holds = (steps) => {
    const [inTurns, atOnce] = [
      replicaWith(),
      clusterWith(gpuProfile(), ...deviceClasses(), ...manyDevices(160)),
    ];
    for (const act of steps) [inTurns, atOnce].forEach(act);
    inTurns.work();
    atOnce.store(gpuProfile());
    return inTurns.used('gpu/h100') === atOnce.used('gpu/h100');
  };
  t.doesNotThrow(() =>
    fc.assert(fc.property(fc.array(step, { maxLength: 12 }), holds), { ...SEEDED, numRuns: 40 }),
  );
});

t.test('a selector whose regular expressions would be slow to compile is taken to match', async (t) => {
  const uuid = "device.attributes['gpu.nvidia.com'].uuid";
  for (const [pattern, h100s] of [
    ["'^GPU-0{8}$'", 0],
    ["'^GPU-0{8}$|(x{900}){1}(abcdefgh){900}'", 1],
    ["'^GPU-0{' + '8}$'", 1],
  ]) {
    const cluster = replicaWith(draClaim('a', 'c', [gpus(1, { selector: `${uuid}.matches(${pattern})` })]));
    cluster.work();
    t.equal(cluster.used('gpu/h100'), h100s, pattern);
  }
});

t.test("a stored claim keeps its selectors' results, however many others are evaluated", async (t) => {
  const cluster = replicaWith(pinnedClaim('a', 0));
  cluster.work();
  const { inventory } = cluster.view;
  const padding = ' '.repeat(10_000);
  for (const i of range(1000)) withoutPausing(inventory.evaluate(GPU_DRIVER, [`${i} < 0${padding}`]));
  t.equal(
    inventory.selection(GPU_DRIVER, [`0 < 0${padding}`]),
    undefined,
    'those that no claim needs are evicted',
  );
  cluster.store(namespace('a'));
  t.equal(cluster.used('gpu/h100'), 0);
});

t.test('the nodes that a pod could use follow the result of its selectors', async (t) => {
  const claim = pinnedClaim('a', 160);
  const cluster = replicaWith(simulatedNode('many-20'), claim);
  const expressions = expressionsOf(claim.spec.devices.requests[0].exactly);
  const dra = [[{ className: GPU_DRIVER, expressions, count: 1 }]];
  const need = {
    constraints: { requests: new Map() },
    extended: [],
    dra,
    ties: [],
    keys: { eligibility: 'pinned' },
  };
  const eligible = () => eligibleNodes(need, cluster.view.inventory).length;
  cluster.work();
  t.equal(eligible(), 0);
  // These devices are not the claim's, but may be until they have been evaluated.
  cluster.store(withValue(sliceAt(21), ['spec', 'nodeName'], 'many-20'));
  t.equal(eligible(), 1);
  cluster.work();
  t.equal(eligible(), 0);
});

t.test('a selector that uses a whole map of attributes is given all of it', async (t) => {
  const selector = "device.capacity['gpu.nvidia.com'] != device.capacity['other']";
  t.equal(
    clusterWith(...deviceClasses(), sliceAt(0)).view.inventory.select(GPU_DRIVER, [selector]).length,
    8,
  );
});
