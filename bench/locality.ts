// The share of aligned pairs, and the time to schedule, on a fleet under churn.
import { DRA_CLAIMS } from '../src/api/resource.ts';
import { addNode, deviceClasses, H100, pairedSlices, simulatedNode } from '../src/sandbox/fleet.ts';
import { waitFor, World } from '../e2e/world.ts';
import {
  draTemplate,
  gpuProfile,
  gpus,
  localityPolicy,
  nicProfile,
  nics,
  pod,
  range,
} from '../test/builders.ts';
import { generator } from '../src/api/random.ts';
import { percentile, table } from './report.ts';

const [NODES, PER_NODE, PODS, FULL] = [4, 8, 80, 0.75];
/** GPUs and NICs of a pod. Those that have only one of the two leave gaps. */
const SHAPES = [
  [1, 1],
  [1, 1],
  [2, 2],
  [2, 2],
  [4, 4],
  [1, 0],
  [0, 1],
];

/** `gpu-N` and `nic-N` share a PCIe root, and N is below 4 on NUMA node 0. Gives how many pairs can be made on each. */
function pairsIn(results) {
  const indexes = (kind) =>
    results.filter(({ device }) => device.startsWith(kind)).map(({ device }) => Number(device.slice(4)));
  const [g, n] = [indexes('gpu'), indexes('nic')];
  const on = (numa, side) => side.filter((i) => i >> 2 === numa).length;
  return {
    pairs: Math.min(g.length, n.length),
    pcie: n.filter((i) => g.includes(i)).length,
    numa: Math.min(on(0, g), on(0, n)) + Math.min(on(1, g), on(1, n)),
  };
}

async function churn(world, ns) {
  const random = generator(1);
  const running = [];
  const totals = { pairs: 0, pcie: 0, numa: 0, pending: 0, times: [] };
  const held = (side, node?) =>
    running.filter((one) => !node || one.node === node).reduce((sum, { shape }) => sum + shape[side], 0);
  const fitsByCount = (shape) =>
    range(NODES).some((i) => shape.every((count, side) => held(side, `n${i}`) + count <= PER_NODE));
  const claimOf = async (name) =>
    (await world.admin.list(DRA_CLAIMS, { namespace: ns })).find(
      ({ metadata }) => metadata.ownerReferences[0].name === name,
    );
  const remove = async (object) => {
    await world.remove(object);
    await waitFor('its devices', async () => !(await claimOf(object.metadata.name)));
  };
  for (const shape of SHAPES)
    await world.apply(
      draTemplate(ns, `t${shape.join('')}`, [
        ...(shape[0] ? [gpus(shape[0])] : []),
        ...(shape[1] ? [nics(shape[1])] : []),
      ]),
    );

  for (const i of range(PODS)) {
    const [shape, victim] = [SHAPES[Math.floor(random() * SHAPES.length)], random()];
    // Only a pod that fits by count is sent, so each would run without Berth, and one left Pending is Berth's doing.
    while (held(0) > FULL * NODES * PER_NODE || !fitsByCount(shape))
      await remove(running.splice(Math.floor(victim * running.length), 1)[0].object);
    const object = pod(ns, `p${i}`, { templates: [`t${shape.join('')}`] });
    const started = performance.now();
    await world.mustCreate(object);
    const deadline = started + (ns === 'require' ? 3000 : 30_000);
    let stored;
    do stored = await world.get(object);
    while (!stored.spec.nodeName && !(stored.status.conditions?.length && performance.now() > deadline));
    process.stderr.write(stored.spec.nodeName ? '.' : 'P');
    if (!stored.spec.nodeName) {
      totals.pending++;
      await remove(object);
      continue;
    }
    totals.times.push(performance.now() - started);
    running.push({ object, shape, node: stored.spec.nodeName });
    for (const [key, count] of Object.entries(
      pairsIn((await claimOf(`p${i}`)).status.allocation.devices.results),
    ))
      totals[key] += count;
  }
  for (const { object } of running) await remove(object);
  process.stderr.write(` ${ns}\n`);
  return totals;
}

export async function locality(scope) {
  const world = await World.start(scope, { fleet: false });
  for (const i of range(NODES)) await addNode(world.admin, simulatedNode(`n${i}`));
  await world.apply(
    ...deviceClasses(),
    ...range(NODES).flatMap((i) => pairedSlices(`n${i}`, H100, PER_NODE)),
  );
  const rows = [];
  for (const mode of ['No policy', 'Prefer', 'Require']) {
    if (mode !== 'No policy')
      await world.enforce(gpuProfile({ quota: 'None' }), nicProfile(), localityPolicy({ mode }));
    const { pairs, pcie, numa, pending, times } = await churn(
      world,
      await world.namespace(mode.toLowerCase().replace(' ', '-')),
    );
    const share = (count) => `${Math.round((100 * count) / pairs)}%`;
    rows.push([
      mode,
      pairs,
      share(pcie),
      share(numa),
      pending,
      ...[0.5, 0.9, 1].map((p) => `${Math.round(percentile(times, p))} ms`),
    ]);
    if ((mode === 'Require' && numa < pairs) || (mode === 'Prefer' && pending > 0)) process.exitCode = 1;
  }
  console.log(
    table(
      [
        'Mode',
        'Pairs',
        'On one PCIe root',
        'On one NUMA node',
        'Left Pending',
        'To bind, p50',
        'p90',
        'Slowest',
      ],
      rows,
    ),
  );
}
