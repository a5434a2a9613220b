// Volcano lifts its gate only when it is a pod's last, so Berth goes before it.
import t from 'tap';
import { stringify } from 'yaml';
import { QUOTA_GATE } from '../../src/api/keys.ts';
import { gatesOf, VOLCANO_GATE } from '../../src/api/pod.ts';
import { evaluate } from '../../src/offline/check/evaluation.ts';
import { parseInputs } from '../../src/offline/input/manifests.ts';
import { draTemplate, gpuProfile, gpus, grant, namespace, plainProfile, pod } from '../builders.ts';
import { chargesOf, clusterWith, fleet, verdictOf } from '../cluster.ts';
import { claimFor } from '../locality/generated-claims.ts';
import { member, queueWith, single, teamWith } from './in-memory-queue.ts';

const VOLCANO = { schedulerName: 'volcano', gates: [VOLCANO_GATE] };
const withGates = (object, ...gates) => ({
  ...object,
  spec: { ...object.spec, schedulingGates: gates.map((name) => ({ name })) },
});

t.test(
  "Berth lifts its gate before Volcano's and after any other, and the pod then holds quota",
  async (t) => {
    const { add, settle, get, cluster } = queueWith(...teamWith(4));
    await add(
      single('a', 2, VOLCANO),
      single('b', 1, { ...VOLCANO, gates: [VOLCANO_GATE, 'other'] }),
      ...['g0', 'g1'].map((name) => member('g', 2, name, VOLCANO)),
      single('z', 1, VOLCANO),
    );
    await settle();
    t.strictSame(
      ['a', 'b', 'g0', 'g1', 'z'].map((name) => gatesOf(get(name)).slice(1).join()),
      ['', `other,${QUOTA_GATE}`, '', '', QUOTA_GATE],
    );
    t.strictSame([gatesOf(get('a')), cluster.used()], [[VOLCANO_GATE], 4]);
  },
);

t.test("under Deny, the write that leaves only Volcano's gate is steered and charged", async (t) => {
  const cluster = clusterWith(gpuProfile(), grant('a', { gpu: 3, 'gpu/h100': 0 }), ...fleet());
  const first = await cluster.apply(single('first', 2, VOLCANO));
  t.strictSame(chargesOf(first), { gpu: 2 });
  t.match(JSON.stringify(first.object.spec.affinity), /H100/);
  t.match(verdictOf(await cluster.apply(single('second', 2, VOLCANO))), /^403 /);

  const { object: third } = await cluster.apply(single('third', 2, { gates: [VOLCANO_GATE, 'other'] }));
  t.match(verdictOf(await cluster.apply(withGates(third, VOLCANO_GATE))), /^403 .*used 2, limited 3/);

  cluster.store(grant('a', { gpu: 0 }));
  const lifted = await cluster.apply(withGates(first.object));
  t.strictSame([verdictOf(lifted), lifted.patch], ['ok', []], "Volcano's own update changes nothing");
});

t.test("the DRA claim of a pod with only Volcano's gate is not deferred", async (t) => {
  const cluster = clusterWith(
    plainProfile(),
    grant('a', { gpu: 2 }),
    ...fleet(),
    draTemplate('a', 't', [gpus(2)]),
  );
  const { object } = await cluster.apply(pod('a', 'p', { templates: ['t'], ...VOLCANO }));
  t.strictSame(chargesOf(await cluster.apply(claimFor(object, 't', [gpus(2)]))), { gpu: 2 });
});

t.test('check counts such a pod, with no warning', async (t) => {
  const ignore = () => {};
  for (const [whenExhausted, second] of [
    ['Queue', 'queued'],
    ['Deny', 'refused'],
  ]) {
    const pods = ['p', 'q'].map((name) => single(name, 1, VOLCANO));
    const text = [namespace('a'), plainProfile({ whenExhausted }), grant('a', { gpu: 1 }), ...pods]
      .map((one) => stringify(one, { version: '1.1' }))
      .join('---\n');
    const { results } = await evaluate(parseInputs(text, 'f', ignore), 'a', ignore);
    t.strictSame(
      results.flatMap(({ verdict, warnings }) => [verdict, ...warnings]),
      ['admitted', second],
    );
  }
});
