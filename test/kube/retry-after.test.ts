import { once } from 'node:events';
import { createServer } from 'node:http';
import t from 'tap';
import { PODS } from '../../src/api/resource.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { apiStore } from '../../src/ledger/api-store.ts';
import { configOf } from './kubeconfigs.ts';

const TARGET = { namespace: 'a', name: 'p' };
const text = (code, seconds) => (response) =>
  response.writeHead(code, seconds === undefined ? {} : { 'retry-after': seconds }).end('Too many requests');
const json =
  (body, code = 200, headers = {}) =>
  (response) =>
    response.writeHead(code, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
/** As API Priority and Fairness answers. */
const shed = (seconds?) => text(429, seconds);
const status = (code, reason) => json({ code, reason, message: 'not now' }, code, { 'retry-after': 1 });

/**
 * A client of a server that gives these answers and then succeeds. `sent` has the time and the URL of each request.
 * A wait takes no real time, unless `after` replaces it.
 */
async function clientOf(t, answers, after?) {
  const sent = [];
  const clock = {
    time: 0,
    monotonic: () => clock.time,
    after(delay, run) {
      clock.time += delay;
      setImmediate(after ?? ((wake) => wake()), run, clock);
      return () => {};
    },
  };
  const server = createServer((request, response) => {
    sent.push({ at: clock.time, url: request.url });
    (answers[sent.length - 1] ?? json({}))(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const config = configOf(t, { server: `http://127.0.0.1:${server.address().port}` });
  return { client: new KubeClient(config, 'cli', undefined, clock), sent };
}

const codeOf = (request) =>
  request.then(
    () => 200,
    ({ code }) => code,
  );
const read = (options?) => (client) => client.get(PODS, TARGET, options);
const write = (client) => client.patch(PODS, TARGET, {});
const watch = (client) => client.watch(PODS, {}, { event() {} });
const writeBucket = (client) => apiStore(client).write({ metadata: { name: 'b' }, spec: {} }, {});

t.test('a request is sent again when Retry-After says, if that is safe and in time', async (t) => {
  const cases = [
    ['a shed read', read(), [shed(1), shed(2)], 200, [0, 1000, 3000]],
    ['a shed write', write, [shed(2)], 200, [0, 2000]],
    ['a read of a cache that is starting', read(), [status(429, 'TooManyRequests')], 200, [0, 1000]],
    ['a read from a server that is stopping', read(), [status(503, 'ServiceUnavailable')], 200, [0, 1000]],
    ["a webhook's verdict on a write", write, [status(429, 'TooManyRequests')], 429, [0]],
    ['a write that may have been stored', write, [text(504, 1)], 504, [0]],
    ['a refusal', read(), [text(403, 1)], 403, [0]],
    ['no header', read(), [shed()], 429, [0]],
    ['a header that is no number of seconds', read(), [shed('-1')], 429, [0]],
    ['a wait past the timeout', read({ timeout: 3000 }), [shed(2), shed(1)], 429, [0, 2000]],
    ['a wait of over 10 s', read({ timeout: 60_000 }), [shed(11)], 429, [0]],
    ['a server that never relents', read(), Array(9).fill(shed(0)), 429, [0, 0, 0, 0]],
    ['a watch', watch, [shed(1)], 429, [0]],
    ['a bucket write', writeBucket, [shed(1)], 429, [0]],
  ];
  for (const [what, send, answers, code, times] of cases) {
    const { client, sent } = await clientOf(t, answers);
    t.strictSame([await codeOf(send(client)), sent.map(({ at }) => at)], [code, times], what);
  }
});

t.test('a caller that retries by itself is told how long to wait', async (t) => {
  const { client } = await clientOf(t, [shed(7)]);
  await t.rejects(writeBucket(client), { code: 429, retryAfter: 7000 });
});

t.test('a list goes on from the page that was shed', async (t) => {
  const page = (name, next) => json({ metadata: { continue: next }, items: [{ name }] });
  const { client, sent } = await clientOf(t, [page('a', 'more'), shed(1), page('b')]);
  t.strictSame(await client.list(PODS), [{ name: 'a' }, { name: 'b' }]);
  t.strictSame(
    sent.map(({ url }) => url.endsWith('continue=more')),
    [false, true, true],
  );
});

t.test('nothing is sent after an abort, a close, or a pause past the deadline', async (t) => {
  const interruptions = {
    abort: ({ stopping }) => stopping.abort(),
    close: ({ client }) => client.close(),
    pause: ({ clock, wake }) => ((clock.time += 60_000), wake()),
  };
  for (const [what, interrupt] of Object.entries(interruptions)) {
    const stopping = new AbortController();
    const { client, sent } = await clientOf(t, [shed(1)], (wake, clock) =>
      interrupt({ stopping, client, clock, wake }),
    );
    t.strictSame([await codeOf(read({ signal: stopping.signal })(client)), sent.length], [429, 1], what);
  }
});

t.test('a second try has only the time that is left', async (t) => {
  const { client } = await clientOf(t, [shed(2), () => {}]);
  await t.rejects(read({ timeout: 2600 })(client), { message: 'cannot get pods: no answer in 0.6 s' });
});
