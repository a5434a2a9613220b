import { Command, Option } from 'commander';
import type { AgentOptions } from './agent.ts';
import type { DoctorOptions } from './doctor.ts';
import {
  duration,
  examples,
  integer,
  output,
  repeatable,
  withCluster,
  withDaemon,
  withInstallation,
} from './options.ts';
import type { SandboxOptions } from './sandbox.ts';
import type { ServeOptions } from './serve.ts';
import type { TopologyOptions } from './topology.ts';
import type { UninstallOptions } from './uninstall.ts';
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
    .addOption(
      integer('--max-in-flight <count>', 'answer 429 past this many reviews at once', 1000, [1, 100_000]),
    )
    .addOption(duration('--shutdown-delay <duration>', 'how long to keep answering after SIGTERM', '10s'))
    .addHelpText('after', examples('berth serve --namespace berth-system'))
    .action(async (options: ServeOptions) => (await import('./serve.ts')).serve(options));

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
    .action(async (options: AgentOptions) => (await import('./agent.ts')).agent(options));

  withCluster(program.command('topology'))
    .description('show NUMA nodes, PCIe roots and devices, with what is free and who holds the rest')
    .argument('[node]', 'one node; by default every node with devices')
    .addOption(output())
    .addHelpText('after', examples('berth topology', 'berth topology gpu-7 -o json'))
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
    .addHelpText(
      'after',
      examples('berth sandbox --tour', 'berth sandbox --dir .sandbox --replicas 2 --api-servers 2'),
    )
    .action(async (options: SandboxOptions) => (await import('./sandbox.ts')).sandbox(options));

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
