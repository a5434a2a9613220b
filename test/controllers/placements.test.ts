import t from 'tap';
import { placementController } from '../../src/controllers/placements.ts';
import { pod as podSchema } from '../../src/api/pod.ts';
import { PODS } from '../../src/api/resource.ts';
import { placementsOf } from '../../src/reports/nodes.ts';
import { draClaim, gpuProfile, gpus, localityPolicy, namespace, nicProfile, nics, pod } from '../builders.ts';
import { LEVELS, nodeAt } from '../racked-nodes.ts';
import { leaderWith } from '../in-memory-leader.ts';

const REQUEST = JSON.stringify({ policy: 'pairs', devices: { gpu: 1 }, align: ['NUMA'], mode: 'Prefer' });

t.test(
  'only a governed pod with a well-formed request is annotated, and no other is read again',
  async (t) => {
    const bound = (ns, name, text) =>
      pod(ns, name, { gpus: 1, nodeName: 'n', metadata: { annotations: { 'berth.dev/locality': text } } });
    const leader = leaderWith(
      gpuProfile(),
      nicProfile(),
      localityPolicy({ namespaceSelector: { matchLabels: { team: 'a' } } }),
      namespace('elsewhere'),
      ...[bound('a', 'good', REQUEST), bound('a', 'malformed', 'x'), bound('elsewhere', 'forged', REQUEST)],
    );
    const controller = placementController(leader);
    t.strictSame(await leader.reconcile(controller), ['patch pods good']);
    const reads = t.capture(leader.client, 'get', leader.client.get);
    t.strictSame([await leader.reconcile(controller), reads()], [[], []]);
  },
);

t.test('a missing domain is added once, beside whatever the annotation has', async (t) => {
  const KEY = 'berth.dev/device-locality';
  const topology = { block: 'b1', rack: 'r7' };
  const fromAgent = { node: 'n', alignment: 'NUMA', devices: [], cpuNumaNodes: [0] };
  const paired = { 'berth.dev/locality': REQUEST };
  const on = (nodeName, annotations = {}, options = { gpus: 1 }) =>
    pod('a', 'p', { ...options, nodeName, metadata: { annotations } });
  for (const [what, object, expected] of [
    ['no LocalityPolicy', on('n'), { node: 'n', topology }],
    ['a DRA claim', on('n', {}, { claims: ['gpu'] }), { node: 'n', topology }],
    ['a LocalityPolicy', on('n', paired), { node: 'n', alignment: 'Unknown', devices: [], topology }],
    [
      'the agent came first',
      on('n', { ...paired, [KEY]: JSON.stringify(fromAgent) }),
      { ...fromAgent, topology },
    ],
    ['a node with no label', on('bare'), { node: 'bare', topology: {} }],
    ['one that has it, under an earlier label', on('n', { [KEY]: '{"node":"n","topology":{"block":"b9"}}' })],
    ["another profile's DRA claim", on('n', {}, { claims: ['nic'] })],
    ['a node that has gone', on('gone')],
    ['a pod that is not bound', on(undefined)],
    ['one that has finished', { ...on('n'), status: { phase: 'Succeeded' } }],
  ]) {
    const leader = leaderWith(
      ...[gpuProfile({ topology: LEVELS }), nicProfile(), localityPolicy()],
      ...[nodeAt('n', 'b1/r7'), nodeAt('bare', '')],
      ...[draClaim('a', 'gpu', [gpus(1)]), draClaim('a', 'nic', [nics(1)]), object],
    );
    const controller = placementController(leader);
    const writes = await leader.reconcile(controller);
    const written = writes.map(() => JSON.parse(leader.stored(PODS, 'p', 'a').metadata.annotations[KEY]));
    const reads = t.capture(leader.client, 'get', leader.client.get);
    t.strictSame(
      [written, await leader.reconcile(controller), reads()],
      [expected ? [expected] : [], [], []],
      what,
    );
  }
});

t.test("a domain alone is no placement of devices, so the dashboard's list leaves it out", async (t) => {
  const annotated = (name, value) =>
    podSchema.parse(
      pod('a', name, { metadata: { annotations: { 'berth.dev/device-locality': JSON.stringify(value) } } }),
    );
  const domain = { node: 'n', topology: { rack: 'r7' } };
  const pods = [
    annotated('plain', domain),
    annotated('paired', { ...domain, alignment: 'NUMA', devices: [] }),
  ];
  t.strictSame(
    placementsOf(pods).map((one) => one.pod),
    ['a/paired'],
  );
});
