// Memory and time to start, by the size of the cluster.
import { generated, GeneratedCluster } from './generated-cluster.ts';
import { serveAgainst } from './generated-replica.ts';
import { megabytes } from './load.ts';
import { table } from './report.ts';

async function measure(scope, share, owners = []) {
  const [pods, nodes, teams] = [150_000, 5000, 1000].map((count) => count * share);
  const cluster = new GeneratedCluster(generated({ pods, gpuPods: pods / 5, nodes, teams, owners }));
  const { replica, seconds } = await serveAgainst(scope, cluster);
  await replica.until(
    'lead, and write every bucket',
    async () => cluster.writes.AllowanceBucket >= 2000 * share,
  );
  const peak = megabytes(replica.pid, 'VmHWM');
  cluster.expire();
  await replica.until('list the pods again', async () => cluster.caughtUp === 2);
  if (replica.log.includes('"level":"error"')) throw new Error(replica.log.slice(0, 2000));
  const row = [
    ...[150_000, 5000, 40_000, 2000].map((count) => (count * share).toLocaleString('en')),
    owners.length > 0 ? 'Yes' : 'No',
    `${seconds.toFixed(1)} s`,
    `${peak} MB`,
    `${megabytes(replica.pid, 'VmHWM')} MB`,
    cluster.writes.ResourceClaim ?? 0,
  ];
  await replica.stop();
  return row;
}

export async function scale(scope) {
  const rows = [];
  for (const share of [0.01, 0.1, 0.5, 1]) rows.push(await measure(scope, share));
  rows.push(await measure(scope, 1, ['ReplicaSet', 'StatefulSet', 'Job']));
  console.log(
    table(
      [
        'Pods',
        'Nodes',
        'Devices',
        'Buckets',
        'Labels',
        'Ready in',
        'Peak resident',
        'After a second list',
        'Claims written',
      ],
      rows,
    ),
  );
}
