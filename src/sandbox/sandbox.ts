import { setMaxListeners } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { DEFAULT_INSTALLATION, GROUP } from '../api/names.ts';
import { metadataOf } from '../api/object.ts';
import { SLICES } from '../api/resource.ts';
import { baseStatus, conditionOf } from '../api/status.ts';
import { discover } from '../kube/discovery.ts';
import { FIXED_PROBE } from '../registration/fixed-webhooks.ts';
import { probe } from '../registration/probe.ts';
import { Balancer } from './balancer.ts';
import { startControlPlane, type ControlPlane, type ControlPlaneOptions } from './control-plane.ts';
import { addNode, mixedFleet } from './fleet.ts';
import { installationOf, tokenOf } from './installation.ts';
import { Applier, readExample, type TypedManifest } from './manifests.ts';
import { LOOPBACK, Processes, waitFor } from './processes.ts';
import { SupervisedReplica } from './replicas.ts';
import { runSimulatedKubelet } from './simulated-kubelet.ts';

export interface BerthOptions {
  /** How to run `berth`. */
  command: readonly string[];
  replicas: number;
  flags?: readonly string[];
  /** Where a replica reaches its API server, if not directly. */
  via?: (url: string, replica: number) => Promise<string>;
}

/** A real control plane on loopback, to which Berth, nodes and examples can be added. */
export class Sandbox {
  readonly replicas: SupervisedReplica[] = [];
  readonly applier: Applier;
  webhookUrl = '';
  readonly #balancer = new Balancer(() => this.replicas.filter(({ ready }) => ready).map(({ port }) => port));
  readonly #running = new AbortController();
  readonly #tasks: Promise<unknown>[] = [];
  #announced = false;

  private constructor(
    readonly dir: string,
    readonly processes: Processes,
    readonly plane: ControlPlane,
    private readonly removeFiles: () => void,
    private readonly signal?: AbortSignal,
  ) {
    this.applier = new Applier(plane.admin);
    setMaxListeners(0, this.#running.signal);
    this.#tasks.push(runSimulatedKubelet(plane.admin, this.#running.signal));
  }

  /** Keeps its files in `dir`, or in a temporary folder, and removes only what it made. */
  static async start(options: ControlPlaneOptions & { dir?: string }): Promise<Sandbox> {
    const dir = options.dir === undefined ? mkdtempSync(join(tmpdir(), 'berth-')) : resolve(options.dir);
    const made = options.dir === undefined ? dir : mkdirSync(dir, { recursive: true });
    const state = join(dir, 'state');
    if (existsSync(state))
      throw new Error(
        `${state} exists: another sandbox is using it, or was killed; remove it, or choose another --dir`,
      );
    mkdirSync(state, { mode: 0o700 });
    const removeFiles = () => {
      for (const path of [state, join(dir, 'sandbox.json'), made ?? state])
        rmSync(path, { recursive: true, force: true });
    };
    const processes = new Processes(state);
    try {
      return new Sandbox(
        dir,
        processes,
        await startControlPlane(processes, options),
        removeFiles,
        options.signal,
      );
    } catch (error) {
      await processes.stop();
      removeFiles();
      throw error;
    }
  }

  /** Starts the stand-in for Berth's Service, and gives its port. */
  async openService(): Promise<number> {
    const port = await this.processes.freePort();
    await this.#balancer.listen(port);
    this.webhookUrl = `https://${LOOPBACK}:${port}`;
    return port;
  }

  async installBerth({ command, replicas, flags = [], via }: BerthOptions): Promise<void> {
    const { admin, apiServers } = this.plane;
    await this.openService();
    await this.applier.apply(installationOf(DEFAULT_INSTALLATION, this.webhookUrl));
    const token = await tokenOf(admin, DEFAULT_INSTALLATION);
    for (let i = 0; i < replicas; i++) {
      const { url = '' } = apiServers[i % apiServers.length] ?? {};
      const kubeconfig = this.plane.writeKubeconfig(`berth-${i + 1}`, token, [(await via?.(url, i)) ?? url]);
      await this.addReplica([
        ...command,
        'serve',
        `--kubeconfig=${kubeconfig}`,
        `--tls-host=${LOOPBACK}`,
        '--shutdown-delay=1s',
        ...flags,
      ]);
    }
    await this.untilBerthAnswers();
  }

  async addReplica(command: readonly string[]): Promise<SupervisedReplica> {
    const replica = await SupervisedReplica.start(
      this.processes,
      `berth-${this.replicas.length + 1}`,
      command,
    );
    this.replicas.push(replica);
    const onRestart = () => {
      if (this.#announced) this.announce();
    };
    this.#tasks.push(replica.supervise(this.#running.signal, onRestart));
    return replica;
  }

  async untilBerthAnswers(): Promise<void> {
    const { signal } = this;
    for (const replica of this.replicas.filter(({ restarts }) => restarts)) {
      await replica.process.until('be ready', () => Promise.resolve(replica.ready), signal);
    }
    for (const { admin } of this.plane.apiServers) {
      await waitFor('the API server to reach Berth', () => probe(admin, FIXED_PROBE, [FIXED_PROBE]), {
        signal,
      });
    }
  }

  async addFleet(): Promise<void> {
    const { nodes, dra } = mixedFleet();
    await Promise.all(nodes.map((node) => addNode(this.plane.admin, node)));
    if (await discover(this.plane.admin, SLICES)) await this.applier.apply(dra);
  }

  /** Applies manifests, and waits until each of Berth's that has a Ready or Active condition has it true. */
  async enforce(objects: readonly TypedManifest[]): Promise<void> {
    await this.applier.apply(objects);
    for (const object of objects.filter(
      ({ apiVersion, kind }) => apiVersion.startsWith(GROUP) && kind !== 'ResourceClaim',
    )) {
      const resource = await this.applier.resourceOf(object);
      const inForce = async () => {
        const stored = await this.plane.admin.get(resource, object.metadata);
        const status = baseStatus.parse(stored?.status ?? {});
        const condition = conditionOf(status, 'Ready') ?? conditionOf(status, 'Active');
        if (condition?.status !== 'True') throw new Error(condition?.message ?? 'it has no status');
        return status.observedGeneration === metadataOf(stored).generation;
      };
      await waitFor(`${object.kind} ${object.metadata.name ?? ''} to be in force`, inForce, {
        signal: this.signal,
      });
    }
  }

  addExamples(): Promise<void> {
    return this.enforce(readExample('sandbox.yaml'));
  }

  /**
   * Writes sandbox.json atomically. It is written again whenever a replica restarts, and so gets a new pid.
   */
  announce(): void {
    this.#announced = true;
    const description = {
      kubeconfig: this.plane.kubeconfig,
      apiServers: this.plane.apiServers.map(({ url }) => url),
      replicas: this.replicas.map(({ process: { pid }, metricsUrl }) => ({ pid, metricsUrl })),
    };
    const draft = join(this.processes.folder, 'sandbox.json');
    writeFileSync(draft, `${JSON.stringify(description, null, 2)}\n`);
    renameSync(draft, join(this.dir, 'sandbox.json'));
  }

  async stop(): Promise<void> {
    this.#running.abort();
    this.#balancer.close();
    await this.processes.stop();
    await Promise.all(this.#tasks);
    for (const { admin } of [this.plane, ...this.plane.apiServers]) admin.close();
    this.removeFiles();
  }
}
