import type { ConfigOptions } from '../kube/config.ts';
import { BERTH_VERSION, BUILT_FOR } from '../kube/build-info.ts';
import { describeSkew, readServerVersion } from '../kube/server-version.ts';
import { printData, type OutputOptions } from './output.ts';
import { print } from './terminal.ts';

export type VersionOptions = ConfigOptions & OutputOptions & { client?: boolean };

export async function version(options: VersionOptions): Promise<void> {
  if (!options.output) print(`Berth ${BERTH_VERSION}, built for Kubernetes ${BUILT_FOR}`);
  const server = options.client
    ? undefined
    : await (await import('./cluster.ts')).withClient(options, readServerVersion);
  if (options.output) printData({ version: BERTH_VERSION, builtFor: BUILT_FOR, server }, options.output);
  else if (server) {
    const versions = {
      binary: server.binary,
      emulation: server.emulation,
      'minimum compatibility': server.minCompatibility,
    };
    const known = Object.entries(versions).flatMap(([name, value]) => (value ? [`${name} ${value}`] : []));
    print(`Server: ${known.join(', ')}\n${describeSkew(server)}`);
  }
}
