// What happens in a random run. Each schedule is given the simulation, and a way to send a write through a replica.
import { BUCKETS } from '../../src/api/allowance-bucket.ts';
import { kindKey } from '../../src/api/resource.ts';
import { draClaim, gpus, namespace, ON_A100, ON_H100, pod, range, reservation } from '../builders.ts';
import { QUOTA_CLAIM, DRA_CLAIM, gpuPod, granted, sized } from './scenario.ts';
import { KINDS } from './simulation.ts';

const newNamespace = (sim) => sim.write(namespace(`n${sim.changes}`, { team: 'a' })).metadata.name;

/** Every kind of write and fault, on a few names. */
export async function mixed(sim, send) {
  const { pick } = sim;
  const some = (kind, test = () => true) => pick(sim.all(kind).filter(test));
  const ns = () => some('Namespace').metadata.name;
  const name = () => pick(['x', 'y', 'z']);
  const amount = () => pick([1, 1, 2]);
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
  /** A controller that retries under new names, whose pods are seldom stored. */
  const retryFailing = () => {
    const ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'r', uid: 'r', controller: true },
    ];
    for (const i of range(3)) {
      const object = pod('a', `r-${sim.changes}-${i}`, {
        gpus: 1,
        ...ON_A100,
        metadata: { ownerReferences },
      });
      send(object, { lands: pick([Infinity, Infinity, Infinity, 1]) });
    }
  };
  const watched = () =>
    pick([BUCKETS.key, ...KINDS.map(kindKey), 'Pod', 'Pod', 'Pod', QUOTA_CLAIM, DRA_CLAIM, 'ConfigMap']);

  const writes = [
    ...range(5).map(() => createPod),
    retryFailing,
    ...['Pod', 'Pod', 'Pod', 'ConfigMap', QUOTA_CLAIM, DRA_CLAIM].map((kind) =>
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
      QUOTA_CLAIM,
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
        pick(['Pod', QUOTA_CLAIM, DRA_CLAIM, 'ConfigMap']),
        Math.max(20, sim.changes - Math.floor(sim.random() * 30)),
      ),
    () => createPod(newNamespace(sim)),
    ...range(3).map(() => () => pick(sim.replicas).stall(watched(), pick([500, 5000, 60_000]))),
  ];
  for (let step = 0; step < 120; step++) {
    pick(sim.random() < 0.1 ? faults : writes)();
    await sim.run(pick([0, 0, 1, 10, 100, 1500, 8000]));
  }
}

/**
 * A full bucket has no blocks, so `mixed` seldom uses one. Here each wave empties the bucket, has one replica take
 * a block, and then fills the bucket from all sides while that replica and the others meet faults.
 */
export async function waves(sim, send) {
  const { pick } = sim;
  let names = 0;
  for (let wave = 0; wave < 6; wave++) {
    for (const object of sim.all('Pod')) sim.remove(object);
    await sim.run(pick([16_000, 90_000]));
    const owner = pick(sim.replicas);
    const other = () => pick(sim.replicas.filter((replica) => replica !== owner));
    const create = (replica, ns = 'a', count = pick([1, 1, 2, 3])) =>
      send(gpuPod(`p${names++}`, count, ns), {}, replica);
    const awhile = () => pick([500, 5000, 80_000]);
    const faults = [
      () => owner.restart(),
      () => owner.pause(awhile()),
      () => owner.suspend(awhile()),
      () => owner.stall(pick(['Pod', 'Namespace']), awhile()),
      ...range(2).map(() => () => owner.stall(BUCKETS.key, awhile())),
      ...range(2).map(() => () => other().stall(pick(['Pod', 'Pod', 'Namespace']), 100_000)),
    ];
    create(owner, 'a', 1);
    await sim.run(900);
    for (const step of range(8)) {
      if (sim.random() < 0.5) pick(faults)();
      const ns = sim.random() < 0.15 ? newNamespace(sim) : 'a';
      await sim.run(pick([0, 20, 300]));
      create(step < 2 ? owner : pick([owner, other()]), ns);
      await sim.run(pick(step < 2 ? [0, 20] : [0, 20, 300, 1500, 6000, 66_000]));
    }
  }
}
