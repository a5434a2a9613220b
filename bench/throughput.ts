// No quota, native ResourceQuota, a webhook that does nothing, and Berth: in turns, on one control plane.
import { writeFileSync } from 'node:fs';
import { addWebhook } from '../e2e/other-webhook.ts';
import { waitFor, World } from '../e2e/world.ts';
import { GPU, grant, range } from '../test/builders.ts';
import { chart } from './chart.ts';
import { apiWrites, BUDGET, createPods, gpuPod, inParallel, processorTimes } from './load.ts';
import { percentile, table } from './report.ts';

const ROUNDS = 3;
const MODES = {
  none: 'No quota',
  native: 'Native ResourceQuota',
  floor: 'A webhook that does nothing',
  berth: 'Berth',
};
const WORKLOADS = [
  { title: '32 clients, one bucket', clients: 32, pods: 400, namespaces: 1 },
  { title: '32 clients, 200 buckets', clients: 32, pods: 400, namespaces: 200 },
  { title: 'One client', clients: 1, pods: 100, namespaces: 1 },
];

async function prepare(world, mode, names) {
  await inParallel(8, names.length, async (i) => {
    const name = await world.namespace(names[i], mode === 'berth' ? { team: names[i] } : { mode });
    const quota = {
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { namespace: name, name: 'q' },
      spec: { hard: { [`requests.${GPU}`]: '1M' } },
    };
    if (mode === 'native')
      await world
        .apply(quota)
        .then(() => waitFor('the quota', async () => (await world.get(quota)).status.used));
    if (mode === 'berth')
      await world
        .apply(grant(name, { gpu: 1e6 }))
        .then(() => waitFor('the bucket', async () => (await world.used(name)) === 0));
  });
}

async function counters(world) {
  const metrics = await (await fetch(`${world.sandbox.plane.etcdUrl}/metrics`)).text();
  return [
    await apiWrites(world),
    Number(/^etcd_network_client_grpc_received_bytes_total (\S+)/m.exec(metrics)[1]),
  ];
}

/** Writes are counted until Berth's claims are written and its holds gone, which is also when the next turn may start. */
async function turn(world, mode, { clients, pods }, names, round, before) {
  const claimed = () => world.resolutions('not_found');
  const claims = await claimed();
  const spent = processorTimes(world);
  const result = await createPods(world, clients, pods, (i) =>
    gpuPod(names[i % names.length], `p${round}-${i}`),
  );
  const cpu = Object.entries(processorTimes(world)).map(([name, time]) => [
    name,
    (time - spent[name]) / pods,
  ]);
  if (mode === 'berth')
    await waitFor(
      'the claims',
      async () =>
        (await claimed()) >= claims + result.times.length && (await world.metric('berth_ledger_holds')) === 0,
      { timeout: 120_000 },
    );
  const after = await counters(world);
  const [writes, bytes] = after.map((count, i) => (count - before[i]) / pods);
  return {
    ...result,
    ...Object.fromEntries(cpu),
    writes,
    bytes,
    after,
    p50: percentile(result.times, 0.5),
    p99: percentile(result.times, 0.99),
  };
}

export async function throughput(scope) {
  const world = await World.start(scope, { replicas: 2, apiServers: 2, fleet: false });
  await world.enforce(BUDGET);
  await addWebhook(scope, world, 'Validating', { mode: 'floor' }, () => ({ warnings: [] }));
  const groups = [];
  for (const [w, workload] of WORKLOADS.entries()) {
    const results = Object.fromEntries(Object.keys(MODES).map((mode) => [mode, []]));
    process.stderr.write(`${workload.title} `);
    // Round 0 warms up. A lone namespace is new each round, as native quota recounts all the pods in one.
    for (const round of range(ROUNDS + 1)) {
      const isNew = round === 0 || workload.namespaces === 1;
      const namesOf = (mode) =>
        range(workload.namespaces).map((i) => `${mode}-${w}-${workload.namespaces === 1 ? round : 0}-${i}`);
      const modes = Object.keys(MODES);
      for (const mode of isNew ? modes : []) await prepare(world, mode, namesOf(mode));
      let before = await counters(world);
      for (const mode of [...modes.slice(round % 4), ...modes.slice(0, round % 4)]) {
        const result = await turn(world, mode, workload, namesOf(mode), round, before);
        before = result.after;
        if (round > 0) results[mode].push(result);
        process.stderr.write('.');
      }
    }
    const of = (mode, field, share = 0.5) =>
      percentile(
        results[mode].map((one) => one[field]),
        share,
      );
    const rows = Object.entries(MODES).map(([mode, name]) => [
      name,
      `${of(mode, 'rate').toFixed(0)} (${of(mode, 'rate', 0).toFixed(0)} to ${of(mode, 'rate', 1).toFixed(0)})`,
      `${(of(mode, 'rate') / of('native', 'rate')).toFixed(2)}x`,
      ...['p50', 'p99'].map((field) => `${of(mode, field).toFixed(1)} ms`),
      results[mode].flatMap(({ errors }) => errors).length,
      of(mode, 'writes').toFixed(2),
      `${(of(mode, 'bytes') / 1000).toFixed(1)} KB`,
      ['kube-apiserver', 'etcd', 'berth', 'client', 'kube-scheduler', 'kube-controller-manager']
        .map((program) => of(mode, program).toFixed(1))
        .join(' + '),
    ]);
    process.stderr.write('\n');
    console.log(
      `${table([workload.title, 'Pods a second', 'Of native', 'p50', 'p99', 'Errors', 'API writes a pod', 'To etcd a pod'], rows)}\n`,
    );
    groups.push({
      title: workload.title,
      bars: Object.entries(MODES).map(([mode, name]) => ({
        name,
        values: [0, 0.5, 1].map((share) => of(mode, 'rate', share)),
      })),
    });
  }
  writeFileSync('docs/throughput.svg', chart(groups));
}
