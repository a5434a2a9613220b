// Sits between Berth and a real API server, to cause the faults that the server will not produce on demand.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { join } from 'node:path';
import { readBack } from '../test/kube/kubeconfigs.ts';

export class FaultProxy {
  /** Given `METHOD /path?query`, gives 'hang', a status code to fail with, or nothing to pass the request on. */
  fault: (line: string) => 'hang' | number | undefined = () => undefined;
  /** Watches of paths that match deliver nothing more, yet stay open. */
  stalled?: RegExp;
  readonly requests: string[] = [];

  readonly #watches = new Set();

  /** Drops the connection of every open watch. */
  cutWatches() {
    for (const response of this.#watches) response.destroy();
  }

  /** Listens before the first API server, and gives the path of an admin's kubeconfig that leads through it. */
  async adminKubeconfig(t, sandbox) {
    const { plane } = sandbox;
    const { token } = readBack(plane.kubeconfig);
    const url = await this.listen(t, sandbox, plane.apiServers[0].url);
    return plane.writeKubeconfig(`proxied-${new URL(url).port}`, token, [url]);
  }

  async listen(t, sandbox, target) {
    const read = (name) => readFileSync(join(sandbox.processes.folder, name));
    const { ca } = readBack(sandbox.plane.kubeconfig);
    const agent = new Agent({ ca, keepAlive: true });
    const server = createServer(
      { cert: read('kube-apiserver.crt'), key: read('kube-apiserver.key'), keepAliveTimeout: 90_000 },
      (incoming, outgoing) => {
        const { method, url, headers } = incoming;
        this.requests.push(`${method} ${url}`);
        const fault = this.fault(`${method} ${url}`);
        if (fault === 'hang') return;
        if (fault) return void outgoing.writeHead(fault).end('injected fault');

        if (url.includes('watch=true'))
          this.#watches.add(outgoing.on('close', () => this.#watches.delete(outgoing)));
        let dead = false;
        const isDead = () => (dead ||= url.includes('watch=true') && Boolean(this.stalled?.test(url)));
        const upstream = request(new URL(url, target), { method, headers, agent }, (response) => {
          outgoing.writeHead(response.statusCode, response.headersDistinct).flushHeaders();
          response.on('data', (chunk) => isDead() || outgoing.write(chunk));
          response.on('end', () => isDead() || outgoing.end()).on('error', () => outgoing.destroy());
        });
        upstream.on('error', () => outgoing.destroy());
        outgoing.on('close', () => outgoing.writableFinished || upstream.destroy());
        incoming.pipe(upstream);
      },
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    t.teardown(() => {
      server.close().closeAllConnections();
      agent.destroy();
    });
    return `https://127.0.0.1:${server.address().port}`;
  }
}
