import t from 'tap';
import { runChainsawTest } from './chainsaw/runner.ts';
import { testScenarios } from './chainsaw/scenarios.ts';
import { World } from './world.ts';

const world = await World.start(t, { fleet: false });
t.jobs = 4;

testScenarios(t, world);

t.test('the runner fails a wrong assertion, and anything that it does not support', async (t) => {
  const map = (more) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'm' }, ...more });
  const timeout = '200ms';
  const cases = [
    [
      { assert: { timeout, resource: map({ data: { a: 'two' } }) } },
      /\.data\.a: expected "two", found "one"/,
    ],
    [{ assert: { timeout, resource: map({ '(length(data))': 2 }) } }, /expected 2, found 1/],
    [{ assert: { timeout, resource: map({ metadata: { name: 'absent' } }) } }, /no ConfigMap was found/],
    [{ error: { timeout, resource: map({ data: { a: 'one' } }) } }, /a ConfigMap matches/],
    [{ error: { timeout, resource: map({ '(x_unknown(data))': 1 }) } }, /x_unknown/],
    [{ create: { resource: map() } }, /already exists/],
    [
      {
        create: {
          resource: map({ metadata: { name: 'n' } }),
          expect: [{ check: { '($error != null)': true } }],
        },
      },
      /expected true, found false/,
    ],
    [
      { wait: { apiVersion: 'v1', kind: 'ConfigMap', name: 'm', timeout, for: { deletion: {} } } },
      /timed out/,
    ],
    [{ script: { content: 'exit 3' } }, /exit status 3/],
    [{ podLogs: {} }, /not in the supported subset.*podLogs/],
    [{ assert: { resource: map({ '~.data': {} }) } }, /does not support/],
  ];
  for (const [operation, message] of cases) {
    const steps = [
      {
        try: [
          { create: { resource: map({ data: { a: 'one' } }) } },
          { sleep: { duration: '1ms' } },
          operation,
        ],
      },
    ];
    const document = {
      apiVersion: 'chainsaw.kyverno.io/v1alpha1',
      kind: 'Test',
      metadata: { name: 'wrong' },
      spec: { steps },
    };
    await t.rejects(runChainsawTest(world, document, '.'), message);
  }
});
