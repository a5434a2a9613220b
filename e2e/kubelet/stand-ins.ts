// The kubelet's neighbours: a container runtime that runs nothing, and device plugins with made-up devices.
import { randomUUID } from 'node:crypto';
import { chmodSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition, Server, ServerCredentials, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';

const load = (file) =>
  loadPackageDefinition(loadSync(join(import.meta.dirname, file), { defaults: true, longs: String }));
const { runtime } = load('runtime.proto');
const { v1beta1 } = load('device-plugin.proto');

function unary(handlers) {
  const wrap =
    (handle) =>
    ({ request }, done) => {
      const reply = handle(request);
      done(reply ? null : { code: status.NOT_FOUND }, reply);
    };
  return Object.fromEntries(Object.entries(handlers).map(([name, handle]) => [name, wrap(handle)]));
}

async function serve(socket, services) {
  const server = new Server();
  for (const [{ service }, handlers] of services) server.addService(service, handlers);
  rmSync(socket, { force: true });
  await promisify(server.bindAsync).call(server, `unix://${socket}`, ServerCredentials.createInsecure());
  chmodSync(socket, 0o666);
  return server;
}

const [RUNNING, EXITED, NOT_READY] = [1, 2, 1];
const now = () => `${Date.now()}000000`;

export function serveRuntime(socket) {
  const [sandboxes, containers] = [new Map(), new Map()];
  const add = (items, fields) => {
    const id = randomUUID();
    items.set(id, { id, state: 0, createdAt: now(), ...fields });
    return { id };
  };
  const change = (items, id, fields) => Object.assign(items.get(id) ?? {}, fields);
  const find =
    (items) =>
    ({ id }) =>
      items.has(id) && { status: items.get(id) };
  const list =
    (items) =>
    ({ filter }) => ({
      items: [...items.values()].filter(
        (item) =>
          ['id', 'podSandboxId'].every((key) => !filter?.[key] || filter[key] === item[key]) &&
          (!filter?.state || filter.state.state === item.state) &&
          Object.entries(filter?.labelSelector ?? {}).every(([key, value]) => item.labels[key] === value),
      ),
    });
  const ended = () => ({ state: EXITED, finishedAt: now() });
  const runtimeService = unary({
    Version: () => ({
      version: '0.1.0',
      runtimeName: 'stand-in',
      runtimeVersion: '1.0.0',
      runtimeApiVersion: 'v1',
    }),
    Status: () => ({
      status: { conditions: ['RuntimeReady', 'NetworkReady'].map((type) => ({ type, status: true })) },
    }),
    RunPodSandbox: ({ config }) => add(sandboxes, { ...config, network: { ip: '192.0.2.2' } }),
    StopPodSandbox: ({ id }) => change(sandboxes, id, { state: NOT_READY }),
    RemovePodSandbox: ({ id }) => (sandboxes.delete(id), {}),
    PodSandboxStatus: find(sandboxes),
    ListPodSandbox: list(sandboxes),
    // With an empty log path, the kubelet would delete the files in its working directory.
    CreateContainer: ({ podSandboxId, config }) =>
      add(containers, {
        ...config,
        podSandboxId,
        imageRef: 'image',
        logPath: `/var/log/pods/${randomUUID()}.log`,
      }),
    // A container named `init` ends as soon as it starts.
    StartContainer: ({ id }) =>
      change(containers, id, {
        state: RUNNING,
        startedAt: now(),
        ...(containers.get(id).labels['io.kubernetes.container.name'] === 'init' && ended()),
      }),
    StopContainer: ({ id }) => change(containers, id, ended()),
    RemoveContainer: ({ id }) => (containers.delete(id), {}),
    ContainerStatus: find(containers),
    ListContainers: list(containers),
  });
  const imageService = unary({
    ImageFsInfo: () => ({ imageFilesystems: [{ timestamp: now(), fsId: { mountpoint: '/var/lib' } }] }),
    ImageStatus: () => ({ image: { id: 'image', size: 1 } }),
    ListImages: () => ({}),
  });
  return serve(socket, [
    [runtime.v1.RuntimeService, runtimeService],
    [runtime.v1.ImageService, imageService],
  ]);
}

/** Offers one device on each of these NUMA nodes. A kubelet that restarts needs this done again. */
export async function servePlugin(folder, resourceName, numaNodes) {
  const stem = resourceName.split('/')[1];
  const devices = numaNodes.map((id, i) => ({
    id: `${stem}-${i}`,
    health: 'Healthy',
    topology: { nodes: [{ id }] },
  }));
  const handlers = {
    ...unary({ GetDevicePluginOptions: () => ({}), Allocate: (request) => request }),
    ListAndWatch: (call) => call.write({ devices }),
  };
  const server = await serve(join(folder, `${stem}.sock`), [[v1beta1.DevicePlugin, handlers]]);
  const client = new v1beta1.Registration(
    `unix://${join(folder, 'kubelet.sock')}`,
    credentials.createInsecure(),
    { 'grpc.use_local_subchannel_pool': 1 },
  );
  try {
    await promisify(client.Register).call(client, {
      version: 'v1beta1',
      endpoint: `${stem}.sock`,
      resourceName,
    });
    return server;
  } catch (error) {
    server.forceShutdown();
    throw error;
  } finally {
    client.close();
  }
}
