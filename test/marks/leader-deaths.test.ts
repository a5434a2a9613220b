// A reclaim of a Job, with the leader killed after each of its requests, and others suspending the Job meanwhile.
import t from 'tap';
import { range, TOGETHER } from '../builders.ts';
import { PREEMPTIBLE } from '../sharing/builders.ts';
import { firm } from '../sharing/in-memory-pool.ts';
import { isGated, jobsWith } from './in-memory-jobs.ts';

const suspend = (value) => ({ spec: { suspend: value } });

/** Each leaves the Job suspended, in a way that can be told from Berth's. */
const MEDDLERS = {
  'a user resumes and suspends': (world) =>
    [false, true].forEach((value) => world.edit('j', 'kubectl-patch', suspend(value))),
  'a user applies a suspension': (world) => world.applySuspend('j', 'kubectl'),
  'Kueue takes over': (world) =>
    world.edit('j', 'kueue', {
      ...suspend(true),
      metadata: { labels: { 'kueue.x-k8s.io/queue-name': 'q' } },
    }),
};

/** A step is a request. Returns how many there were, and what is wrong at the end. */
async function run([size, labels], { killAt = -1, meddleAt = -1, meddle = undefined }) {
  const world = jobsWith();
  world.addJob('j', size, { labels, spec: { activeDeadlineSeconds: 12 } });
  await world.pass(3);
  let [steps, hasMeddled, wasUndone] = [0, false, false];
  world.onRequest = () => {
    if (steps === meddleAt) meddle(world);
    hasMeddled ||= steps === meddleAt;
    if (steps++ === killAt) world.kill();
  };
  world.onPatch = (old, job) => (wasUndone ||= hasMeddled && old.spec.suspend && !job.spec.suspend);
  const owner = firm('a', 'owner', 2);
  await world.add(owner);
  await world.pass(1.5, () => !world.hasLeader());
  if (!world.hasLeader()) {
    // The Lease outlasts the Job's deadline only where Berth has begun, and so answers for it.
    await world.pass(
      world.job('j').metadata.labels?.['berth.dev/marked'] && !world.job('j').spec.activeDeadlineSeconds
        ? 15
        : 1,
    );
    world.elect();
  }
  const isOver = () => {
    const { metadata, spec } = world.job('j');
    const isBack = world.podsOf('j').length === (hasMeddled ? 0 : size);
    return (
      !isGated(world.stored(owner)) &&
      !metadata.annotations?.['berth.dev/suspension'] &&
      spec.suspend === hasMeddled &&
      isBack
    );
  };
  await world.pass(10, isOver);
  await world.pass(0.5);
  world.kill();
  const { status } = world.job('j');
  const faults = Object.entries({
    'it never ended': !isOver(),
    "another's suspension was undone": wasUndone,
    'a failure was counted': status.failed > 0,
    'the Job failed': status.conditions.some(({ type }) => type === 'Failed'),
    'Berth logged a failure': world.warnings.length > 0,
  });
  return { steps, faults: faults.flatMap(([fault, isSo]) => (isSo ? [fault] : [])) };
}

const [GROUP, LONE_POD] = [
  [2, { ...TOGETHER, ...PREEMPTIBLE }],
  [1, PREEMPTIBLE],
];

for (const [name, shape, killAtFor] of [
  ['a group, suspended by another as the leader dies', GROUP, (step) => step],
  [
    'a lone pod, suspended by another while the first or the next leader works',
    LONE_POD,
    (step) => (step % 2 ? step - 3 : -1),
  ],
])
  t.test(name, async (t) => {
    const { steps, faults } = await run(shape, {});
    t.strictSame([faults, steps > 10], [[], true], `undisturbed, in ${steps} steps`);
    const faultsAtEachStep = async (optionsAt) => {
      const found = [];
      for (const step of range(steps))
        found.push(...(await run(shape, optionsAt(step))).faults.map((fault) => `step ${step}: ${fault}`));
      return found;
    };
    t.strictSame(await faultsAtEachStep((killAt) => ({ killAt })), [], 'the leader dies');
    for (const [what, meddle] of Object.entries(MEDDLERS))
      t.strictSame(
        await faultsAtEachStep((step) => ({ meddle, meddleAt: step, killAt: killAtFor(step) })),
        [],
        what,
      );
  });
