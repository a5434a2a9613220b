// Properties of one plan, over generated clusters of two teams with nodes of their own.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import t from 'tap';
import { planAtOnce } from '../../src/queue/planner.ts';
import { A100, H100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { SEEDED } from '../arbitraries.ts';
import { GPU, gpuProfile, grant, inGroup, namespace, ON_A100, ON_H100, pod, range } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { modelsOf, sum } from './true-usage.ts';

const CARDS = { h100: H100, a100: A100 };
const PINS = { h100: ON_H100, a100: ON_A100 };
const upTo = (max, min = 1) => fc.integer({ min, max });

const shape = fc.record({ gpus: upTo(3), pin: fc.constantFrom('', '', 'h100', 'a100') });
/** A unit of more than one pod is a group, and so is one that lacks pods. */
const unit = fc.record({
  shapes: fc.oneof(fc.tuple(shape), fc.array(shape, { minLength: 2, maxLength: 3 })),
  lacks: fc.constantFrom(0, 0, 0, 0, 1),
  priority: fc.constantFrom(0, 0, 5),
});
const node = fc.record({ model: fc.constantFrom('h100', 'a100'), free: upTo(5, 0), used: upTo(1, 0) });
const team = fc.record({
  limits: fc.record({ gpu: upTo(14), 'gpu/h100': upTo(6, 0) }),
  nodes: fc.array(node, { minLength: 1, maxLength: 3 }),
  units: fc.array(unit, { minLength: 1, maxLength: 6 }),
});
const nodePool = fc.constantFrom(undefined, 'Fixed', 'Fixed', 'Autoscaled');

/** Adds a team's grant, nodes and running pods. */
function addTeam(cluster, ns, { limits, nodes }) {
  for (const object of [namespace(ns), grant(ns, limits)]) cluster.store(object);
  for (const [i, { model, free, used }] of nodes.entries()) {
    const nodeName = `${ns}${i}`;
    const labels = labelsOf(CARDS[model]);
    const spec = { taints: [{ key: ns, effect: 'NoSchedule' }] };
    cluster.store({ ...simulatedNode(nodeName, labels, { [GPU]: free + used }), spec });
    if (used > 0) cluster.store(pod(ns, `running${i}`, { gpus: used, nodeName }));
  }
}

async function addUnit(cluster, ns, { name, shapes, lacks = 0, priority, ...more }) {
  const size = shapes.length + lacks;
  const tolerations = [{ key: ns, operator: 'Exists' }];
  for (const [i, { gpus, pin }] of shapes.entries()) {
    const spec = { gpus, priority, tolerations, ...PINS[pin], ...more };
    await cluster.apply(
      size > 1 ? pod(ns, `${name}-${i}`, { ...spec, metadata: inGroup(name, size) }) : pod(ns, name, spec),
    );
  }
}

const named = (units) => units.map((one, i) => ({ name: `u${i}`, ...one }));

/** The teams' units arrive by turns. */
async function planOf(pool, teams) {
  const cluster = clusterWith(gpuProfile({ whenExhausted: 'Queue', nodePool: pool }));
  for (const [ns, one] of Object.entries(teams)) addTeam(cluster, ns, one);
  for (const i of range(8)) {
    for (const [ns, { units }] of Object.entries(teams))
      if (units[i]) await addUnit(cluster, ns, named(units)[i]);
  }
  const { steps } = planAtOnce(queueSnapshotOf(cluster.view, { workloads: new Map() }));
  return steps.sort((a, b) => a.position - b.position);
}

const releasesOf = (step) => (step.type === 'release' ? [step] : (step.members ?? []));

/** The pods that some steps release, with the models that each may then use. */
const releasedBy = (steps, units) =>
  steps.flatMap(releasesOf).map(({ pod: { name }, steering }) => {
    const [index, member = 0] = name.slice(1).split('-');
    const { gpus, pin } = units[index].shapes[member];
    return { gpus, models: modelsOf({ spec: { ...PINS[pin], affinity: steering?.terms } }) };
  });
const h100sOf = (pods) => sum(pods, ({ gpus, models }) => (models.includes('h100') ? gpus : 0));

/** Tries every way to put the pods on the nodes. */
const canPlace = ([first, ...rest], nodes) =>
  !first ||
  nodes.some(
    (one, i) =>
      first.models.includes(one.model) &&
      one.free >= first.gpus &&
      canPlace(rest, nodes.with(i, { ...one, free: one.free - first.gpus })),
  );

const outcomeOf = ({ name, type, reason, claim, ...step }) => ({
  name,
  type,
  reason,
  requests: claim?.spec.requests,
  released: releasesOf({ type, ...step }).map(({ pod: one, steering }) => [one.name, steering?.terms]),
});

function property(name, arbitraries, check) {
  t.test(name, async (t) => {
    await fc.assert(fc.asyncProperty(nodePool, ...arbitraries, check), { ...SEEDED, numRuns: 60 });
    t.pass('holds');
  });
}

property('planned releases never pass a limit', [team], async (pool, a) => {
  const released = releasedBy(await planOf(pool, { a }), a.units);
  const room = (limit, nodes) => Math.max(0, limit - sum(nodes, ({ used }) => used));
  const h100Nodes = a.nodes.filter(({ model }) => model === 'h100');
  assert.ok(sum(released, ({ gpus }) => gpus) <= room(a.limits.gpu, a.nodes));
  assert.ok(h100sOf(released) <= room(a.limits['gpu/h100'], h100Nodes));
});

property('planned releases fit the free devices of fixed nodes', [team], async (_, a) => {
  assert.ok(canPlace(releasedBy(await planOf('Fixed', { a }), a.units), a.nodes));
});

property('a group is started whole, with a claim for all of it, or not at all', [team], async (pool, a) => {
  for (const step of await planOf(pool, { a })) {
    const { shapes, lacks } = a.units[step.name.slice(1)];
    if (shapes.length + lacks === 1 || step.type === 'wait') continue;
    const released = releasedBy([step], a.units);
    const amounts = { gpu: sum(shapes, ({ gpus }) => gpus), 'gpu/h100': h100sOf(released) };
    assert.deepEqual([step.type, released.length], ['startGroup', shapes.length + lacks]);
    assert.deepEqual(
      step.claim.spec.requests.map(({ resourceType, amount }) => [resourceType, amount]).sort(),
      Object.entries(amounts).filter(([, amount]) => amount > 0),
    );
  }
});

property(
  'each unit has one step, and a position by priority and age from 1 to n',
  [team, team],
  async (pool, a, b) => {
    const steps = await planOf(pool, { a, b });
    for (const [ns, { units }] of Object.entries({ a, b })) {
      assert.deepEqual(
        steps.filter((step) => step.namespace === ns).map(({ name, position }) => [name, position]),
        named(units)
          .sort((x, y) => y.priority - x.priority)
          .map(({ name }, i) => [name, i + 1]),
      );
    }
  },
);

const HOPELESS = {
  'above the limit': { shapes: [{ gpus: 15 }] },
  'above the limit as a group': { shapes: range(15).map(() => ({ gpus: 1 })) },
  "above a model's limit": { shapes: [{ gpus: 7, pin: 'h100' }] },
  'short of a pod': { shapes: [{ gpus: 1 }], lacks: 1 },
  'behind another gate': { shapes: [{ gpus: 1 }], gates: ['other'] },
  'fit for no node': { shapes: [{ gpus: 1 }], nodeSelector: { pool: 'none' } },
};

property(
  "a unit that cannot run changes no other unit's step",
  [team, fc.constantFrom(...Object.keys(HOPELESS))],
  async (given, a, why) => {
    const pool = why === 'fit for no node' ? 'Fixed' : given;
    const units = [...a.units, { name: 'hopeless', priority: 100, ...HOPELESS[why] }];
    const [first, ...rest] = await planOf(pool, { a: { ...a, units } });
    assert.deepEqual([first.name, first.type], ['hopeless', 'wait']);
    assert.deepEqual(rest.map(outcomeOf), (await planOf(pool, { a })).map(outcomeOf));
  },
);

property('units that share no bucket or node do not affect each other', [team, team], async (pool, a, b) => {
  const outcomes = async (teams) =>
    (await planOf(pool, teams))
      .filter((step) => step.namespace === 'a')
      .map((step) => [step.position, outcomeOf(step)]);
  assert.deepEqual(await outcomes({ b, a }), await outcomes({ b: { ...b, units: [] }, a }));
});
