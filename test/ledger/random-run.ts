// One seeded run of random writes and faults. It throws if the ledger breaks a promise.
import assert from 'node:assert/strict';
import { BUCKETS } from '../../src/api/allowance-bucket.ts';
import { kindKey } from '../../src/api/resource.ts';
import { accountOf } from '../../src/quota/account.ts';
import { draClaim, gpus, namespace, ON_A100, ON_H100, pod, range, reservation } from '../builders.ts';
import { CLAIM, DRA_CLAIM, granted, greedy, scenario, sized, trueUsage } from './scenario.ts';
import { KINDS } from './simulation.ts';

const LIMITS = { gpu: 3, 'gpu/h100': 2, maps: 2, bytes: 3 };
const STEPS = 120;
/** Runs take turns at these. Any sizing must be safe, and these take blocks where the real one never would. */
const SIZINGS = [() => 0n, greedy, (free, amount) => (free > amount ? amount : 0n)];

function actions(sim, requests) {
  const pick = (items) => items[Math.floor(sim.random() * items.length)];
  const some = (kind, test = () => true) => pick(sim.all(kind).filter(test));
  const ns = () => some('Namespace').metadata.name;
  const name = () => pick(['x', 'y', 'z']);
  const amount = () => pick([1, 1, 2]);
  const send = (object, options = {}) => {
    const replica = pick(sim.replicas);
    const lands = pick([1, 1, 1, 20, 300, 5000, 30_000, Infinity]) * (0.5 + sim.random() / 2);
    requests.push({ replica, object, options, result: sim.request(replica, object, { lands, ...options }) });
  };
  const withSome = (kind, test, act) => () => {
    const object = some(kind, test);
    if (object) act(object);
  };
  const createPod = (namespaceName = ns()) =>
    send(
      pod(namespaceName, name(), {
        gpus: amount(),
        ...pick([{}, ON_A100, ON_A100, ON_H100, { gates: ['other'] }]),
      }),
    );
  const watched = () =>
    pick([BUCKETS.key, ...KINDS.map(kindKey), 'Pod', 'Pod', 'Pod', CLAIM, DRA_CLAIM, 'ConfigMap']);

  const writes = [
    ...range(5).map(() => createPod),
    ...['Pod', 'Pod', 'Pod', 'ConfigMap', CLAIM, DRA_CLAIM].map((kind) =>
      withSome(kind, undefined, (object) => sim.remove(object)),
    ),
    withSome(
      'Pod',
      ({ spec }) => spec.schedulingGates,
      (old) => send({ ...old, spec: { ...old.spec, schedulingGates: undefined } }, { update: true }),
    ),
    withSome(
      'Pod',
      ({ spec }) => !spec.schedulingGates && !spec.nodeName,
      (old) => {
        const nodeName = old.spec.nodeSelector
          ? JSON.stringify(old.spec.nodeSelector).includes('H100')
            ? 'h100'
            : 'a100'
          : pick(['h100', 'a100']);
        sim.write({ ...old, spec: { ...old.spec, nodeName } });
      },
    ),
    withSome(
      'Pod',
      ({ spec }) => spec.nodeName,
      (old) => sim.write({ ...old, status: { phase: 'Succeeded' } }),
    ),
    () => send(draClaim(ns(), name(), [gpus(amount(), { className: pick(['gpu.nvidia.com', 'unlisted']) })])),
    withSome(
      DRA_CLAIM,
      ({ status }) => !status,
      (old) => {
        const pool = pick(['h100', 'a100']);
        const results = range(old.spec.devices.requests[0].exactly.count).map((i) => ({
          request: 'gpu',
          driver: 'gpu.nvidia.com',
          pool,
          device: `gpu-${i}`,
        }));
        send(
          { ...old, status: { allocation: { devices: { results } } } },
          { update: true, subResource: 'status' },
        );
      },
    ),
    () => send(sized(ns(), name(), amount(), amount())),
    withSome('ConfigMap', undefined, (old) =>
      send({ ...old, data: sized('', '', amount(), pick([0, 1, 3])).data }, { update: true }),
    ),
    () => {
      const claim = reservation(ns(), name(), { gpu: amount() }, pick([undefined, name(), name()]));
      if (!sim.get(claim)) sim.write(claim);
    },
    withSome(
      CLAIM,
      ({ status }) => !status,
      (old) => send(granted(old), { update: true, subResource: 'status' }),
    ),
  ];
  const faults = [
    () => pick(sim.replicas).restart(),
    () => pick(sim.replicas).pause(pick([500, 5000, 55_000, 80_000])),
    () => pick(sim.replicas).suspend(pick([5000, 80_000])),
    () => pick(sim.replicas).relist(watched()),
    () =>
      pick(sim.replicas).relist(
        pick(['Pod', CLAIM, DRA_CLAIM, 'ConfigMap']),
        Math.max(20, sim.version - Math.floor(sim.random() * 30)),
      ),
    () => createPod(sim.write(namespace(`n${sim.version}`, { team: 'a' })).metadata.name),
    ...range(3).map(() => () => {
      const [replica, kind] = [pick(sim.replicas), watched()];
      replica.stalled.add(kind);
      sim.after(pick([500, 5000, 60_000]), () => replica.resume(kind));
    }),
  ];
  return { pick, next: () => pick(sim.random() < 0.1 ? faults : writes)() };
}

async function checkAtRest(sim, requests) {
  const stuck = requests.filter(
    ({ replica, result }) => result.code === undefined && result.incarnation === replica.incarnation,
  );
  assert.equal(stuck.length, 0, 'requests were never answered');
  for (const type of Object.keys(LIMITS)) {
    const used = trueUsage(sim, type);
    const { status } = sim.all(BUCKETS.key).find(({ spec }) => spec.resourceType === type);
    assert.deepEqual(
      { type, allocated: status.allocated, holds: status.holds, blocks: status.blocks },
      { type, allocated: used, holds: [], blocks: [] },
    );
    for (const { view } of sim.replicas) {
      assert.equal(
        view.usage.tally(accountOf({ kind: 'Team', name: 'a' }, type))?.total ?? 0n,
        BigInt(used) * 1000n,
        `a view of ${type}`,
      );
    }
  }
  for (const [i, replica] of sim.replicas.entries()) {
    const expected = trueUsage(sim, 'gpu') < LIMITS.gpu ? 200 : 403;
    assert.equal(
      await sim.ask(replica, pod('a', `probe-${i}`, { gpus: 1, ...ON_A100 })),
      expected,
      'the answer at rest',
    );
  }
}

/** Gives the code of each answer. */
export async function randomRun(seed) {
  const sim = scenario(seed, LIMITS, 2 + (seed % 2));
  sim.sizing = SIZINGS[seed % 3];
  const requests = [];
  const { pick, next } = actions(sim, requests);
  await sim.run(2000);
  sim.afterWrite = ({ kind, metadata }) => {
    for (const [type, limit] of Object.entries(LIMITS)) {
      const used = trueUsage(sim, type);
      assert.ok(
        used <= limit,
        `${kind} ${metadata.name} took ${type} to ${used}, past ${limit}, at ${Math.round(sim.time)} ms`,
      );
    }
  };
  const calm = { latency: sim.latency, lag: sim.lag, mishap: sim.mishap };
  sim.latency = () => pick([1, 2, 5, 5, 50, 400]);
  sim.lag = () => pick([1, 1, 10, 200, 2500]);
  sim.mishap = () => (sim.random() < 0.03 ? pick(['lost request', 'lost reply', 'late']) : undefined);
  for (let step = 0; step < STEPS; step++) {
    next();
    await sim.run(pick([0, 0, 1, 10, 100, 1500, 8000]));
  }
  Object.assign(sim, calm);
  // The longest pause or stall, then the expiry of a block that a late write brought, and its census.
  await sim.run(180_000);
  await checkAtRest(sim, requests);
  // Only a block admits a charged create in no time.
  return requests.map(({ object, options, result: { code, took } }) =>
    code === 200 && took === 0 && object.kind === 'ConfigMap' && !options.update ? 'from a block' : code,
  );
}

export async function runSeeds(first, count, progress = () => {}) {
  const answers = {};
  for (let seed = first; seed < first + count; seed++) {
    const codes = await randomRun(seed).catch((cause) => {
      throw new Error(`seed ${seed} failed (npm run simulate -- 1 ${seed}): ${cause.message}`, { cause });
    });
    for (const code of codes) answers[code ?? 'crashed'] = (answers[code ?? 'crashed'] ?? 0) + 1;
    progress(seed);
  }
  return answers;
}
