import { setImmediate } from 'node:timers/promises';
import t from 'tap';
import { admit } from '../../../src/admission/admit.ts';
import { parseReview } from '../../../src/admission/review.ts';
import { deviceClasses, H100, pairedSlices } from '../../../src/sandbox/fleet.ts';
import {
  draClaim,
  gpus,
  grant,
  localityPolicy,
  namespace,
  nicProfile,
  nics,
  plainProfile,
  pod,
} from '../../builders.ts';
import { clusterWith } from '../../cluster.ts';
import { claimFor } from '../../locality/generated-claims.ts';
import { LEVELS, nodeAt } from '../../racked-nodes.ts';
import { reviewOf } from '../review.ts';

const IN_RACK = { node: 'n', topology: { block: 'b1', rack: 'r7' } };

function setUp(spec = {}, ...more) {
  const cluster = clusterWith(
    plainProfile({ topology: LEVELS, ...spec }),
    namespace('elsewhere', {}),
    ...deviceClasses(),
    ...[
      nodeAt('n', 'b1/r7'),
      nodeAt('no-rack', 'b1'),
      nodeAt('unknown', 'b1/no-data'),
      nodeAt('no-block', '/r7'),
    ],
    ...[nodeAt('cpu', 'b1/r7', {}), nodeAt('dra', 'b2/r1', {}), ...pairedSlices('dra', H100, 2)],
    ...more,
  );
  const { apiReader } = cluster.admissionDeps;
  const reads = [];
  const get = (resource, target) => (reads.push(resource.plural), apiReader.get(resource, target));
  const deps = { ...cluster.admissionDeps, apiReader: { ...apiReader, get } };
  async function bind({ metadata: { namespace, name, uid } }, node = 'n', timeLeft = 0) {
    const binding = {
      apiVersion: 'v1',
      kind: 'Binding',
      metadata: { namespace, name, uid },
      target: { name: node },
    };
    const { patch, placed } = await admit('bind', parseReview(reviewOf(binding)), deps, timeLeft);
    const text = patch?.[0].value['berth.dev/device-locality'];
    return { annotation: text && JSON.parse(text), placed };
  }
  return { cluster, bind, reads };
}

t.test('with no LocalityPolicy, a binding gets only its domain, with no read and no count', async (t) => {
  for (const [what, spec, object, node, annotation] of [
    ['a GPU pod', {}, pod('a', 'p', { gpus: 1 }), 'n', IN_RACK],
    ['on nodes that are not fixed', { nodePool: 'Autoscaled' }, pod('a', 'p', { gpus: 1 }), 'n', IN_RACK],
    [
      'a missing label',
      {},
      pod('a', 'p', { gpus: 1 }),
      'no-rack',
      { node: 'no-rack', topology: { block: 'b1' } },
    ],
    [
      'an unknown value',
      {},
      pod('a', 'p', { gpus: 1 }),
      'unknown',
      { node: 'unknown', topology: { block: 'b1' } },
    ],
    ['a rack in no block', {}, pod('a', 'p', { gpus: 1 }), 'no-block', { node: 'no-block', topology: {} }],
    ['a node that the view lacks', {}, pod('a', 'p', { gpus: 1 }), 'new', undefined],
    ['no devices', {}, pod('a', 'p'), 'n', undefined],
    ["another profile's devices", {}, pod('a', 'p', { requests: { 'rdma/ib': 1 } }), 'n', undefined],
    ['a namespace that is not governed', {}, pod('elsewhere', 'p', { gpus: 1 }), 'n', undefined],
    ['under Warn', { whenExhausted: 'Warn' }, pod('a', 'p', { gpus: 1 }), 'n', undefined],
    ['no levels', { topology: undefined }, pod('a', 'p', { gpus: 1 }), 'n', undefined],
  ]) {
    const { cluster, bind, reads } = setUp(spec);
    t.strictSame(
      [await bind(cluster.store(object), node), reads],
      [{ annotation, placed: undefined }, []],
      what,
    );
  }
});

t.test('a DRA pod goes by its claims, and by its node while the view lacks them', async (t) => {
  const ofTemplate = (requests) => (owner) => claimFor(owner, 'c', requests);
  const named = (requests) => () => draClaim('a', 'c', requests);
  for (const [what, options, claimOf, node, expected] of [
    ['from a template', { templates: ['c'] }, ofTemplate([gpus(1)]), 'dra', 'r1'],
    ['by name', { claims: ['c'] }, named([gpus(1)]), 'dra', 'r1'],
    ['a template for a NIC', { templates: ['c'] }, ofTemplate([nics(1)]), 'dra', undefined],
    ['a NIC by name', { claims: ['c'] }, named([nics(1)]), 'dra', undefined],
    ['an unseen claim', { templates: ['c'] }, undefined, 'dra', 'r1'],
    ['an unseen claim, on a node with no GPU', { templates: ['c'] }, undefined, 'cpu', undefined],
  ]) {
    const { cluster, bind, reads } = setUp();
    const owner = cluster.store(pod('a', 'p', options));
    if (claimOf) cluster.store(claimOf(owner));
    t.strictSame([(await bind(owner, node)).annotation?.topology.rack, reads], [expected, []], what);
  }
});

t.test('a pod that the view has yet to see is waited for, and never read', async (t) => {
  const { cluster, bind, reads } = setUp();
  const late = pod('a', 'p', { gpus: 1, metadata: { uid: 'late' } });
  const waits = [];
  cluster.clock.after = (delay) => (waits.push(delay), () => undefined);
  t.equal((await bind(late, 'cpu', 800)).annotation, undefined, 'but not on a node with no GPU');
  const answer = bind(late, 'n', 800);
  await setImmediate();
  cluster.store(late);
  t.strictSame([(await answer).annotation, waits, reads], [IN_RACK, [500], []]);
});

t.test('an earlier pod of the same name says nothing, and a Binding need have no uid', async (t) => {
  const { cluster, bind } = setUp();
  const { metadata } = cluster.store(pod('a', 'p', { gpus: 1 }));
  t.equal((await bind({ metadata: { ...metadata, uid: 'newer' } })).annotation, undefined);
  t.strictSame((await bind({ metadata: { ...metadata, uid: undefined } })).annotation, IN_RACK);
});

t.test('under a LocalityPolicy, the domain comes with the devices', async (t) => {
  const { cluster, bind } = setUp({}, nicProfile(), localityPolicy(), grant('a', { gpu: 8 }));
  const { object } = await cluster.apply(pod('a', 'p', { gpus: 1, requests: { 'rdma/ib': 1 } }));
  t.strictSame(await bind(object), {
    annotation: { ...IN_RACK, alignment: 'Unknown', devices: [] },
    placed: 'Unknown',
  });
});
