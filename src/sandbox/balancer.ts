import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { LOOPBACK } from './processes.ts';

/** Stands in for a Service: each new connection goes to the next ready backend, and stays there. */
export class Balancer {
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ pauseOnConnect: true, noDelay: true }, (client) => {
    const ports = this.backends();
    const first = this.#turn++ % Math.max(ports.length, 1);
    this.#forward(this.#track(client), [...ports.slice(first), ...ports.slice(0, first)]);
  });
  #turn = 0;

  constructor(private readonly backends: () => number[]) {}

  async listen(port: number): Promise<void> {
    await once(this.#server.listen(port, LOOPBACK), 'listening');
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #forward(client: Socket, [port, ...others]: number[]): void {
    if (port === undefined) {
      client.resetAndDestroy();
      return;
    }
    const backend = this.#track(connect({ port, host: LOOPBACK, noDelay: true }));
    const tryNext = () => {
      this.#forward(client, others);
    };
    backend.once('error', tryNext).once('connect', () => {
      backend.off('error', tryNext).once('close', () => client.end());
      client
        .once('close', () => backend.destroy())
        .pipe(backend)
        .pipe(client);
    });
  }

  #track(socket: Socket): Socket {
    this.#sockets.add(socket);
    return socket.on('error', () => socket.destroy()).once('close', () => this.#sockets.delete(socket));
  }
}
