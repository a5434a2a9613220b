// Builds an earlier release, and says what must work while a replica of it serves beside one of today's.
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { draTemplate, gpus, pod, range, reservation } from '../test/builders.ts';
import { queueOf } from './queueing.ts';
import { BERTH, eventually, run, tally } from './world.ts';

/** Gives the command that runs `berth` as it was in this commit. */
export async function build(t, commit) {
  const folder = mkdtempSync(join(tmpdir(), 'berth-earlier-'));
  t.teardown(() => rmSync(folder, { recursive: true, force: true }));
  symlinkSync(resolve('node_modules'), join(folder, 'node_modules'));
  const archive = join(folder, 'source.tar');
  for (const command of [
    ['git', 'archive', `--output=${archive}`, commit],
    ['tar', '-xf', archive, '-C', folder],
    // It is built with today's packages, whose types may have moved on.
    [resolve('node_modules/.bin/tsc'), '--noCheck', '--project', folder],
  ]) {
    const { code, stdout, stderr } = await run(command);
    if (code !== 0) throw new Error(`${command.join(' ')}: ${stdout}${stderr}`);
  }
  return [...BERTH.slice(0, -1), join(folder, 'dist/main.js')];
}

const tpus = (ns, name, count = 1) => pod(ns, name, { requests: { 'example.com/tpu': count } });
const answered = async ({ metricsUrl }) =>
  /^berth_admission\w*_(total|count)\{[^}]*"validate"[^}]*\} [1-9]/m.test(
    await (await fetch(metricsUrl)).text(),
  );

/** The world has a queueing profile `gpu` and a denying one, `tpu`. `prefix` starts the names of the teams that this makes. */
export function testLimitsAndQueue(t, world, holders, prefix) {
  const { expectReleased, expectUsed, told } = queueOf(world);
  t.jobs = 4;
  t.test('pods that race to both replicas fill a limit, and do not pass it', async (t) => {
    const ns = await world.team(`${prefix}-race`, { tpu: 12 });
    // Requests sent at once need new connections, and those go to each replica in turn.
    const results = await Promise.all(range(30).map((i) => world.create(tpus(ns, `p${i}`))));
    t.strictSame(tally(results.map(({ code }) => code)), { 200: 12, 403: 18 });
    t.strictSame(await Promise.all(world.sandbox.replicas.map(answered)), [true, true], 'both had a part');
    await expectUsed(t, ns, 12, 'tpu');
    const granted = async () => (await world.claims(ns)).filter(({ status }) => status).length;
    await eventually(t, granted, 12, 'each has a quota claim');
    await world.remove(...(await world.pods(ns)));
    await expectUsed(t, ns, 0, 'tpu');
    t.equal(holders.peak(ns), 12);
  });

  t.test('queued pods are steered, and released in order', async (t) => {
    const ns = await world.team(`${prefix}-queue`, { gpu: 2, 'gpu/h100': 0 });
    const pods = ['a', 'b', 'c'].map((name) => pod(ns, name, { gpus: 2 }));
    await world.mustCreate(...pods);
    await told(t, ns, 'b', /^waiting for room/);
    for (const one of pods) {
      await expectReleased(t, ns, one.metadata.name);
      t.match(await world.nodeOf(one), /a100/);
      await world.remove(one);
    }
    t.equal(holders.peak(ns), 1);
  });

  t.test('the DRA claim of a queued pod is charged on release', async (t) => {
    const ns = await world.team(`${prefix}-dra`, { gpu: 2, 'gpu/h100': 0 });
    const [a, b] = ['a', 'b'].map((name) => pod(ns, name, { templates: ['two'] }));
    await world.mustCreate(draTemplate(ns, 'two', [gpus(2)]), a);
    t.match(await world.nodeOf(a), /a100/);
    await world.mustCreate(b);
    await told(t, ns, 'b', /^waiting for room/);
    await world.remove(a);
    t.match(await world.nodeOf(b), /a100/);
    await expectUsed(t, ns, 2);
    t.equal(holders.peak(ns), 1);
  });

  t.test('a reservation keeps its room for the pod that it names', async (t) => {
    const ns = await world.team(`${prefix}-reserved`, { tpu: 4 });
    await world.mustCreate(reservation(ns, 'r', { tpu: 4 }, 'trainer'));
    await expectUsed(t, ns, 4, 'tpu');
    const results = await Promise.all(range(6).map((i) => world.create(tpus(ns, `p${i}`))));
    t.strictSame(tally(results.map(({ code }) => code)), { 403: 6 });
    await world.mustCreate(tpus(ns, 'trainer', 4));
    await world.nodeOf(tpus(ns, 'trainer'));
    await expectUsed(t, ns, 4, 'tpu');
  });
}
