import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { SEEDED } from '../arbitraries.ts';
import { pod, range } from '../builders.ts';
import { viewOfPods } from './pods.ts';

const AVOIDS = {
  podAntiAffinity: {
    requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: 'zone', labelSelector: {} }],
  },
};
const bound = (name, options = {}) => pod('a', name, { nodeName: 'n1', requests: { cpu: '1' }, ...options });
const inPhase = (one, phase) => ({ ...one, status: { phase } });
const namesOf = (occupants) => [...occupants].map(({ name }) => name).sort();

function watched(...pods) {
  const { view, ...changes } = viewOfPods(...pods);
  const heard = [];
  view.occupants.listeners.add((node) => heard.push(node));
  return { view, occupants: view.occupants, heard, ...changes };
}

t.test('a node has the pods that are bound to it and have not finished', async (t) => {
  const { occupants } = watched(
    bound('starting'),
    bound('ending', { metadata: { deletionTimestamp: '2020-01-01T00:00:00Z' } }),
    bound('elsewhere', { nodeName: 'n2' }),
    pod('a', 'unbound'),
    inPhase(bound('succeeded'), 'Succeeded'),
    inPhase(bound('failed'), 'Failed'),
  );
  t.strictSame(namesOf(occupants.on('n1')), ['ending', 'starting']);
  const [{ namespace, name, node, footprint }] = occupants.on('n2');
  t.strictSame([namespace, name, node, footprint.requests.get('cpu')], ['a', 'elsewhere', 'n2', 1000n]);
  t.strictSame(occupants.on('n3'), []);
  t.equal(occupants.on('n3'), occupants.on('n3'));
});

t.test(
  "only a change in what pods take replaces a node's array, and listeners hear of no arrival",
  async (t) => {
    const [p, q] = [bound('p'), bound('q')];
    const running = { ...p, status: { phase: 'Running', podIPs: [{ ip: '10.0.0.7' }] } };
    const withMetadata = (field, value) => withValue(p, ['metadata', field], value);
    const cases = [
      ['a status update', ({ upsert }) => upsert(running), 'same', []],
      ['an annotation', ({ upsert }) => upsert(withMetadata('annotations', { a: 'b' })), 'same', []],
      ['a new list', ({ list }) => list(p, q), 'same', []],
      ['a new list with a status update', ({ list }) => list(running, q), 'same', []],
      ['a pod on another node', ({ upsert }) => upsert(bound('r', { nodeName: 'n2' })), 'same', []],
      ['a pod that comes', ({ upsert }) => upsert(bound('r')), ['p', 'q', 'r'], []],
      ['a label', ({ upsert }) => upsert(withMetadata('labels', { a: 'b' })), ['p', 'q'], ['n1']],
      ['a resize', ({ upsert }) => upsert(bound('p', { requests: { cpu: '2' } })), ['p', 'q'], ['n1']],
      ['a pod that finishes', ({ upsert }) => upsert(inPhase(p, 'Succeeded')), ['q'], ['n1']],
      ['a deletion', ({ remove }) => remove(p), ['q'], ['n1']],
      ['a list without a pod', ({ list }) => list(q), ['q'], ['n1']],
      ['another pod of its name', ({ list }) => list(withMetadata('uid', 'new'), q), ['p', 'q'], ['n1']],
    ];
    for (const [what, change, expected, expectedHeard] of cases) {
      const cluster = watched(p, q);
      const before = cluster.occupants.on('n1');
      change(cluster);
      const after = cluster.occupants.on('n1');
      t.strictSame(
        [after === before ? 'same' : namesOf(after), cluster.heard, namesOf(before)],
        [expected, expectedHeard, ['p', 'q']],
        what,
      );
    }
  },
);

t.test('a pod keeps its footprint however many others have been read since', async (t) => {
  const others = range(3000).map((i) => bound(`q${i}`, { nodeName: 'n2', priority: i + 1 }));
  const { occupants, upsert, heard } = watched(bound('p'), ...others);
  const before = occupants.on('n1');
  const [{ footprint }] = before;
  upsert(inPhase(bound('p'), 'Running'));
  t.equal(occupants.on('n1'), before);
  t.equal(before[0].footprint, footprint);
  t.strictSame(heard, []);
});

t.test('every index holds the one record of a pod, and no earlier one', async (t) => {
  const p = bound('p', { affinity: AVOIDS });
  const { view, occupants, upsert } = watched(p);
  occupants.on('n1');
  upsert({ ...p, status: { podIPs: [{ ip: '10.0.0.7' }] } });
  const held = [...occupants.on('n1'), ...occupants.withAntiAffinity, ...view.addresses.at('10.0.0.7')];
  const record = view.usage.pod({ namespace: 'a', name: 'p' });
  t.strictSame(
    held.map((one) => one === record),
    [true, true, true],
  );
});

t.test('anti-affinity that is past the limits counts too', async (t) => {
  const path = ['podAntiAffinity', 'requiredDuringSchedulingIgnoredDuringExecution'];
  const huge = withValue(
    AVOIDS,
    path,
    range(100).map(() => ({ topologyKey: 'zone', labelSelector: {} })),
  );
  const { occupants } = watched(bound('p'), bound('q', { affinity: huge }));
  t.strictSame(namesOf(occupants.withAntiAffinity), ['q']);
});

t.test('property: after any events, the index has what the last version of each pod says', async (t) => {
  const event = fc.record({
    how: fc.constantFrom('upsert', 'upsert', 'remove', 'list'),
    name: fc.constantFrom('p', 'q', 'r'),
    uid: fc.constantFrom('1', '1', '2'),
    nodeName: fc.constantFrom(undefined, 'n1', 'n2'),
    phase: fc.constantFrom('Pending', 'Running', 'Failed'),
    affinity: fc.constantFrom(undefined, AVOIDS),
  });
  const holds = (events) => {
    const cluster = watched();
    const pods = new Map();
    const live = (test) =>
      namesOf(
        [...pods.values()]
          .filter((one) => one.status.phase !== 'Failed' && test(one.spec))
          .map((one) => one.metadata),
      );
    return events.every(({ how, name, uid, phase, ...spec }) => {
      const next = inPhase(bound(name, { metadata: { uid }, ...spec }), phase);
      if (how === 'remove') pods.delete(name);
      else pods.set(name, next);
      if (how === 'list') cluster.list(...pods.values());
      else cluster[how](next);
      const { occupants } = cluster;
      return isDeepStrictEqual(
        [occupants.on('n1'), occupants.on('n2'), occupants.withAntiAffinity].map(namesOf),
        [
          live(({ nodeName }) => nodeName === 'n1'),
          live(({ nodeName }) => nodeName === 'n2'),
          live(({ nodeName, affinity }) => nodeName && affinity),
        ],
      );
    });
  };
  t.doesNotThrow(() => fc.assert(fc.property(fc.array(event, { maxLength: 30 }), holds), SEEDED));
});
