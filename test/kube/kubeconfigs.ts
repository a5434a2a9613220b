// Kubeconfigs, and what they lead to: plugins, servers and proxies, all on loopback.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { parse, stringify } from 'yaml';
import { KubeClient } from '../../src/kube/client.ts';
import { loadConfig } from '../../src/kube/config.ts';
import { createAuthority, issue } from '../../src/server/x509.ts';

export const base64 = (text) => Buffer.from(text).toString('base64');

export const kubeconfigOf = (cluster, user = {}, name = 'test') => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': name,
  clusters: [{ name, cluster }],
  contexts: [{ name, context: { cluster: name, user: name } }],
  users: [{ name, user }],
});

/** Writes these files, of text or of objects, in a new folder. Gives a function from a name to its path. */
export function writeFiles(t, files) {
  const folder = mkdtempSync(join(tmpdir(), 'berth-kubeconfig-'));
  t.teardown(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(join(folder, name), isRaw ? content : stringify(content), { mode: 0o700 });
  }
  return (name) => join(folder, name);
}

export const configOf = (t, cluster, user = {}, env = {}) =>
  loadConfig({ kubeconfig: writeFiles(t, { config: kubeconfigOf(cluster, user) })('config') }, env);

export function clientOf(t, config) {
  const client = new KubeClient(config, 'cli');
  t.teardown(() => client.close());
  return client;
}

/** What a sandbox's kubeconfig holds. */
export function readBack(path) {
  const { clusters, users } = parse(readFileSync(path, 'utf8'));
  const { server, 'certificate-authority-data': data } = clusters[0].cluster;
  return { server, ca: Buffer.from(data, 'base64').toString(), token: users[0].user.token };
}

export const EXEC = {
  apiVersion: 'client.authentication.k8s.io/v1',
  command: './plugin',
  interactiveMode: 'Never',
};

/** A line of shell that prints an ExecCredential. The status may refer to variables. */
export const printCredential = (status, apiVersion = EXEC.apiVersion) =>
  `cat <<END\n${JSON.stringify({ apiVersion, kind: 'ExecCredential', status })}\nEND\n`;

export const script = (...lines) => ['#!/bin/sh', ...lines].join('\n');

/** Gives the port. */
export async function listen(t, server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

export async function certificateFor(subject, hosts) {
  const validity = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 86_400_000) };
  const authority = await createAuthority(randomUUID(), validity);
  return { ca: authority.cert, ...(await issue(authority, subject, hosts, validity)) };
}

export const sendJson = (response, body, code = 200) =>
  response.writeHead(code, { 'content-type': 'application/json' }).end(JSON.stringify(body));

export const echoHeaders = (request, response) => sendJson(response, request.headers);

/** Starts an HTTPS server, and gives a kubeconfig's cluster for it. */
export async function secureCluster(t, handler = echoHeaders, hosts = ['127.0.0.1']) {
  const { ca, ...pair } = await certificateFor('CN=server', hosts);
  const port = await listen(t, createSecureServer(pair, handler));
  return { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': base64(ca) };
}

/** Joins a socket to a port of this machine. */
export const tunnel = (socket, port) => pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});

/** An HTTP proxy that takes every host for this machine. `tunnels` has each CONNECT request. */
export async function startProxy(t, server = createServer()) {
  const tunnels = [];
  server.on('connect', ({ url, headers }, socket) => {
    tunnels.push({ url, authorization: headers['proxy-authorization'] });
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    tunnel(socket, Number(url.split(':').at(-1)));
  });
  return { address: `127.0.0.1:${await listen(t, server)}`, tunnels };
}
