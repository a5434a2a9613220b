import { InvalidArgumentError, Option, type Command } from 'commander';
import { DEFAULT_INSTALLATION } from '../api/names.ts';

export function integer(
  flags: string,
  description: string,
  fallback: number,
  [least, most]: [number, number],
): Option {
  return new Option(flags, description).default(fallback).argParser((text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to ${most}.`);
  });
}

const UNITS = new Map(Object.entries({ s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }));

function milliseconds(text: string): number {
  const unit = /^\d+[smhd]$/.test(text) && UNITS.get(text.slice(-1));
  if (!unit) throw new InvalidArgumentError('It must be a duration such as 30s, 5m, 12h or 90d.');
  return parseInt(text) * unit;
}

export function duration(flags: string, description: string, fallback: string, least = '0s'): Option {
  return new Option(flags, description).default(milliseconds(fallback), fallback).argParser((text) => {
    if (milliseconds(text) < milliseconds(least))
      throw new InvalidArgumentError(`It must be at least ${least}.`);
    return milliseconds(text);
  });
}

export const repeatable = (value: string, previous: string[] = []): string[] => [...previous, value];

export function onlyOnce(value: string, previous: string | undefined): string {
  if (previous !== undefined)
    throw new InvalidArgumentError('It can be given only once; join the files with cat.');
  return value;
}

export const withCluster = (command: Command): Command =>
  command
    .option(
      '--kubeconfig <file>',
      "the kubeconfig; by default $KUBECONFIG, ~/.kube/config or the pod's own account",
    )
    .option('--context <name>', 'the kubeconfig context');

export const withInstallation = (command: Command): Command =>
  withCluster(command)
    .option(
      '--name <name>',
      "the name of Berth's ServiceAccount, Service and webhook configurations",
      DEFAULT_INSTALLATION.name,
    )
    .option('-n, --namespace <name>', "Berth's namespace", DEFAULT_INSTALLATION.namespace);

export const withDaemon = (command: Command): Command =>
  command
    .option('--address <ip>', 'the address to listen on; by default every one')
    .addOption(
      integer('--metrics-port <port>', 'the port of /healthz, /readyz and /metrics', 8080, [1, 65_535]),
    )
    .addOption(
      new Option('--log-level <level>', 'the least level to log')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    );

export const examples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;

export const output = (): Option =>
  new Option('-o, --output <format>', 'print data for programs').choices(['json', 'yaml']);

export const tableOr = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'how to print it').choices(['table', ...formats]).default('table');

export const files = (): Option =>
  new Option('-f, --filename <path...>', 'files or folders of YAML or JSON, or - for standard input');

export const recursive = (): Option => new Option('-R, --recursive', 'read the subfolders of folders too');
