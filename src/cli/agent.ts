import { resolve } from 'node:path';
import { collectDefaultMetrics } from 'prom-client';
import { Agent } from '../agent/agent.ts';
import { readCpuTopology } from '../agent/cpus.ts';
import { connectKubelet } from '../agent/grpc-kubelet.ts';
import { KubeClient } from '../kube/client.ts';
import { systemClock as clock } from '../kube/clock.ts';
import { loadConfig, type ConfigOptions } from '../kube/config.ts';
import { createHealth, listen } from '../server/health.ts';
import { createLogger } from '../telemetry/logger.ts';
import { createAgentMetrics } from '../telemetry/metrics.ts';
import { PermissionLog } from '../telemetry/permission-log.ts';
import { untilSignalled } from './signals.ts';

export interface AgentOptions extends ConfigOptions {
  nodeName: string;
  kubeletSocket: string;
  sysfs: string;
  address?: string;
  metricsPort: number;
  logLevel: string;
}

export async function agent(options: AgentOptions): Promise<void> {
  const { signal } = untilSignalled();
  const log = createLogger(options.logLevel);
  const metrics = createAgentMetrics();
  collectDefaultMetrics({ register: metrics.registry });
  const permissions = new PermissionLog(log);
  const client = new KubeClient(loadConfig(options), 'agent', permissions.observe.bind(permissions));
  const kubelet = connectKubelet(resolve(options.kubeletSocket), clock, (method, failed) => {
    metrics.kubeletCalls.inc({ method, result: failed ? 'error' : 'ok' });
  });
  const numaNodeOfCpu = readCpuTopology(options.sysfs);
  const running = new Agent({
    nodeName: options.nodeName,
    numaNodeOfCpu,
    kubelet,
    client,
    clock,
    metrics,
    log,
  });

  const health = createHealth({ whyNotReady: () => running.whyNotReady, registry: metrics.registry });
  await listen(health, options.address, options.metricsPort);
  await running.run(signal);
  await health.close();
  kubelet.close();
  client.close();
}
