import type { Server, Socket } from 'node:net';
import type { Clock } from '../kube/clock.ts';

/** A webhook's timeout. No review is still being answered after this. */
const GRACE = 10_000;

/**
 * Returns a function that stops a server and lets the reviews in flight finish. The API server also opens spare
 * connections that it never uses. Node would wait for those to end, so they are cut once the grace has passed.
 */
export function closerOf(
  app: { server: Server; close(): Promise<unknown> },
  clock: Clock,
): () => Promise<unknown> {
  const sockets = new Set<Socket>();
  app.server.on('connection', (socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  return () => {
    const cancel = clock.after(GRACE, () => {
      for (const socket of sockets) socket.destroy();
    });
    return app.close().finally(cancel);
  };
}
