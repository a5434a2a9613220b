// Who goes first, what the nodes allow, and what those who wait are told.
import t from 'tap';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import {
  claimPolicy,
  deployment,
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  job,
  ON_H100,
  pod,
  registration,
  withPriority,
  workloadPolicy,
} from '../test/builders.ts';
import { TEAM_THEN_POOL } from '../test/sharing/builders.ts';
import { interceptReleases } from './other-webhook.ts';
import { FaultProxy } from './proxy.ts';
import { addLargeNode, exampleProfile, podsOf, queueOf, watchHolders } from './queueing.ts';
import { eventually, waitFor, World } from './world.ts';

const proxy = new FaultProxy();
const world = await World.start(t, { via: (sandbox, url) => proxy.listen(t, sandbox, url) });
const ofTeam = (team) => ({ namespaceSelector: { matchLabels: { team } } });
const models = [
  { name: 'fast', limited: true, labelValues: ['fast'] },
  { name: 'slow', labelValues: ['slow'] },
];
await addLargeNode(world);
for (const [name, model, devices] of [
  ['fast-1', 'fast', { 'example.com/card': 4 }],
  ['slow-1', 'slow', { 'example.com/card': 1 }],
  ['small-1', 'other', { 'example.com/fixed': 4, 'example.com/scaled': 4 }],
  ['small-2', 'other', { 'example.com/fixed': 4, 'example.com/denied': 4 }],
  ['joint-1', 'other', { 'example.com/limit': 8, 'example.com/node': 2 }],
])
  await addNode(world.admin, simulatedNode(name, { model }, devices));
await world.priorityClass('urgent', 1000);
await world.enforce(
  gpuProfile({ whenExhausted: 'Queue' }),
  exampleProfile('card', { whenExhausted: 'Queue', nodePool: 'Fixed', modelLabel: 'model', models }),
  exampleProfile('fixed', { whenExhausted: 'Queue', nodePool: 'Fixed' }),
  exampleProfile('denied', { nodePool: 'Fixed' }),
  exampleProfile('scaled', { whenExhausted: 'Queue', nodePool: 'Autoscaled' }),
  ...['limit', 'node'].map((type) =>
    exampleProfile(type, { whenExhausted: 'Queue', nodePool: 'Fixed', consumers: TEAM_THEN_POOL }),
  ),
  grant('all', { limit: 2, node: 8 }, { kind: 'Cluster' }),
  workloadPolicy('capped', { priority: 5, maxPriority: 10, ...ofTeam('ranked') }),
  workloadPolicy('deny', { whenExhausted: 'Deny', namespaceSelector: { matchLabels: { mode: 'Deny' } } }),
  registration('cpu'),
  claimPolicy('cpu', 'v1 Pod', { cpu: "{{ podRequests[?'cpu'].orValue(0) }}" }, ofTeam('cpu')),
);
const { released, expectReleased, expectUsed, told } = queueOf(world);
const holders = watchHolders(t, world);
const using = (type) => (ns, name, count, more?) =>
  pod(ns, name, { requests: { [`example.com/${type}`]: count }, ...more });
t.jobs = 4;

for (const code of [429, 409]) {
  t.test(`a pod whose release meets a ${code} keeps its turn`, async (t) => {
    const ns = await world.team(`retry-${code}`, { gpu: 4 });
    let refusals = 4;
    await interceptReleases(t, world, ns, ({ name }) =>
      name === 'urgent' && refusals-- > 0
        ? { allowed: false, status: { code, message: 'not now' } }
        : undefined,
    );
    await world.mustCreate(pod(ns, 'holder', { gpus: 4 }));
    await expectReleased(t, ns, 'holder');
    await world.mustCreate(
      pod(ns, 'small', { gpus: 1 }),
      pod(ns, 'urgent', { gpus: 4, priorityClassName: 'urgent' }),
    );
    await told(t, ns, 'urgent', /^waiting for room/);
    await world.remove(pod(ns, 'holder'));
    await expectReleased(t, ns, 'urgent');
    await world.remove(pod(ns, 'urgent'));
    await expectReleased(t, ns, 'small');
    await eventually(t, () => holders.order(ns), ['holder', 'urgent', 'small'], 'the order');
  });
}

for (const type of ['limit', 'node']) {
  t.test(
    `a system class gives no place in the line for a ${type} that teams share, and preempts nothing`,
    async (t) => {
      const [a, b] = await Promise.all(
        ['a', 'b'].map((team) => world.team(`${type}-${team}`, { [type]: 8 })),
      );
      const [holder, earlier] = ['holder', 'earlier'].map((name) => using(type)(a, name, 2));
      const critical = using(type)(b, 'later', 2, { priorityClassName: 'system-node-critical' });
      await world.mustCreate(holder);
      await world.nodeOf(holder);
      await world.mustCreate(earlier);
      await told(t, a, 'earlier', /^waiting/);
      await world.mustCreate(critical);
      await told(t, b, 'later', /^waiting/);
      t.equal((await world.get(critical)).spec.priority, 2_000_001_000);
      t.strictSame([await released(a), await released(b)], [['holder'], []]);

      await world.remove(holder);
      await world.nodeOf(earlier);
      t.strictSame([await released(a), await released(b)], [['earlier'], []]);
      await world.remove(earlier);
      t.equal(await world.nodeOf(critical), 'joint-1');
    },
  );
}

t.test("berth.dev/priority orders a team's pods, within its policy's default and cap", async (t) => {
  const ns = await world.team('ranked', { gpu: 1 });
  const ranked = (name, priority) => pod(ns, name, { gpus: 1, metadata: withPriority(priority) });
  await world.mustCreate(pod(ns, 'holder', { gpus: 1 }));
  await expectReleased(t, ns, 'holder');
  await world.mustCreate(
    ranked('low', 1),
    pod(ns, 'usual', { gpus: 1, priorityClassName: 'urgent' }),
    ranked('high', 10),
  );
  t.match((await world.create(ranked('over', 99))).warnings.join(), /is lowered from 99 to 10/);
  t.match(await world.create(ranked('bad', 'high')), { code: 422, message: /must be a whole number/ });
  await told(t, ns, 'over', /^waiting/);
  const order = ['holder', 'high', 'over', 'usual', 'low'];
  for (const [i, next] of order.slice(1).entries()) {
    await world.remove(pod(ns, order[i]));
    await expectReleased(t, ns, next);
  }
  await eventually(t, () => holders.order(ns), order, 'the order');
});

t.test('a pod whose claim template does not exist is warned, and told until it does', async (t) => {
  const ns = await world.team('template', { gpu: 1 });
  const { warnings } = await world.create(pod(ns, 'p', { templates: ['absent'] }));
  t.match(warnings.join(), /the ResourceClaimTemplate absent does not exist/);
  await told(t, ns, 'p', /from the ResourceClaimTemplate absent/);
  await world.mustCreate(draTemplate(ns, 'absent', [gpus(1)]));
  await expectReleased(t, ns, 'p');
});

t.test('on fixed nodes a pod is not tied to a model whose nodes are full', async (t) => {
  const ns = await world.team('tied', { card: 8, 'card/fast': 1 });
  const card = using('card');
  const [fast, slow] = ['fast', 'slow'].map((model) => card(ns, model, 1, { nodeSelector: { model } }));
  await world.mustCreate(fast, slow);
  await Promise.all([fast, slow].map(world.nodeOf));
  await world.mustCreate(card(ns, 'any', 1));
  await told(t, ns, 'any', /^waiting for nodes with free devices/);
  await expectUsed(t, ns, 2, 'card');
  await world.remove(fast);
  t.equal(await world.nodeOf(card(ns, 'any', 1)), 'fast-1');
});

t.test('a pod that waits for one model is passed by a later one that can use another', async (t) => {
  const ns = await world.team('passed', { gpu: 4, 'gpu/h100': 2 });
  const onH100 = (name) => pod(ns, name, { gpus: 2, ...ON_H100 });
  await world.mustCreate(onH100('holder'));
  await expectReleased(t, ns, 'holder');
  await world.mustCreate(onH100('waiter'));
  await told(t, ns, 'waiter', /^waiting for room: Team passed, gpu\/h100/);
  await world.mustCreate(pod(ns, 'later', { gpus: 2 }));
  await expectReleased(t, ns, 'holder', 'later');
  await world.remove(onH100('holder'));
  await expectReleased(t, ns, 'later', 'waiter');
});

t.test('on fixed nodes a pod that no node could hold says so, and holds up no other', async (t) => {
  const ns = await world.team('unfit', { fixed: 8 });
  const fixed = using('fixed');
  await world.mustCreate(
    fixed(ns, 'large', 8),
    fixed(ns, 'nowhere', 4, { nodeSelector: { zone: 'none' } }),
    fixed(ns, 'small', 1),
  );
  for (const name of ['large', 'nowhere'])
    await told(t, ns, name, /^no nodes that it may use could ever hold it/);
  await expectReleased(t, ns, 'small');
  await addNode(world.admin, simulatedNode('new', { zone: 'none' }, { 'example.com/fixed': 4 }));
  t.equal(await world.nodeOf(fixed(ns, 'nowhere', 4)), 'new');
});

t.test('on fixed nodes under Deny a pod waits for a node, and counts against later ones', async (t) => {
  const ns = await world.team('denied', { denied: 6 });
  const denied = using('denied');
  await world.mustCreate(denied(ns, 'first', 3));
  await world.nodeOf(denied(ns, 'first', 3));
  await world.mustCreate(denied(ns, 'second', 2));
  await told(t, ns, 'second', /^waiting for .*node/);
  for (const more of [{}, { schedulerName: 'other' }])
    t.match(await world.create(denied(ns, 'third', 2, more)), {
      code: 403,
      message: /requested 2, used 5, limited 6; 2 of that is for pods that wait in the queue/,
    });
  await world.remove(denied(ns, 'first', 3));
  t.equal(await world.nodeOf(denied(ns, 'second', 2)), 'small-2');
});

t.test('on autoscaled nodes a pod that fits no node is released, as that brings one', async (t) => {
  const ns = await world.team('scaled', { scaled: 8 });
  await world.mustCreate(using('scaled')(ns, 'large', 8));
  await expectReleased(t, ns, 'large');
});

t.test('pods that wait for a CPU policy cause no writes, and delay no other team', async (t) => {
  const [ns, other] = [
    await world.team('cpu', { gpu: 100, cpu: 1 }),
    await world.team('roomy', { gpu: 100 }),
  ];
  const names = podsOf('p', 40);
  await world.mustCreate(...names.map((name) => pod(ns, name, { gpus: 1, requests: { cpu: 1 } })));
  const explained = async () =>
    new Set((await world.events(ns, 'QuotaQueued')).map(({ involvedObject }) => involvedObject.name));
  await waitFor('each to be told', async () => (await explained()).size === 39);
  await waitFor(
    "the first pod's quota claims",
    async () => (await world.claims(ns)).filter(({ status }) => status).length >= 2,
  );
  await told(t, ns, 'p-39', /^waiting for room: Team cpu, cpu: requested 1, used 1, limited 1\b/);

  const from = proxy.requests.length;
  for (const i of podsOf('q', 5).keys()) {
    await world.mustCreate(pod(other, `q-${i}`, { gpus: 1 }));
    await expectReleased(t, other, ...podsOf('q', i + 1));
  }
  // Its summary follows in its own time.
  const writes = proxy.requests
    .slice(from)
    .filter((line) => /^(?!GET).*\/namespaces\/cpu\/(?!quotasummaries)/.test(line));
  t.strictSame([writes, await released(ns)], [[], ['p-0']]);
  for (const i of [0, 1]) {
    await world.remove(pod(ns, `p-${i}`));
    await expectReleased(t, ns, `p-${i + 1}`);
  }
});

for (const mode of ['Deny', 'Queue']) {
  t.test(
    `under ${mode}, an edit to a Deployment that leaves no room for its surge pod gets a warning`,
    async (t) => {
      const ns = await world.team(`surge-${mode.toLowerCase()}`, { gpu: 8 }, { mode });
      const app = deployment(ns, 'app', 2, { gpus: 4 });
      t.strictSame((await world.create(app)).warnings, []);
      await expectUsed(t, ns, 8);
      const edit = (revision, more?) =>
        world.patch(app, { spec: { template: { metadata: { labels: { revision } } }, ...more } });
      // The bucket counts holds, so it can be full before the replica that answers has seen the pods.
      let edits = 0;
      await eventually(
        t,
        async () => (await edit(`try-${++edits}`)).warnings.join(),
        /this rollout will stall.*maxSurge: 0 and maxUnavailable: 1/,
        'the warning',
      );
      const { warnings } = await edit('3', {
        strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } },
      });
      t.strictSame(warnings, []);
      const revisions = async () =>
        (await world.pods(ns)).map(({ metadata, spec }) => spec.nodeName && metadata.labels.revision);
      await eventually(t, revisions, ['3', '3'], 'the remedy works');
    },
  );

  t.test(`under ${mode}, an Event says which model a pod was steered off, and why`, async (t) => {
    const ns = await world.team(`steer-${mode.toLowerCase()}`, { gpu: 2, 'gpu/h100': 0 }, { mode });
    await world.mustCreate(pod(ns, 'p', { gpus: 1 }));
    const cause = new RegExp(`keep this pod off h100, as there is no room for it in Team ${ns}, gpu/h100$`);
    await told(t, ns, 'p', cause, 'QuotaSteered');
    const { uid } = (await world.get(pod(ns, 'p'))).metadata;
    t.strictSame(
      (await world.events(ns, 'QuotaSteered')).map(({ involvedObject }) => involvedObject.uid),
      [uid],
    );
  });
}

t.test(
  "berth usage gives each waiting unit's position and reason, another webhook's refusal included",
  async (t) => {
    const ns = await world.team('usage', { gpu: 4 });
    await interceptReleases(t, world, ns, ({ name }) =>
      name === 'refused' ? { allowed: false, status: { code: 403, message: 'unsigned image' } } : undefined,
    );
    await world.mustCreate(pod(ns, 'refused', { gpus: 2 }), pod(ns, 'holder', { gpus: 2 }));
    await expectReleased(t, ns, 'holder');
    await told(t, ns, 'refused', /unsigned image$/);
    await world.mustCreate(job(ns, 'train', 3, { gpus: 1 }));
    await told(t, ns, 'train', /^waiting for room/);
    await world.mustCreate(pod(ns, 'last', { gpus: 1 }));

    const usage = async () => (await world.berth(['usage', ns])).stdout;
    await eventually(
      t,
      usage,
      /^Pod usage\/refused +1 +1 +gpu +2 +its release was refused, .*unsigned image$/m,
      'refused',
    );
    await eventually(
      t,
      usage,
      /^Job usage\/train +2 +3 +gpu +3 +waiting for room: .*requested 3, used 2, limited 4\b/m,
      'train',
    );
    await eventually(
      t,
      usage,
      /^Pod usage\/last +3 +1 +gpu +1 +waiting behind an earlier or higher-priority pod/m,
      'last',
    );
  },
);
