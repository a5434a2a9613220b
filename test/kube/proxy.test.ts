import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import t from 'tap';
import { proxyFromEnvironment } from '../../src/kube/proxy.ts';
import {
  base64,
  certificateFor,
  clientOf,
  configOf,
  echoHeaders,
  listen,
  secureCluster,
  sendJson,
  startProxy,
  tunnel,
} from './kubeconfigs.ts';

const cluster = await secureCluster(t);

const proxyOf = (server, env) => proxyFromEnvironment(new URL(server), env)?.href;

t.test('each scheme has its own variable, and upper case comes first', async (t) => {
  for (const [server, env, expected] of [
    ['https://api.invalid', { HTTPS_PROXY: 'one:3128', https_proxy: 'two' }, 'http://one:3128/'],
    ['https://api.invalid', { HTTPS_PROXY: '', https_proxy: 'socks5://two:1080' }, 'socks5h://two:1080'],
    ['https://api.invalid', { HTTP_PROXY: 'one', ALL_PROXY: 'two' }, undefined],
    ['http://api.invalid', { HTTPS_PROXY: 'one', http_proxy: 'https://two' }, 'https://two/'],
  ])
    t.equal(proxyOf(server, env), expected);
});

t.test('NO_PROXY is read as Go reads it, and loopback is never proxied', async (t) => {
  for (const [host, exceptions, isDirect] of [
    ['localhost', '', true],
    ['127.8.8.8', '', true],
    ['[::1]:6443', '', true],
    ['api.corp.invalid', '*', true],
    ['api.corp.invalid', 'other, CORP.invalid', true],
    ['corp.invalid', 'corp.invalid', true],
    ['corp.invalid', '.corp.invalid', false],
    ['api.corp.invalid', '*.corp.invalid', true],
    ['acorp.invalid', 'corp.invalid', false],
    ['corp.invalid', 'corp.invalid:443', true],
    ['corp.invalid:6443', 'corp.invalid:443', false],
    ['192.0.2.1', '192.0.2.0/24', true],
    ['192.0.2.1', '192.0.2.128/25,2.1,192.0.2.1/99,,:443', false],
    ['192.0.2.1:6443', '192.0.2.1:6443', true],
    ['[2001:db8::1]', '2001:db8::/32', true],
    ['[2001:db8::1]', '2001:db8:0::1', true],
    ['[2001:db8::1]', '[2001:db8::1]:443', true],
    ['[2001:db8::1]', '0.0.0.0/0', false],
  ])
    t.equal(
      proxyOf(`https://${host}`, { HTTPS_PROXY: 'proxy', no_proxy: exceptions }) === undefined,
      isDirect,
      `${host} in "${exceptions}"`,
    );
});

const through = (t, proxy, target = cluster) =>
  clientOf(t, configOf(t, { ...target, 'proxy-url': proxy }, { token: 'secret' }));

t.test('requests share a tunnel, and only the proxy gets its password', async (t) => {
  const { address, tunnels } = await startProxy(t);
  const client = through(t, `http://me:p%40ss@${address}`);
  await client.getPath('/');
  t.match(await client.getPath('/'), { authorization: 'Bearer secret', 'proxy-authorization': undefined });
  t.strictSame(tunnels, [{ url: new URL(cluster.server).host, authorization: `Basic ${base64('me:p@ss')}` }]);
  const impostor = await secureCluster(t, echoHeaders, ['localhost']);
  await t.rejects(
    through(t, `http://${address}`, impostor).getPath('/'),
    /does not match certificate's altnames/,
  );
});

t.test("an https proxy is trusted by the cluster's authorities", async (t) => {
  const { ca, ...pair } = await certificateFor('CN=proxy', ['127.0.0.1']);
  const { address } = await startProxy(t, createSecureServer(pair));
  const both = base64(ca + Buffer.from(cluster['certificate-authority-data'], 'base64'));
  await t.rejects(through(t, `https://${address}`).getPath('/'), /certificate.*through the proxy/);
  await t.resolves(
    through(t, `https://${address}`, { ...cluster, 'certificate-authority-data': both }).getPath('/'),
  );
});

t.test('a SOCKS proxy resolves the name of the server', async (t) => {
  const names = [];
  const socks = createTcpServer(async (socket) => {
    await once(socket, 'data');
    socket.write(Buffer.from([5, 0]));
    const [request] = await once(socket, 'data');
    names.push(request.subarray(5, -2).toString());
    socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    tunnel(socket, request.readUInt16BE(request.length - 2));
  });
  const named = await secureCluster(t, echoHeaders, ['localhost']);
  named.server = named.server.replace('127.0.0.1', 'localhost');
  const client = through(t, `socks5://127.0.0.1:${await listen(t, socks)}`, named);
  t.match([await client.getPath('/'), names], [{ authorization: 'Bearer secret' }, ['localhost']]);
});

t.test('a request for an http server goes to the proxy whole', async (t) => {
  const port = await listen(
    t,
    createServer(({ url }, response) => sendJson(response, { url })),
  );
  const server = `http://localhost:${port}/prefix`;
  t.strictSame(await through(t, `http://127.0.0.1:${port}`, { server }).getPath('/version'), {
    url: `${server}/version`,
  });
});

t.test("a proxy's refusal is not taken for the API server's answer", async (t) => {
  const proxy = createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 404 Not Found\r\n\r\n'));
  const port = await listen(t, proxy);
  await t.rejects(through(t, `http://127.0.0.1:${port}`).getPath('/'), {
    code: 0,
    message: `cannot get /: CONNECT was refused with HTTP 404, through the proxy 127.0.0.1:${port}`,
  });
});

t.test('a proxy that never answers times out, and closing the client lets go of it', async (t) => {
  const proxy = createTcpServer();
  const client = through(t, `http://127.0.0.1:${await listen(t, proxy)}`);
  const [[socket]] = await Promise.all([
    once(proxy, 'connection'),
    t.rejects(client.getPath('/', { timeout: 100 }), /no answer in 0.1 s, through the proxy/),
  ]);
  client.close();
  await once(socket.resume(), 'close');
});
