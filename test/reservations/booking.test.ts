import t from 'tap';
import { NODE_RESERVATIONS } from '../../src/api/node-reservation.ts';
import { nodeReservationController } from '../../src/controllers/node-reservations.ts';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { GPU, pod, range } from '../builders.ts';
import { nodeAt } from '../racked-nodes.ts';
import { generator } from '../../src/api/random.ts';
import { at, booking, HOUR, placingProfile, racks } from './booking-builders.ts';
import { cordoned, MAINTENANCE, only, running, setUp } from './booking-leader.ts';

t.test('it chooses nodes that will be clear, close together, and leaves whole racks whole', async (t) => {
  const fleet = racks({ 'b1/r1': 4, 'b1/r2': 2, 'b2/r3': 3, 'b2/r4': 1 });
  const cases = [
    ['the smallest rack that has enough', { nodes: 2 }, [], 'r2-0 r2-1'],
    ['one node', { nodes: 1 }, [], 'r4-0'],
    ['one block', { nodes: 5 }, [], 'r1-0 r1-1 r1-2 r1-3 r2-0'],
    ['a whole block, and the smallest rack', { nodes: 7 }, [], 'r1-0 r1-1 r1-2 r1-3 r2-0 r2-1 r4-0'],
    ['all that match', only('r1-1', 'r3-0', 'cpu'), [nodeAt('cpu', 'b1/r1', {})], 'r1-1 r3-0'],
    ['all of the largest rack', { within: 'rack' }, [], 'r1-0 r1-1 r1-2 r1-3'],
    ['a pod that ends in time', { nodes: 2 }, [running('b', 'p', 'r2-0', 9)], 'r2-0 r2-1'],
    ['one whose grace does not', { nodes: 2 }, [running('b', 'p', 'r2-0', 10)], 'r3-0 r3-1'],
    [
      'a rack that will be clear',
      { nodes: 3, within: 'rack' },
      [running('b', 'p', 'r3-0')],
      'r1-0 r1-1 r1-2',
    ],
    ["the consumer's own pod", { nodes: 2 }, [running('a', 'p', 'r2-0')], 'r2-0 r2-1'],
    [
      'the soonest to clear',
      { nodes: 1, ...only('r2-0', 'r2-1') },
      [running('b', 'p', 'r2-0'), running('b', 'q', 'r2-1', 11)],
      'r2-1',
    ],
    ['no failed node', { nodes: 1 }, [cordoned('r4-0', 'b2/r4')], 'r2-0'],
    ['but for maintenance', { nodes: 1, ...MAINTENANCE }, [cordoned('r4-0', 'b2/r4')], 'r4-0'],
  ];
  for (const [what, spec, objects, expected] of cases)
    t.equal(await setUp(...fleet, ...objects).nodesAfter(booking(spec)), expected, what);
});

t.test('Booked says why the nodes cannot be had, and then none is drained', async (t) => {
  const cases = [
    [{ nodes: 5 }, 'TooFewNodes: it asks for 5 nodes, and only 4 match'],
    [{ nodes: 3, within: 'rack' }, 'TooFewNodes: it asks for 3 nodes, and only 2 match in one rack'],
    [only('none'), 'TooFewNodes: no node with devices of DeviceProfile gpu matches'],
    [{ profile: 'gpus' }, 'UnknownProfile: no DeviceProfile named "gpus" is in force; did you mean "gpu"?'],
    [{ within: 'row' }, 'UnknownLevel: DeviceProfile gpu has no level "row"; it has block, rack'],
    [
      { for: { kind: 'team', name: 'a' } },
      'UnknownConsumerKind: DeviceProfile gpu has no consumer of the kind "team"; did you mean "Team"?',
    ],
    [{ end: at(9) }, `ValidationFailed: spec.end: must be after spec.start, which is ${at(10)}`],
  ];
  for (const [spec, expected] of cases) {
    const { nodesAfter, conditionOf } = setUp(...racks({ 'b1/r1': 2, 'b1/r2': 2 }));
    t.strictSame(
      [await nodesAfter(booking(spec)), conditionOf('Booked'), conditionOf('Clear')],
      ['', `False ${expected}`, 'Unknown NoNodes: no node is booked'],
    );
  }
});

t.test('Booked is false where Berth places no pod', async (t) => {
  const seesAutoscaler = { nodePool: { inEffect: 'Unknown', reason: 'AutoscalerSeen', message: '' } };
  const cases = [
    [placingProfile({ whenExhausted: 'Warn' }), /^False NotEnforced: .* enforces no quota/],
    [
      placingProfile({ whenExhausted: 'Deny', nodePool: undefined }),
      /^False NotEnforced: .* without the queue/,
    ],
    [
      { ...placingProfile({ nodePool: undefined }), status: seesAutoscaler },
      /^False NotEnforced: .* has no nodePool/,
    ],
    [placingProfile({ whenExhausted: 'Deny' }), /^True Booked: 1 node for Team a$/],
  ];
  for (const [profile, expected] of cases) {
    const { book, conditionOf } = setUp(profile, ...racks({ 'b1/r1': 1 }), booking());
    await book();
    t.match(conditionOf('Booked'), expected);
  }
});

t.test('the choice outlasts its leader, better nodes, an edit and a missing profile', async (t) => {
  const { nodesAfter, book, edited, cluster } = setUp(...racks({ 'b1/r1': 3 }));
  t.equal(await nodesAfter(booking({ nodes: 2 })), 'r1-0 r1-1');
  t.strictSame(await book({}), [], 'a new leader writes nothing');
  t.equal(await nodesAfter(...racks({ 'b1/r0': 2 }), running('b', 'p', 'r1-0')), 'r1-0 r1-1');
  t.equal(await nodesAfter(edited({ nodes: 3 })), 'r1-0 r1-1 r1-2', 'it grows in its own rack');
  t.equal(await nodesAfter(edited({ nodes: 2 })), 'r1-1 r1-2', 'and gives up the busy node');
  cluster.remove(placingProfile());
  t.equal(await nodesAfter(), 'r1-1 r1-2');
});

t.test('a node that fails or goes is replaced, and stays booked while none can', async (t) => {
  const node = nodeAt('r1-0', 'b1/r1');
  const failures = {
    cordoned: cordoned('r1-0', 'b1/r1'),
    down: { ...node, status: { ...node.status, conditions: [{ type: 'Ready', status: 'Unknown' }] } },
    unhealthy: { ...node, status: { ...node.status, allocatable: { [GPU]: '0' } } },
    'without its driver': nodeAt('r1-0', 'b1/r1', {}),
  };
  for (const [what, failed] of Object.entries(failures)) {
    const forTeam = setUp(...racks({ 'b1/r1': 2 }));
    await forTeam.nodesAfter(booking({ nodes: 2 }));
    t.equal(await forTeam.nodesAfter(failed), 'r1-0 r1-1', what);
    t.equal(
      forTeam.conditionOf('Booked'),
      'False NodesFailed: no node can replace what is out of service: r1-0',
    );
    t.equal(await forTeam.nodesAfter(nodeAt('spare', 'b1/r2')), 'r1-1 spare');
    t.equal(await forTeam.nodesAfter(node), 'r1-1 spare', 'it does not move back');

    const { nodesAfter, conditionOf, cluster } = setUp(...racks({ 'b1/r1': 3 }));
    await nodesAfter(booking({ nodes: 2, ...MAINTENANCE }));
    t.strictSame(
      [await nodesAfter(failed), conditionOf('Booked')],
      ['r1-0 r1-1', 'True Booked: 2 nodes for maintenance'],
    );
    cluster.remove(failed);
    t.equal(await nodesAfter(), 'r1-1 r1-2');
  }
});

t.test(
  'a node that has failed is held for ten minutes, rather than traded for one that will not be clear',
  async (t) => {
    const leader = setUp(...racks({ 'b1/r1': 2 }), running('b', 'endless', 'r1-1'));
    const { nodesAfter, conditionOf, statusOf, clock } = leader;
    const [working, failed] = [nodeAt('r1-0', 'b1/r1'), cordoned('r1-0', 'b1/r1')];
    await nodesAfter(booking({ nodes: 1 }));
    t.equal(await nodesAfter(failed), 'r1-0');
    t.equal(
      conditionOf('Booked'),
      'False NodesFailed: no node that will be clear can replace what is out of service: r1-0',
    );
    await clock.advance(HOUR / 10);
    t.strictSame([await nodesAfter(working), statusOf().failedNodes], ['r1-0', undefined]);
    await nodesAfter(failed);
    await clock.advance(HOUR / 10);
    const stopped = leader.start(nodeReservationController(leader, {}));
    await clock.advance(HOUR / 20);
    t.strictSame(statusOf().nodes, ['r1-0'], 'each failure has its own time');
    await clock.advance(HOUR / 20);
    t.strictSame(statusOf().nodes, ['r1-1'], 'which a new leader does not start again');
    leader.resign();
    await stopped;
  },
);

t.test(
  'it leaves a rack that has no spare only before its start, and for one that will be clear',
  async (t) => {
    const cases = [
      [0, [], 'r2-0 r2-1', 'True Booked: 2 nodes for Team a'],
      [
        0,
        [running('b', 'p', 'r2-0')],
        'r1-1',
        'False TooFewNodes: it asks for 2 nodes, and only 1 matches in its rack',
      ],
      [11, [], 'r1-1', 'False TooFewNodes: it asks for 2 nodes, and only 1 matches in its rack'],
    ];
    for (const [hours, pods, ...expected] of cases) {
      const { nodesAfter, conditionOf, cluster, clock } = setUp(
        ...racks({ 'b1/r1': 2, 'b1/r2': 2 }),
        ...pods,
      );
      await nodesAfter(booking({ nodes: 2, within: 'rack' }));
      await clock.advance(hours * HOUR);
      cluster.remove(nodeAt('r1-0', 'b1/r1'));
      t.strictSame([await nodesAfter(), conditionOf('Booked')], expected);
    }
  },
);

t.test('the older of two that overlap wins, and takes a free node first', async (t) => {
  const { nodesAfter, statusOf, conditionOf, cluster } = setUp(...racks({ 'b1/r1': 3 }));
  const next = booking({ start: at(20), end: at(30) }, 'next');
  t.equal(await nodesAfter(booking({ nodes: 1 }), booking({ nodes: 1 }, 'a-younger'), next), 'r1-0');
  t.strictSame([statusOf('a-younger').nodes, statusOf('next').nodeCount], [['r1-1'], 3]);
  cluster.remove(nodeAt('r1-0', 'b1/r1'));
  t.equal(await nodesAfter(), 'r1-2');
  cluster.remove(nodeAt('r1-2', 'b1/r1'));
  t.equal(await nodesAfter(), 'r1-1');
  t.equal(
    conditionOf('Booked', 'a-younger'),
    'False NodesTaken: nodes that it needs are booked at that time by an older reservation: launch',
  );
  cluster.remove(booking());
  await nodesAfter(booking({ nodes: 1 }));
  t.strictSame([statusOf('a-younger').nodes, statusOf().nodes], [['r1-1'], []]);
});

t.test("it avoids nodes where one reservation would drain in another's time, or says so", async (t) => {
  const [later, earlier] = [
    { start: at(30), end: at(40) },
    { start: at(2), end: at(4) },
  ];
  const draining =
    ', but some will be draining for an older reservation, and take only what will have gone by its start: launch';
  for (const [count, spec, nodes, caveat] of [
    [2, later, 'r1-1', ''],
    [2, earlier, 'r1-1', ''],
    [2, { ...later, drainFrom: at(20) }, 'r1-0', ''],
    [1, later, 'r1-0', ''],
    [1, earlier, 'r1-0', draining],
  ]) {
    const { nodesAfter, statusOf, conditionOf } = setUp(...racks({ 'b1/r1': count }));
    await nodesAfter(booking({ nodes: 1 }), booking({ nodes: 1, ...spec }, 'younger'));
    t.strictSame(
      [statusOf('younger').nodes, conditionOf('Booked', 'younger')],
      [[nodes], `True Booked: 1 node for Team a${caveat}`],
    );
  }
});

t.test('it writes once for each phase, ends by itself, and stays readable', async (t) => {
  const leader = setUp(...racks({ 'b1/r1': 1 }), booking({ drainFrom: at(0.5), start: at(1), end: at(2) }));
  const stopped = leader.start(nodeReservationController(leader, {}));
  const after = async (hours) => {
    await leader.clock.advance(hours * HOUR);
    const { reservations } = queueSnapshotOf(leader.view, { workloads: new Map() });
    const series = (await leader.metrics.bookedNodes.get()).values.map(
      ({ labels, value }) => `${labels.phase} ${value}`,
    );
    return [leader.statusOf().phase, leader.client.writes.splice(0).length, reservations.length, ...series];
  };
  t.strictSame(await after(0.25), ['Scheduled', 1, 1, 'Scheduled 1']);
  t.strictSame(await after(0.25), ['Draining', 1, 1, 'Draining 1']);
  t.strictSame(await after(0.5), ['Active', 1, 1, 'Active 1']);
  t.strictSame(await after(1), ['Ended', 1, 0]);
  t.strictSame([await after(1), leader.clock.timers.size], [['Ended', 0, 0], 0]);
  t.strictSame(
    [leader.statusOf().nodes, leader.conditionOf('Booked')],
    [['r1-0'], `False Ended: it ended at ${at(2)}`],
  );
  leader.resign();
  await stopped;
});

t.test(
  'the queue waits for the reservations, unless there is no CRD, and plans again for new nodes',
  async (t) => {
    const leader = setUp(...racks({ 'b1/r1': 1 }));
    const queue = new QueueController(leader, {});
    await leader.cluster.apply(pod('a', 'p', { gpus: 1 }));
    leader.breakWatch(NODE_RESERVATIONS.key);
    t.strictSame(await leader.reconcile(queue), []);
    leader.view.kinds.get(NODE_RESERVATIONS.key).setServed(null);
    t.strictSame(await leader.reconcile(queue), ['patch pods p (dry run)', 'patch pods p']);

    const before = queue.inputs();
    await leader.nodesAfter(booking());
    t.strictNotSame(queue.inputs(), before);
  },
);

t.test('in any history, no node is booked twice, and a second look changes nothing', async (t) => {
  const faults = [];
  for (const seed of range(40)) {
    const random = generator(seed);
    const below = (count) => Math.floor(random() * count);
    const fleet = racks({ 'b1/r1': 1 + below(4), 'b1/r2': 1 + below(4), 'b2/r3': 1 + below(4) });
    const { book, cluster, view, clock } = setUp(...fleet);
    for (const step of range(15)) {
      const [node, start] = [fleet[below(fleet.length)], below(12)];
      const spec = {
        start: at(start),
        end: at(start + 1 + below(12)),
        nodes: below(5) || undefined,
        within: [undefined, 'block', 'rack'][below(3)],
      };
      [
        () => cluster.store(booking({ ...spec, ...(below(3) === 0 && MAINTENANCE) }, `r${step}`)),
        () => cluster.store({ ...node, spec: { unschedulable: below(2) === 0 } }),
        () => cluster.store(running('b', `p${step}`, node.metadata.name, below(20) || undefined)),
        () => cluster.remove(node),
      ][below(7) % 4]();
      await clock.advance(HOUR / 2);
      await book();
      if ((await book()).length > 0) faults.push(`seed ${seed}: a second write`);
      const booked = view.nodeReservations.bookedAfter(clock.now());
      for (const [i, a] of booked.entries())
        for (const b of booked.slice(i + 1))
          if (b.start < a.end && [...a.nodes].some((name) => b.nodes.has(name)))
            faults.push(`seed ${seed}: ${a.name} and ${b.name} share a node`);
    }
  }
  t.strictSame(faults, []);
});
