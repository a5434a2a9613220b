// A profile's levels, and a WorkloadPolicy's default request, when they are applied.
import t from 'tap';
import { namespace, workloadPolicy } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { mistakesOf, warningsOf, yamlOf } from '../offline/check-text.ts';
import { answerOf, LEVELS, racked, rackedProfile } from './racked-cluster.ts';

const IMPLIED = 'the node itself is always the last level, and is not listed';
const policyOf = (topology) => workloadPolicy('training', { topology });

t.test("a profile's levels", async (t) => {
  const andLevel = (name, nodeLabel) => ({ topology: [...LEVELS, { name, nodeLabel }] });
  const cases = [
    [{}, 'ok'],
    [{ nodePool: undefined }, 'ok'],
    [{ nodePool: 'Autoscaled', topology: [] }, 'ok'],
    [
      andLevel('rack', 'x'),
      '422 spec.topology[2].name: rack is the name of an earlier level too; rename one',
    ],
    [
      andLevel('shelf', 'example.com/block'),
      '422 spec.topology[2].nodeLabel: is the label of the level block too; each level needs its own',
    ],
    [andLevel('node', 'x'), `422 spec.topology[2].name: ${IMPLIED}; remove this level, or rename it`],
    [
      andLevel('node', 'kubernetes.io/hostname'),
      `422 spec.topology[2].nodeLabel: ${IMPLIED}; remove this level`,
    ],
    [
      { nodePool: 'Autoscaled' },
      'ok | spec.topology places no group while spec.nodePool is Autoscaled, and pods that require a level are refused',
    ],
    [{ quota: 'None' }, 'ok | spec.topology places no group while spec.quota is None'],
    [{ whenExhausted: 'Warn' }, 'ok'],
  ];
  for (const [spec, expected] of cases)
    t.equal(answerOf(await clusterWith().apply(rackedProfile(spec))), expected);
});

t.test("a policy's default", async (t) => {
  const cases = [
    [{ require: 'block', prefer: 'rack', waitFor: '30m', segmentSize: 4, segmentIn: 'rack' }, 'ok'],
    [{}, 'ok'],
    [
      { prefer: 'rack', waitFor: '1d' },
      '422 spec.topology.waitFor: "1d" is not a duration such as 90s, 15m or 1h30m; the largest unit is h',
    ],
    [
      { waitFor: '1h' },
      '422 spec.topology.waitFor: needs spec.topology.prefer, which names the level to wait for',
    ],
    [
      { segmentIn: 'rack' },
      '422 spec.topology.segmentIn: needs spec.topology.segmentSize, which says how many pods a segment has',
    ],
    [
      { segmentSize: 10_001 },
      '422 spec.topology.segmentSize: must be at most 10000, the largest group that Berth takes',
    ],
    [
      { require: 'rack', prefer: 'rack' },
      '422 spec.topology.prefer: is the same level as spec.topology.require; name a narrower one, or remove one of the two',
    ],
    [
      { require: 'racks' },
      'ok | spec.topology.require does nothing until a DeviceProfile has the level "racks"; choose from block, rack; did you mean "rack"?',
    ],
    [
      { require: 'rack', prefer: 'block' },
      'ok | spec.topology.prefer does nothing for DeviceProfile gpu, where it is wider than the required level',
    ],
  ];
  for (const [topology, expected] of cases)
    t.equal(answerOf(await racked().apply(policyOf(topology))), expected);
});

t.test('a policy may come before its profile, and is named when its level goes', async (t) => {
  const cluster = clusterWith();
  t.equal(
    answerOf(await cluster.apply(policyOf({ require: 'rack' }))),
    'ok | spec.topology does nothing until a DeviceProfile lists levels in its own spec.topology',
  );
  t.equal(answerOf(await cluster.apply(rackedProfile())), 'ok');
  t.equal(
    answerOf(await cluster.apply(rackedProfile({ topology: LEVELS.slice(0, 1) }))),
    'ok | WorkloadPolicy training: spec.topology.require does nothing until a DeviceProfile has the level "rack"; choose from block',
  );
});

t.test('check judges them once it has read them all', async (t) => {
  t.strictSame(await warningsOf(namespace('a'), policyOf({ require: 'rack' }), rackedProfile()), []);
  t.match(await warningsOf(policyOf({ require: 'row' }), rackedProfile({ nodePool: 'Autoscaled' })), [
    /^f:\d+.*: DeviceProfile gpu: spec.topology places no group while spec.nodePool is Autoscaled/,
    /^f:\d+.*: WorkloadPolicy training: spec.topology.require does nothing until .* the level "row"/,
  ]);
  t.match(await mistakesOf(yamlOf(policyOf({ require: 'Rack' }))), [
    /spec.topology.require: must be the name of a level, such as rack/,
  ]);
  t.match(await mistakesOf(yamlOf(policyOf({ waitFor: '1h' }))), [
    /^f:7\b.*spec.topology.waitFor: needs spec.topology.prefer/,
  ]);
});
