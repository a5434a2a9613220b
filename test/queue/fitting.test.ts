// What keeps a pod off a node that has its devices free. The end-to-end tests compare this with the real scheduler.
import t from 'tap';
import { claimFrom } from '../../src/offline/check/made-objects.ts';
import { NO_MEMORY, plan, planAtOnce } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { A100, deviceClasses, GPU_DRIVER, gpuDevice, sliceOf } from '../../src/sandbox/fleet.ts';
import { container, draTemplate, GPU, gpus, grant, inGroup, namespace, pod, range } from '../builders.ts';
import { queueProfile, single } from './in-memory-queue.ts';
import {
  HOSTNAME,
  node,
  nodes,
  ownedBy,
  placementOf,
  placingOn,
  requiredOf,
  requiring,
  running,
  ungoverned,
} from './placing.ts';

const cpu = (count) => ({ requests: { cpu: String(count) } });
const onPort = (port, requests = {}) => ({
  containers: [container('main', requests, { ports: [{ containerPort: 1, ...port }] })],
});
const term = (matchLabels, more = {}) => ({ topologyKey: HOSTNAME, labelSelector: { matchLabels }, ...more });
const avoiding = (...terms) => ({
  affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: terms } },
});
const labelled = (labels) => ({ metadata: { labels } });
const ANYWHERE = { namespaceSelector: {} };

t.test('a pod waits for what else its node lacks, and says what that is', async (t) => {
  const ONE_GPU = { [GPU]: '1' };
  for (const [other, spec, lack] of [
    [cpu(90), cpu(7), 'lacks cpu'],
    [cpu(90), cpu(6), undefined],
    [{ ...cpu(90), metadata: { deletionTimestamp: '2000-01-01T00:00:00Z' } }, cpu(7), 'lacks cpu'],
    [onPort({ hostPort: 80 }), onPort({ hostPort: 80, hostIP: '10.0.0.1' }, ONE_GPU), 'host ports'],
    [onPort({ hostPort: 80 }), onPort({ hostPort: 80, protocol: 'UDP' }, ONE_GPU), undefined],
    [labelled({ app: 'x' }), avoiding(term({ app: 'x' }, ANYWHERE)), 'anti-affinity'],
    [labelled({ app: 'x' }), avoiding(term({ app: 'x' })), undefined],
    [avoiding(term({ app: 'x' }, { namespaces: ['a'] })), labelled({ app: 'x' }), 'anti-affinity'],
    [avoiding(term({ app: 'x' }, { namespaces: ['a'] })), labelled({ app: 'y' }), undefined],
  ]) {
    const queue = placingOn(node('n'), ungoverned('other', 'n', other));
    t.strictSame(await queue.submit(single('p', 1, spec)), [lack ? 'LacksNodes' : 'n']);
    if (lack) t.match(queue.whyWaits('p'), lack);
  }
  const full = placingOn(node('n', { pods: 1 }), ungoverned('other', 'n'));
  await full.submit(single('p'));
  t.match(full.whyWaits('p'), 'lacks pods');
});

t.test(
  'a group waits whole for a node whose CPU an ungoverned pod holds, and starts when that ends',
  async (t) => {
    const hog = ungoverned('hog', 'n2', cpu(60));
    const queue = placingOn(...nodes(4), hog);
    await queue.submit(...range(4).map((i) => single(`g${i}`, 8, { ...cpu(64), metadata: inGroup('g', 4) })));
    t.equal(
      queue.whyWaits('g'),
      'waiting for nodes with free devices for 4 pods, one of which needs 8 nvidia.com/gpu; a node that has those devices lacks cpu; room is kept for it on n0, n1, n2 and 1 more',
    );
    queue.cluster.remove(hog);
    await queue.settle();
    t.strictSame(queue.waiting(), []);
  },
);

t.test("a pod that needs the CPU of a DaemonSet's pod can never run, and holds up nobody", async (t) => {
  const queue = placingOn(
    node('n'),
    ungoverned('agent', 'n', { ...cpu(1), metadata: ownedBy('DaemonSet', 'agent') }),
  );
  t.strictSame(await queue.submit(single('p', 8, cpu(96)), single('q', 8)), ['NoNodeFits', 'n']);
});

t.test('members that avoid each other get a node each', async (t) => {
  const { labels, annotations } = inGroup('g', 3);
  const group = range(3).map((i) =>
    single(`g${i}`, 1, { ...avoiding(term(labels)), metadata: { labels, annotations } }),
  );
  t.strictSame(await placingOn(...nodes(3)).submit(...group), ['n0', 'n1', 'n2']);
  t.strictSame(new Set(await placingOn(...nodes(2)).submit(...group)), new Set(['NoNodeFits']));
});

t.test('what Berth does not judge is said to be unjudged', async (t) => {
  const many = range(9).map((i) => term({ app: `x${i}` }));
  for (const [what, spec] of [
    ['a resource that no node advertises', { requests: { 'nvidia.com/gpumem': '3000' } }],
    [
      'pod affinity',
      { affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term({ a: 'b' })] } } },
    ],
    [
      'a hard spread',
      {
        topologySpreadConstraints: [
          { maxSkew: 1, topologyKey: HOSTNAME, whenUnsatisfiable: 'DoNotSchedule' },
        ],
      },
    ],
    ['more anti-affinity than it reads', avoiding(...many)],
  ]) {
    const queue = placingOn(node('n'));
    await queue.submit(single('p', 1, spec));
    t.strictSame(placementOf(queue.get('p')), { node: 'n', unjudged: true }, what);
  }
});

t.test("anti-affinity past the limits keeps no other tenant's pod waiting", async (t) => {
  for (const [reach, unjudged] of [
    [{}, undefined],
    [ANYWHERE, true],
  ]) {
    const huge = ungoverned('huge', 'n', avoiding(...range(5000).map((i) => term({ app: `x${i}` }, reach))));
    const several = range(100).map((i) =>
      ungoverned(
        `s${i}`,
        'n',
        avoiding(
          term({}, { ...reach, labelSelector: { matchExpressions: [{ key: `k${i}`, operator: 'Exists' }] } }),
        ),
      ),
    );
    for (const others of [[huge], several]) {
      const queue = placingOn(node('n'), ...others);
      t.strictSame(
        [await queue.submit(single('p')), placementOf(queue.get('p')).unjudged],
        [['n'], unjudged],
      );
    }
  }
});

t.test(
  "past a namespace's limit of different constraints, Berth stands aside for that namespace alone",
  async (t) => {
    const absent = (i) => range(200).map((j) => ({ key: `k${i}-${j}`, operator: 'DoesNotExist' }));
    const queue = placingOn(node('n', { gpus: 100 }), namespace('b'), grant('b', { gpu: 1 }));
    await queue.add(...range(20).map((i) => single(`p${i}`, 1, requiring({ matchExpressions: absent(i) }))));
    await queue.add(pod('b', 'other', { gpus: 1, ...requiring({ matchExpressions: absent(20) }) }));
    const placed = planAtOnce(queueSnapshotOf(queue.view, {})).steps.map(({ placement }) => placement.node);
    t.strictSame(placed, [...Array(17).fill('n'), ...Array(3).fill(undefined), 'n']);
  },
);

t.test('a pod waits for a DRA claim that it names, and holds up nobody', async (t) => {
  const queue = placingOn(node('n'));
  t.strictSame(await queue.submit(single('p', 8, { claims: ['shared'] }), single('q', 8)), [
    'AwaitsNamedClaim',
    'n',
  ]);
});

t.test("a DRA claim's constraints must hold among the free devices", async (t) => {
  const ROOT = 'resource.kubernetes.io/pcieRoot';
  const slice = (name, roots) =>
    sliceOf(
      name,
      GPU_DRIVER,
      roots.map((root, i) => gpuDevice(`gpu-${i}`, A100, { root })),
    );
  for (const [constraint, roots, expected] of [
    [{ matchAttribute: ROOT }, [0, 1, 2, 2], 'n'],
    [{ matchAttribute: ROOT }, [0, 1, 2, 3], 'NoNodeFits'],
    [{ matchAttribute: ROOT, requests: ['one'] }, [0, 1, 2, 3], 'n'],
    [{ distinctAttribute: ROOT }, [0, 0, 0, 1], 'n'],
    [{ distinctAttribute: ROOT }, [0, 0], 'NoNodeFits'],
  ]) {
    const template = draTemplate('a', 'pair', [gpus(1, {}, 'one'), gpus(1, {}, 'two')], {
      constraints: [constraint],
    });
    const queue = placingOn(...deviceClasses(), node('n', { gpus: 0 }), slice('n', roots), template);
    await queue.add(pod('a', 'p', { templates: ['pair'] }));
    await queue.add(claimFrom(template, queue.get('p'), 'pair'));
    await queue.settle();
    t.equal(queue.outcomeOf('p'), expected, JSON.stringify([constraint, roots]));
  }
});

t.test("the scheduler's preemption", async (t) => {
  const placeholder = ungoverned('warm', 'n0', { gpus: 8, priority: -10 });
  t.strictSame(
    await placingOn(...nodes(2), placeholder).submit(
      single('p', 8),
      single('q', 4),
      single('r', 4),
      single('s', 1),
    ),
    ['n1', 'n0', 'n0', 'LacksNodes'],
    'makes room that is used last',
  );
  t.strictSame(
    await placingOn(node('n0'), placeholder).submit(single('p', 1, { preemptionPolicy: 'Never' })),
    ['LacksNodes'],
  );

  const urgent = single('p', 8, { priority: 100 });
  t.strictSame(
    await placingOn(node('n'), running('x', 'n', 1)).submit(urgent),
    ['LacksNodes'],
    'is not left to take a governed pod',
  );
  const queue = placingOn(...nodes(2), placeholder, running('x', 'n1', 1, { priority: -20 }));
  t.strictSame(await queue.submit(urgent), ['n0']);
  t.strictSame(
    requiredOf(queue.get('p')),
    [{ matchExpressions: [{ key: HOSTNAME, operator: 'NotIn', values: ['n1'] }] }],
    'though that would be its cheapest victim',
  );
});

t.test('where the nodes are only taken to be fixed', async (t) => {
  const assumed = () => {
    const queue = placingOn(queueProfile(), node('n'), running('x', 'n', 1));
    queue.view.inventory.showsNoAutoscaler = true;
    return queue;
  };
  for (const [what, one, expected] of [
    ['a pod that no node could ever hold is released', single('p', 16), 'released'],
    ['and so is one that the scheduler would preempt for', single('p', 8, { priority: 100 }), 'released'],
    [
      'unless any tenant could name its class',
      single('p', 8, { priority: 2e9, priorityClassName: 'system-node-critical' }),
      'LacksNodes',
    ],
  ])
    t.strictSame(await assumed().submit(one), [expected], what);
  const queue = assumed();
  await queue.submit(single('p', 8));
  t.match(queue.whyWaits('p'), /DeviceProfile gpu has no nodePool$/);
});

t.test('a pod that is bound while a plan pauses still counts, once', async (t) => {
  for (const [gpus, expected] of [
    [4, 'wait'],
    [2, 'release'],
  ]) {
    const outcomes = new Set();
    for (let at = 0, pauses = 1; at < pauses; at++) {
      const queue = placingOn(node('n'));
      await queue.submit(single('p', 3), single('q', 3));
      await queue.add(single('late', gpus));
      pauses = 0;
      for (const step of plan(queueSnapshotOf(queue.view, {}), NO_MEMORY)) {
        if (step) outcomes.add(step.type);
        else if (pauses++ === at) queue.bindAsPlaced('p', 'q');
      }
    }
    t.strictSame([...outcomes], [expected]);
  }
});

t.test('a group whose pods differ is tried in more than one order', async (t) => {
  const member =
    (size) =>
    (gpus, i, spec = {}) =>
      single(`g${i}`, gpus, { ...spec, metadata: inGroup('g', size) });
  const byCpu = [member(2)(8, 0, cpu(8)), member(2)(8, 1, cpu(64))];
  t.strictSame(await placingOn(node('n0'), node('n1', { cpu: 32 })).submit(...byCpu), ['n1', 'n0']);
  const tight = [4, 3, 3, 2, 2, 2].map((gpus, i) => member(6)(gpus, i));
  t.strictSame(await placingOn(...nodes(2)).submit(...tight), ['n1', 'n0', 'n0', 'n0', 'n1', 'n1']);
});

t.test('a pod is unjudged if its anti-affinity selects namespaces only by what they lack', async (t) => {
  for (const [operator, unjudged] of [
    ['DoesNotExist', true],
    ['Exists', undefined],
  ]) {
    const namespaceSelector = { matchExpressions: [{ key: 'tier', operator }] };
    const queue = placingOn(node('n'));
    await queue.submit(single('p', 1, avoiding(term({ app: 'x' }, { namespaceSelector }))));
    t.strictSame(placementOf(queue.get('p')), { node: 'n', ...(unjudged && { unjudged }) }, operator);
  }
});

t.test(
  'with nodePool unset, a group waits whole for a cordoned node, and one that is too large goes whole',
  async (t) => {
    const group = range(3).map((i) => single(`g${i}`, 8, { metadata: inGroup('g', 3) }));
    const assumedOn = (...fleet) => {
      const queue = placingOn(queueProfile(), ...fleet);
      queue.view.inventory.showsNoAutoscaler = true;
      return queue;
    };
    const queue = assumedOn(...nodes(2), node('n2', { spec: { unschedulable: true } }));
    await queue.submit(...group);
    t.match(
      [queue.waiting().length, queue.whyWaits('g')],
      [3, /^waiting for nodes that are cordoned or not ready/],
    );
    queue.cluster.store(node('n2'));
    await queue.settle();
    t.strictSame(queue.waiting(), []);
    t.strictSame(await assumedOn(...nodes(2)).submit(...group), ['released', 'released', 'released']);
  },
);
