import { once } from 'node:events';
import { createServer } from 'node:http';
import t from 'tap';
import { PODS } from '../../src/api/resource.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { range } from '../builders.ts';
import { configOf } from './kubeconfigs.ts';

t.test('a list of very large objects is read in smaller pages, and loses none', async (t) => {
  const [names, limits] = [range(40).map(String), []];
  const padding = 'x'.repeat(2 ** 20);
  const server = createServer((request, response) => {
    const query = new URL(request.url, 'http://localhost').searchParams;
    const [start, limit] = ['continue', 'limit'].map((key) => Number(query.get(key)));
    limits.push(limit);
    const items = names.slice(start, start + limit).map((name) => ({ name, padding }));
    const metadata = {
      resourceVersion: '1',
      continue: start + limit < names.length ? String(start + limit) : '',
    };
    response.setHeader('content-type', 'application/json').end(JSON.stringify({ metadata, items }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const config = configOf(t, { server: `http://127.0.0.1:${server.address().port}` });
  const seen = [];
  await new KubeClient(config, 'cli').forEach(PODS, ({ name }) => seen.push(name));
  t.strictSame([seen, limits.slice(0, 4)], [names, [250, 25, 5, 10]]);
});
