import { Command, Option } from 'commander';
import { duration, examples, integer, repeatable, withDaemon, withInstallation } from './options.ts';
import type { SandboxOptions } from './sandbox.ts';
import type { ServeOptions } from './serve.ts';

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
    .addOption(
      integer('--max-in-flight <count>', 'answer 429 past this many reviews at once', 1000, [1, 100_000]),
    )
    .addOption(duration('--shutdown-delay <duration>', 'how long to keep answering after SIGTERM', '10s'))
    .addHelpText('after', examples('berth serve --namespace berth-system'))
    .action(async (options: ServeOptions) => (await import('./serve.ts')).serve(options));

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

  return program;
}
