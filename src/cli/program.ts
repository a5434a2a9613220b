import { existsSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { Command, Option } from 'commander';
import { IGNORABLE_COLUMNS } from '../offline/simulate/job.ts';
import type { AgentOptions } from './agent.ts';
import type { CheckOptions } from './check.ts';
import type { DashboardOptions } from './dashboard.ts';
import type { DiscoverOptions } from './discover.ts';
import type { DoctorOptions } from './doctor.ts';
import type { ImportOptions } from './import.ts';
import type { JobsOptions } from './jobs.ts';
import {
  duration,
  examples,
  files,
  integer,
  onlyOnce,
  output,
  recursive,
  repeatable,
  tableOr,
  withCluster,
  withDaemon,
  withInstallation,
} from './options.ts';
import type { ReportOptions } from './report.ts';
import type { SandboxOptions } from './sandbox.ts';
import type { ServeOptions } from './serve.ts';
import type { SimulateOptions } from './simulate.ts';
import type { TopologyOptions } from './topology.ts';
import type { UninstallOptions } from './uninstall.ts';
import type { UsageOptions } from './usage.ts';
import type { VersionOptions } from './version.ts';

/** Every command and flag. A command's code is loaded only when it runs, so that `--help` is quick. */
export function createProgram(): Command {
  const program = new Command('berth')
    .description('GPU quota and device locality for Kubernetes')
    .showHelpAfterError('(add --help for usage)')
    .exitOverride();

  withDaemon(withInstallation(program.command('serve')))
    .description('run the admission webhook and its controllers')
    .addOption(integer('--port <port>', 'the HTTPS port of the webhook', 8443, [1, 65_535]))
    .option(
      '--tls-dir <folder>',
      'serve tls.crt and tls.key from here, in place of a certificate that Berth makes',
    )
    .option(
      '--tls-host <host>',
      'a name for the certificate that Berth makes; by default NAME.NAMESPACE.svc',
      repeatable,
    )
    .addOption(
      duration(
        '--certificate-lifetime <duration>',
        'the life of the certificates that Berth makes',
        '365d',
        '30s',
      ),
    )
    .option('--client-ca <file>', 'answer only callers that have a certificate from this authority')
    .option(
      '--client-name <name>',
      'with --client-ca, a common name that may call; by default any',
      repeatable,
    )
    .option(
      '--trusted-namespace <name>',
      "a namespace whose pods may call the webhook and read every metric, besides kube-system and Berth's own",
      repeatable,
    )
    .addOption(
      integer('--max-in-flight <count>', 'answer 429 past this many reviews at once', 1000, [1, 100_000]),
    )
    .option('--no-blocks', 'write the bucket before every admission, even while it has ample room')
    .addOption(
      integer('--usage-months <count>', 'how many past months of UsageRecords to keep', 25, [13, 1200]),
    )
    .addOption(integer('--job-days <count>', 'for how many days to keep the history of jobs', 35, [1, 1000]))
    .addOption(duration('--shutdown-delay <duration>', 'how long to keep answering after SIGTERM', '10s'))
    .addHelpText('after', examples('berth serve --namespace berth-system'))
    .action(async (options: ServeOptions) => {
      // Left to itself, V8 lets a heap grow to as much as four times what is live before it collects.
      setFlagsFromString('--heap-growing-percent=15');
      // Much of what a list allocates is kept. V8 would conclude that the same code always makes long-lived objects,
      // and put its later garbage where only a full collection frees it.
      setFlagsFromString('--no-allocation-site-pretenuring');
      await (await import('./serve.ts')).serve(options);
    });

  withDaemon(withCluster(program.command('agent')))
    .description('run the node agent, which reports device-plugin devices from the kubelet')
    .addOption(
      new Option('--node-name <name>', 'this node, from the downward API')
        .env('NODE_NAME')
        .makeOptionMandatory(),
    )
    .option(
      '--kubelet-socket <file>',
      "the kubelet's PodResources socket",
      '/var/lib/kubelet/pod-resources/kubelet.sock',
    )
    .option('--sysfs <folder>', 'where sysfs is mounted', '/sys')
    .addHelpText('after', examples('berth agent --node-name gpu-7'))
    .action(async (options: AgentOptions) => {
      // The agent runs on every node and does little, so trade speed for memory. The flags must be set before
      // its modules load.
      for (const flag of [
        '--optimize-for-size',
        '--semi-space-growth-factor=1',
        '--no-opt',
        '--no-sparkplug',
      ])
        setFlagsFromString(flag);
      await (await import('./agent.ts')).agent(options);
    });

  withCluster(program.command('usage'))
    .description("show each bucket's usage; for one consumer, also who holds it, and who waits and why")
    .argument('[consumer]', 'a name, or Kind/name')
    .option(
      '-n, --namespace <name>',
      'show only the buckets that this namespace pays into, with its holders and waiting pods',
    )
    .addOption(
      new Option('-A, --all-namespaces', 'show every namespace, which is the default').conflicts('namespace'),
    )
    .option('-w, --watch', 'keep it current')
    .addOption(output())
    .addHelpText('after', examples('berth usage', 'berth usage Team/vision --watch'))
    .action(async (consumer: string | undefined, options: UsageOptions) =>
      (await import('./usage.ts')).usage(consumer, options),
    );

  withCluster(program.command('report'))
    .description('show who used how many device hours, and what they cost')
    .addOption(new Option('--month <YYYY-MM>', 'one month; by default this one').conflicts(['from', 'to']))
    .option('--from <YYYY-MM-DD>', 'the first day')
    .option('--to <YYYY-MM-DD>', 'the last day, which is included; by default today')
    .option(
      '--by <columns>',
      'kinds of consumer, or namespace, model, user, preemptible and day, with commas between',
      'namespace',
    )
    .addOption(tableOr('csv', 'json'))
    .addHelpText(
      'after',
      examples(
        'berth report --by Team,model',
        'berth report --month 2027-01 --by Team,user -o csv > january.csv',
      ),
    )
    .action(async (options: ReportOptions) => (await import('./report.ts')).report(options));

  withCluster(program.command('jobs'))
    .description('list the jobs that have ended, run or wait: how long each waited and ran, and why it ended')
    .option('--from <YYYY-MM-DD>', 'the first day, in UTC; by default as far back as the history goes')
    .option('--to <YYYY-MM-DD>', 'the last day, which is included; by default today')
    .option('-n, --namespace <name>', 'only this namespace, for whose last 50 the view role is enough')
    .addOption(
      new Option('-A, --all-namespaces', 'every namespace, which is the default').conflicts('namespace'),
    )
    .option('--user <name>', "only this user's, as a WorkloadPolicy names them")
    .addOption(tableOr('csv', 'json'))
    .addHelpText(
      'after',
      examples('berth jobs -n vision', 'berth jobs --from 2027-01-01 --to 2027-01-31 -o csv > january.csv'),
    )
    .action(async (options: JobsOptions) => (await import('./jobs.ts')).jobs(options));

  withCluster(program.command('dashboard'))
    .description(
      'serve a read-only page of usage, queues, nodes and hours on loopback, and print its address',
    )
    .addOption(integer('--port <port>', 'the port; 0 takes a free one', 7420, [0, 65_535]))
    .option(
      '-n, --namespace <name>',
      'show only what concerns this namespace, for which the view role is enough',
    )
    .addHelpText('after', examples('berth dashboard', 'berth dashboard -n vision --port 0'))
    .action(async (options: DashboardOptions) => (await import('./dashboard.ts')).dashboard(options));

  program
    .command('check')
    .description(
      'admit workloads against policies, with no cluster; exit 1 if one is refused, 2 for bad input',
    )
    .addOption(files().makeOptionMandatory())
    .addOption(recursive())
    .option('-n, --namespace <name>', 'the namespace of objects that name none', 'default')
    .option('--strict', 'exit 1 on a warning too')
    .option('--as <username>', 'who applies the objects, for policies that read request.userInfo')
    .option('--as-group <group>', 'a group of that user', repeatable)
    .addOption(output())
    .addHelpText(
      'after',
      examples(
        'berth check -f policies/ -f job.yaml',
        'berth check --strict -R -f policies/ -f apps/',
        'helm template my-app | berth check -f policies/ -f -',
      ),
    )
    .action(async (options: CheckOptions) => (await import('./check.ts')).check(options));

  program
    .command('simulate')
    .description('replay jobs against policies and nodes, with no cluster, and show who would have waited')
    .addOption(files().makeOptionMandatory())
    .addOption(recursive())
    .requiredOption(
      '--jobs <file>',
      'a CSV of jobs, as `berth jobs -o csv` writes, or - for standard input',
      onlyOnce,
    )
    .option('--vs <path...>', 'objects that replace or add to those of -f, for a second run')
    .addOption(
      duration(
        '--checkpoint <duration>',
        'how often a job saves its work; with 0s, an evicted job starts anew',
        '30m',
      ),
    )
    .option('--time-zone <name>', 'the zone of the times in the CSV that name none; by default UTC')
    .addOption(
      new Option('--ignore <column...>', 'replay the jobs as if these columns were empty').choices(
        IGNORABLE_COLUMNS,
      ),
    )
    .option('--chart <file.svg>', 'draw waits and use over time')
    .option(
      '--history <file.csv>',
      'write what became of each job in the last run, as `berth jobs` would list it',
    )
    .addOption(tableOr('json'))
    .addHelpText(
      'after',
      examples(
        'berth simulate -f cluster.yaml -f policies/ --jobs jobs.csv',
        'berth simulate -f cluster.yaml -f policies/ --jobs jobs.csv --vs sharing.yaml --chart waits.svg',
      ),
    )
    .action(async (options: SimulateOptions) => {
      // As for `serve`: a replay makes much garbage, and keeps little.
      setFlagsFromString('--heap-growing-percent=50');
      await (await import('./simulate.ts')).simulateCommand(options);
    });

  withCluster(program.command('discover'))
    .description('print DeviceProfiles in Warn, and a LocalityPolicy, for the devices of a cluster or a dump')
    .addOption(files())
    .addOption(recursive())
    .addOption(output())
    .addHelpText(
      'after',
      examples(
        'berth discover | kubectl apply -f -',
        'kubectl get nodes,resourceslices,deviceclasses -o yaml | berth discover -f -',
      ),
    )
    .action(async (options: DiscoverOptions) => (await import('./discover.ts')).discover(options));

  withCluster(program.command('import'))
    .description(
      "print Berth's objects for ResourceQuotas and the quota of OpenShift, Capsule, Kueue, Volcano and Milo, from a cluster or files",
    )
    .addOption(files())
    .addOption(recursive())
    .option('-n, --namespace <name>', 'the namespace to read, or of quotas in files that name none')
    .option('-A, --all-namespaces', "read every namespace, and other tools' cluster-wide quota")
    .addOption(output())
    .addHelpText('after', examples('berth import -A > quota.yaml', 'berth import -f quotas/'))
    .action(async (options: ImportOptions) => (await import('./import.ts')).importQuotas(options));

  withCluster(program.command('topology'))
    .description(
      "show each node's NUMA nodes, PCIe roots and devices, and each profile's blocks and racks, with what is free",
    )
    .argument('[node]', 'one node; by default every node with devices')
    .option(
      '--domain <path>',
      'only one domain and its nodes, by its label values from the widest level, such as b1/r7',
    )
    .option('--summary', 'only the trees of domains, and no node')
    .addOption(output())
    .addHelpText(
      'after',
      examples(
        'berth topology',
        'berth topology --summary',
        'berth topology --domain b1/r7',
        'berth topology gpu-7 -o json',
      ),
    )
    .action(async (node: string | undefined, options: TopologyOptions) =>
      (await import('./topology.ts')).topology(node, options),
    );

  program
    .command('sandbox')
    .description('run a real local control plane with Berth, simulated GPU nodes and example policies')
    .option('--dir <folder>', 'where to keep its files and write sandbox.json; by default a temporary folder')
    .addOption(integer('--replicas <count>', 'replicas of Berth', 1, [1, 8]))
    .addOption(integer('--api-servers <count>', 'API servers', 1, [1, 4]))
    .option('--empty', 'leave out the nodes and the example policies')
    .option('--no-policies', 'leave out the example policies, and keep the nodes')
    .addOption(new Option('--tour', 'narrate a demo, then exit').conflicts(['empty', 'policies']))
    .option(
      '--bin-dir <folder>',
      'look here first for etcd and the Kubernetes binaries; by default $BERTH_BIN_DIR',
    )
    .option('--kubernetes-version <version>', 'install and run this release, such as 1.33.4')
    .option(
      '--feature-gates <gates>',
      'for the API server, scheduler and controller manager, such as DRAConsumableCapacity=true',
    )
    .addHelpText(
      'after',
      examples('berth sandbox --tour', 'berth sandbox --dir .sandbox --replicas 2 --api-servers 2'),
    )
    .action(async (options: SandboxOptions) => {
      if (!existsSync(new URL('../sandbox', import.meta.url)))
        throw new Error("the sandbox is not part of Berth's image; run `npm run sandbox` in a clone");
      await (await import('./sandbox.ts')).sandbox(options);
    });

  withInstallation(program.command('doctor'))
    .description('check an installation, and give a remedy for each failure')
    .addOption(output())
    .addHelpText('after', examples('berth doctor', 'berth doctor -n gpu-system'))
    .action(async (options: DoctorOptions) => (await import('./doctor.ts')).doctor(options));

  withInstallation(program.command('uninstall'))
    .description(
      "stop Berth, delete its webhook configurations and lift its gates; the chart's pre-delete Job runs this",
    )
    .option('--keep-secret', 'leave the certificate Secret, as one that Berth did not make')
    .addHelpText('after', examples('berth uninstall -n berth-system'))
    .action(async (options: UninstallOptions) => (await import('./uninstall.ts')).uninstall(options));

  withCluster(program.command('version'))
    .description("show Berth's version, the server's, and whether that is supported")
    .option('--client', 'do not contact a cluster')
    .addOption(output())
    .addHelpText('after', examples('berth version', 'berth version --client'))
    .action(async (options: VersionOptions) => (await import('./version.ts')).version(options));

  return program;
}
