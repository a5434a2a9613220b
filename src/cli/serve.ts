import type { Installation } from '../api/names.ts';
import { systemClock } from '../kube/clock.ts';
import { loadConfig, type ConfigOptions } from '../kube/config.ts';
import { Replica, type ReplicaOptions } from '../server/replica.ts';
import { createLogger } from '../telemetry/logger.ts';
import { untilSignalled } from './signals.ts';

export type ServeOptions = ConfigOptions & Installation & ReplicaOptions & { logLevel: string };

export async function serve(options: ServeOptions): Promise<void> {
  if (options.clientName && !options.clientCa) throw new Error('--client-name needs --client-ca');
  await new Replica(options, {
    terminating: untilSignalled().signal,
    config: loadConfig(options),
    installation: { name: options.name, namespace: options.namespace },
    clock: systemClock,
    log: createLogger(options.logLevel),
  }).run();
}
