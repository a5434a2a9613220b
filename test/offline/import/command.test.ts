import t from 'tap';
import { BERTH, run } from '../../../e2e/world.ts';
import { configMap } from '../../builders.ts';
import { yamlOf } from '../check-text.ts';
import { quota } from './import-text.ts';

const berthImport = (...objects) => run([...BERTH, 'import', '-f', '-'], { input: yamlOf(...objects) });

t.test('output with nothing in it exits 1, and names the kinds that were passed over', async (t) => {
  const { code, stdout, stderr } = await berthImport(quota('a', { 'limits.cpu': 1 }), configMap('a', 'c'));
  t.strictSame([code, stdout], [1, '']);
  t.match(stderr, 'warning: ResourceQuota a/q: limits.cpu was not carried over');
  t.match(
    stderr,
    'error: found no quota that can be carried over, and passed over ResourceQuota, ConfigMap\n',
  );
});

t.test('a kind that is passed over beside a quota is only a note', async (t) => {
  t.match(await berthImport(quota('a', { pods: 1 }), configMap('a', 'c')), {
    code: 0,
    stderr: /^warning: passed over, as they are no quota that import reads: ConfigMap\n$/,
  });
});

t.test('a document with a mistake is left out with a note, unless there is nothing else', async (t) => {
  const bad = `kind: [\n---\n${yamlOf(quota('b', { memory: '8GB' }))}`;
  const partial = await run([...BERTH, 'import', '-f', '-'], {
    input: `${bad}---\n${yamlOf(quota('a', { pods: 1 }))}`,
  });
  t.match(partial, {
    code: 0,
    stdout: 'name: imported-a\n',
    stderr: /left out: standard input:2: .*\n.*left out: standard input:10: .*"8GB"/,
  });
  t.notMatch(partial.stdout, 'imported-b');
  t.match(await run([...BERTH, 'import', '-f', '-'], { input: bad }), {
    code: 2,
    stdout: /^$/,
    stderr: '"8GB"',
  });
});

t.test('a file that cannot be read stops the import', async (t) => {
  const input = yamlOf(quota('a', { pods: 1 }));
  t.match(await run([...BERTH, 'import', '-f', '-', '-f', 'no-such.yaml'], { input }), {
    code: 2,
    stdout: /^$/,
    stderr: 'no-such.yaml: no such file',
  });
});
