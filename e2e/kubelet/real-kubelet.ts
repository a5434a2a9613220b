// A real kubelet with two NUMA nodes, confined to namespaces of its own and, where tests run as root, to `nobody`.
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  copyFileSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { NODES } from '../../src/api/resource.ts';
import { waitFor } from '../world.ts';
import { servePlugin, serveRuntime } from './stand-ins.ts';

const NOBODY = 65_534;
const isRoot = process.getuid() === 0;
const UNSHARE = [
  ...(isRoot ? ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : []),
  ...['unshare', '-Urmnpuif', '--mount-proc', '--kill-child'],
];

/** Why no kubelet can run here, if none can. */
export function whyNoKubelet() {
  const { status, stderr, error } = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), 'true'], {
    encoding: 'utf8',
    cwd: '/',
  });
  return status === 0 ? undefined : `user namespaces are unavailable: ${error?.message ?? stderr.trim()}`;
}

const configuration = (dir, featureGates) => ({
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  containerRuntimeEndpoint: `unix://${dir}/cri.sock`,
  featureGates: { KubeletInUserNamespace: true, ...featureGates },
  authentication: { webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  makeIPTablesUtilChains: false,
  oomScoreAdj: 0,
  failSwapOn: false,
  enableServer: false,
  readOnlyPort: 0,
  healthzPort: 0,
  volumePluginDir: '/var/lib/kubelet/volumeplugins',
  resolvConf: '',
  localStorageCapacityIsolation: false,
  evictionHard: { 'memory.available': '0%' },
  imageGCHighThresholdPercent: 100,
  nodeStatusUpdateFrequency: '1s',
  topologyManagerPolicy: 'single-numa-node',
});

function machineFiles() {
  const files = { 'sys/devices/system/cpu/online': '0-1\n', cpuinfo: '' };
  for (const i of [0, 1]) {
    files[`sys/devices/system/node/node${i}/meminfo`] = `Node ${i} MemTotal: 4194304 kB\n`;
    files[`sys/devices/system/node/node${i}/distance`] = i === 0 ? '10 20\n' : '20 10\n';
    files[`sys/devices/system/cpu/cpu${i}/topology/core_id`] = '0\n';
    files[`sys/devices/system/cpu/cpu${i}/topology/physical_package_id`] = `${i}\n`;
    files.cpuinfo += `processor\t: ${i}\ncpu MHz\t\t: 2000.000\nphysical id\t: ${i}\ncore id\t\t: 0\n\n`;
  }
  return files;
}

export class RealKubelet {
  /** Short, as a socket's path has 108 bytes. */
  readonly dir = mkdtempSync(join(tmpdir(), 'kubelet-'));
  readonly socket = join(this.dir, 'root/pod-resources/kubelet.sock');
  process;
  #plugins = [];

  /** `devices` gives the NUMA node of each device, by resource name. */
  constructor(
    readonly world,
    readonly name,
    readonly devices,
  ) {}

  async start(t, featureGates = {}) {
    const { dir, name, world } = this;
    const { plane, processes } = world.sandbox;
    const files = {
      ...machineFiles(),
      config: JSON.stringify(configuration(dir, featureGates)),
      kubeconfig: readFileSync(plane.kubeconfig),
    };
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(dir, path)), { recursive: true });
      writeFileSync(join(dir, path), text);
    }
    for (const i of [0, 1])
      symlinkSync(`../../cpu/cpu${i}`, join(dir, `sys/devices/system/node/node${i}/cpu${i}`));
    for (const folder of ['root', 'empty']) mkdirSync(join(dir, folder));
    // Copied, because `nobody` may be unable to reach them where they are.
    const programs = {
      kubelet: world.binary('kubelet'),
      node: process.execPath,
      'confine.sh': join(import.meta.dirname, 'confine.sh'),
    };
    for (const [copy, source] of Object.entries(programs)) copyFileSync(source, join(dir, copy));
    if (isRoot) spawnSync('chown', ['-R', `${NOBODY}:${NOBODY}`, dir]);

    const { port } = new URL(plane.apiServers[0].url);
    const relay = createServer((near) => pipeline(near, connect(port, '127.0.0.1'), near, () => {}));
    await once(relay.listen(join(dir, 'api.sock')), 'listening');
    chmodSync(join(dir, 'api.sock'), 0o666);
    const runtime = await serveRuntime(join(dir, 'cri.sock'));
    const flags = [`--config=${dir}/config`, `--kubeconfig=${dir}/kubeconfig`, `--hostname-override=${name}`];
    this.process = processes.start(
      name,
      [...UNSHARE, 'sh', join(dir, 'confine.sh'), dir, port, ...flags],
      join(dir, 'empty'),
    );
    t.teardown(async () => {
      await this.stop();
      runtime.forceShutdown();
      relay.close();
      rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
    });
    const isReady = async () =>
      (await world.admin.get(NODES, { name }))?.status.conditions.some(
        ({ type, status }) => type === 'Ready' && status === 'True',
      );
    await this.process.until('be Ready', isReady);
    await world.admin.patch(NODES, { name }, { spec: { taints: null } });
    await this.registerPlugins();
    return this;
  }

  async registerPlugins() {
    for (const [resource, numaNodes] of Object.entries(this.devices)) {
      this.#plugins.push(
        await waitFor('the kubelet to take a plugin', () =>
          servePlugin(join(this.dir, 'root/device-plugins'), resource, numaNodes),
        ),
      );
    }
    const offered = async () => {
      const { allocatable } = (await this.world.admin.get(NODES, { name: this.name })).status;
      return Object.entries(this.devices).every(
        ([resource, { length }]) => Number(allocatable[resource]) === length,
      );
    };
    await waitFor('its devices', offered);
  }

  /** The kubelet is pid 1 of its namespace, so the relay ends with it. */
  async stop() {
    await this.process.stop();
    for (const plugin of this.#plugins.splice(0)) plugin.forceShutdown();
  }
}
