import t from 'tap';
import { draClaim as draClaimSchema } from '../../src/api/dra.ts';
import { NODE_RESERVATIONS } from '../../src/api/node-reservation.ts';
import { pod as podSchema } from '../../src/api/pod.ts';
import { renderDomains } from '../../src/cli/domain-table.ts';
import { domainsOf, narrowedToDomain, narrowedToNode, nodeNamesIn } from '../../src/reports/domains.ts';
import { reservationReports } from '../../src/reports/reservations.ts';
import { deviceClasses, GPU_DRIVER, H100, pairedSlices } from '../../src/sandbox/fleet.ts';
import { draClaim, GPU, gpus, nicProfile, plainProfile, pod, range } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { LEVELS, nodeAt } from '../racked-nodes.ts';
import { at, booking } from '../reservations/booking-builders.ts';

function treesOf(objects, spec = {}) {
  const ofKind = (kind) => objects.filter((one) => one.kind === kind);
  const hardware = [...ofKind('Node'), ...ofKind('ResourceSlice'), ...deviceClasses()];
  const { view } = clusterWith(plainProfile({ topology: LEVELS, ...spec }), nicProfile(), ...hardware);
  return domainsOf({
    inventory: view.inventory,
    profiles: view.policies.profiles.map(({ profile }) => profile),
    pods: ofKind('Pod').map((one) => podSchema.parse(one)),
    reservations: reservationReports(
      ofKind('NodeReservation').map((one) => NODE_RESERVATIONS.schema.parse(one)),
      Date.parse(at(0)),
    ),
    draClaims: ofKind('ResourceClaim').map((one) => draClaimSchema.parse(one)),
  });
}

const SMALL = [
  ...[nodeAt('n1', 'b1/r2'), nodeAt('n2', 'b1/r2'), nodeAt('n3', 'b1/r10'), nodeAt('n4', 'b1/no-data')],
  ...[nodeAt('n5', 'b2/r2'), nodeAt('n6', '/r2'), nodeAt('cpu', 'b3/r1', {})],
  ...[pod('a', 'small', { gpus: 2, nodeName: 'n1' }), pod('a', 'large', { gpus: 8, nodeName: 'n3' })],
];

t.test('the tree keeps racks of one name apart, and the nodes that lack a label', async (t) => {
  t.strictSame(
    treesOf(SMALL).flatMap((tree) => renderDomains(tree).split('\n')),
    [
      'DOMAIN             FREE NODES  FREE DEVICES',
      'DeviceProfile gpu  4 of 6      38 of 48',
      '├─ block b1        2 of 4      22 of 32',
      '│  ├─ rack r2      1 of 2      14 of 16',
      '│  ├─ rack r10     0 of 1      0 of 8',
      '│  └─ (no rack)    1 of 1      8 of 8',
      '├─ block b2        1 of 1      8 of 8',
      '│  └─ rack r2      1 of 1      8 of 8',
      '└─ (no block)      1 of 1      8 of 8',
      'In no block, for want of a known example.com/block: n6',
      'In no rack, for want of a known example.com/rack: n4',
    ],
  );
  t.strictSame(treesOf(SMALL, { topology: undefined }), []);
});

t.test('what is free on a node', async (t) => {
  const node = (spec = {}) => nodeAt('n', 'b1/r1', { [GPU]: 8 }, spec);
  const tainted = (key) => node({ taints: [{ key, effect: 'NoSchedule' }] });
  const withStatus = (status) => ({ ...node(), status: { ...node().status, ...status } });
  const dra = [nodeAt('n', 'b1/r1', {}), ...pairedSlices('n', H100, 4)];
  const holding = (driver, device, more = {}) => ({
    ...draClaim('a', 'c', [gpus(1)]),
    status: {
      allocation: { devices: { results: [{ request: 'gpu', driver, pool: 'n', device, ...more }] } },
    },
  });
  const running = pod('a', 'p', { gpus: 3, nodeName: 'n' });
  for (const [what, objects, expected, spec] of [
    ['empty', [node()], [1, 8, 8]],
    ['in use', [node(), running], [0, 5, 8]],
    ['a finished pod', [node(), { ...running, status: { phase: 'Succeeded' } }], [1, 8, 8]],
    ['a pod with no GPU', [node(), pod('a', 'p', { nodeName: 'n' })], [1, 8, 8]],
    ['cordoned', [node({ unschedulable: true })], [0, 0, 8]],
    ['down', [withStatus({ conditions: [{ type: 'Ready', status: 'Unknown' }] })], [0, 0, 8]],
    ['shut down', [tainted('node.kubernetes.io/out-of-service')], [0, 0, 8]],
    ['tainted for GPU pods', [tainted(GPU)], [1, 8, 8]],
    ['its plugin has gone', [withStatus({ allocatable: { [GPU]: '0' } }), running], [0, 0, 0]],
    ['DRA', dra, [1, 4, 4]],
    ['DRA, by class alone', dra, [1, 4, 4], { drivers: undefined }],
    ['DRA, in use', [...dra, holding(GPU_DRIVER, 'gpu-0')], [0, 3, 4]],
    ['DRA, monitored', [...dra, holding(GPU_DRIVER, 'gpu-0', { adminAccess: true })], [1, 4, 4]],
    ['DRA, with a NIC in use', [...dra, holding('dra.net', 'nic-0')], [1, 4, 4]],
  ]) {
    const [{ freeNodes, freeDevices, devices }] = treesOf(objects, spec);
    t.strictSame([freeNodes, freeDevices, devices], expected, what);
  }
});

t.test('only maintenance that has begun leaves nothing free on a booked node', async (t) => {
  for (const [what, spec, expected] of [
    ['before its drain', { for: undefined, drainFrom: at(5) }, [1, 8, 0]],
    ['draining', { for: undefined }, [1, 8, 1]],
    ['under maintenance', { for: undefined, start: at(0) }, [0, 0, 1]],
    ["in a team's time", { start: at(0) }, [1, 8, 1]],
    ['after it', { for: undefined, start: at(-1), end: at(0) }, [1, 8, 0]],
  ]) {
    const [tree] = treesOf([nodeAt('n', 'b1/r1'), { ...booking(spec), status: { nodes: ['n'] } }]);
    t.strictSame([tree.freeNodes, tree.freeDevices, tree.bookedNodes], expected, what);
  }
});

t.test('a tree is narrowed to a domain or a node', async (t) => {
  const [tree] = treesOf(SMALL);
  for (const [narrowed, expected] of [
    [narrowedToDomain(tree, ['b1']), ['n1', 'n2', 'n3', 'n4']],
    [narrowedToDomain(tree, ['b2', 'r2']), ['n5']],
    [narrowedToDomain(tree, ['r2']), undefined],
    [narrowedToNode(tree, 'n2'), ['n1', 'n2']],
    [narrowedToNode(tree, 'n4'), ['n4']],
    [narrowedToNode(tree, 'cpu'), undefined],
  ])
    t.strictSame(narrowed && nodeNamesIn(narrowed), expected);
});

t.test('5,000 nodes make a short table, which says what it leaves out', async (t) => {
  const fleet = (blockOf) => range(5000).map((i) => nodeAt(`n${i}`, `${blockOf(i)}/r${i >> 3}`));
  const summed = (tree) => {
    const lines = renderDomains(tree).split('\n');
    return [lines.length, lines[3].replace(/ +/g, ' '), lines.at(-1)];
  };
  const [inBlocks] = treesOf(fleet((i) => `b${i >> 8}`));
  t.strictSame(summed(inBlocks), [
    23,
    '├─ block b1 256 of 256 2048 of 2048',
    'The 625 domains of the level rack are left out. To see more, use --domain b0 or -o json.',
  ]);
  t.equal(summed(narrowedToDomain(inBlocks, ['b0']))[0], 35);
  const [inOneBlock] = treesOf([...fleet(() => 'b0'), pod('a', 'p', { gpus: 1, nodeName: 'n0' })]);
  t.strictSame(summed(inOneBlock), [
    103,
    ' ├─ rack r1 8 of 8 64 of 64',
    'Of the 625 domains of the level rack, these are the 99 with most room. To see more, use --domain b0/r1 or -o json.',
  ]);
});

t.test("a label's text cannot drive the terminal", async (t) => {
  const text = renderDomains(treesOf([nodeAt('n\u001b[1m', 'b\u001b[2J\n')])[0]);
  t.match(text, 'block b\\u001b[2J\\u000a');
  t.equal(text.includes('\u001b'), false);
});
