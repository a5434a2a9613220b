import { fileURLToPath } from 'node:url';
import { Client, credentials } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import type { z } from 'zod';
import { sleep, type Clock } from '../kube/clock.ts';
import { REPLIES, type Kubelet } from './pod-resources.ts';

/**
 * Milliseconds between calls, for at most 20 a second. The kubelet allows 100, shared among all its clients.
 */
const SPACING = 50;
const DEADLINE = 5000;

export function connectKubelet(
  socket: string,
  clock: Clock,
  onCall: (method: string, failed: boolean) => void,
): Kubelet & { close(): void } {
  const proto = fileURLToPath(new URL('../../proto/pod-resources.proto', import.meta.url));
  // Protobuf omits zero values, so without `defaults` NUMA node 0 would have no ID.
  const service = loadSync(proto, { defaults: true, longs: Number })['v1.PodResourcesLister'];
  const client = new Client(`unix://${socket}`, credentials.createInsecure(), {
    'grpc.max_receive_message_length': 16 * 1024 * 1024,
    'grpc.initial_reconnect_backoff_ms': 200,
    'grpc.max_reconnect_backoff_ms': 1000,
    'grpc.enable_http_proxy': 0,
  });
  let nextAt = 0;

  async function call<T>(name: string, request: object, reply: z.ZodType<T>): Promise<T> {
    const method = service && !('format' in service) ? service[name] : undefined;
    if (!method) throw new Error(`${proto} has no method ${name}`);
    const wait = Math.max(0, nextAt - clock.monotonic());
    nextAt = clock.monotonic() + wait + SPACING;
    await sleep(clock, wait);
    const answer = await new Promise((resolve, reject) => {
      const options = { deadline: clock.now() + DEADLINE };
      client.makeUnaryRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        request,
        options,
        (error, value) => {
          onCall(name, error !== null);
          if (error) reject(error);
          else resolve(value);
        },
      );
    });
    return reply.parse(answer);
  }

  return {
    get: ({ namespace, name }) => call('Get', { podNamespace: namespace, podName: name }, REPLIES.get),
    list: () => call('List', {}, REPLIES.list),
    allocatable: () => call('GetAllocatableResources', {}, REPLIES.allocatable),
    close() {
      client.close();
    },
  };
}
