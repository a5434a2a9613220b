import { readFileSync } from 'node:fs';
import t from 'tap';
import { stringify } from 'yaml';
import { resourceSlice } from '../../src/api/dra.ts';
import { evaluate } from '../../src/offline/check/evaluation.ts';
import { discoverManifests } from '../../src/offline/discover/known-devices.ts';
import { convertMilo } from '../../src/offline/import/milo.ts';
import { convertNative, resourceQuota } from '../../src/offline/import/native.ts';
import { parseDocuments } from '../../src/offline/input/documents.ts';
import { decode } from '../../src/offline/input/files.ts';
import { parseInputs } from '../../src/offline/input/manifests.ts';
import { toYaml } from '../../src/cli/output.ts';
import { renderUsage } from '../../src/cli/usage.ts';
import { Inventory } from '../../src/devices/inventory.ts';
import { parseManifests } from '../../src/sandbox/manifests.ts';
import {
  claimPolicy,
  deployment,
  GPU,
  grant,
  namespace,
  plainProfile,
  pod,
  range,
  registration,
  reservation,
} from '../builders.ts';
import { gb200, p4d } from '../locality/machines.ts';

const CLEAN = readFileSync('examples/team-budget.yaml', 'utf8');
const OBJECTS = parseManifests(CLEAN);
const ignore = () => {};
const check = async (input) =>
  evaluate(parseInputs(decode(Buffer.from(input), 'f'), 'f', ignore), 'a', ignore);
const yamlOf = (...objects) => objects.map((one) => stringify(one)).join('---\n');
const summary = (results) =>
  results.map(({ name, verdict, charges }) =>
    [name, verdict, ...charges.map(({ amount }) => amount)].join(' '),
  );
const plain = (value) => JSON.parse(JSON.stringify(value));

t.test('files as people save them give the same result as clean ones', async (t) => {
  const expected = await check(CLEAN);
  t.strictSame(summary(expected), ['trainer admitted 6', 'large refused', 'small admitted 2']);
  const dumped = OBJECTS.map((one, i) => ({
    ...one,
    metadata: {
      ...one.metadata,
      uid: `u${i}`,
      creationTimestamp: null,
      managedFields: [{ manager: 'm', fieldsV1: { 'f:spec': {} } }],
    },
    status: { phase: 'Succeeded' },
  }));
  const forms = {
    "empty documents and Helm's comments": `---\n${CLEAN.replaceAll('---\n', '---\n# Source: a/b.yaml\n---\n')}---\n`,
    List: stringify({ apiVersion: 'v1', kind: 'List', items: OBJECTS }),
    'JSON with tabs': JSON.stringify({ apiVersion: 'v1', kind: 'List', items: OBJECTS }, null, '\t'),
    'a JSON stream': OBJECTS.map((one) => JSON.stringify(one)).join(''),
    'a byte-order mark and CRLF': `\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`,
    'UTF-16': Buffer.from(`\uFEFF${CLEAN}`, 'utf16le'),
    'UTF-16, big-endian': Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16(),
    'files with marks, joined end to end': CLEAN.split(/^(?=---)/m)
      .map((part) => `\uFEFF${part}`)
      .join(''),
    'UTF-16 files joined end to end': Buffer.concat(
      CLEAN.split(/^(?=---)/m).map((part) => Buffer.from(`\uFEFF${part}`, 'utf16le')),
    ),
    'anchors and merge keys': CLEAN.replace(
      /\{ limits: (\{.*?\}) \}/g,
      '{ limits: &l $1, requests: { <<: *l } }',
    ),
    'quoted amounts': CLEAN.replace(/(amount|gpu): (\d)/g, '$1: "$2"'),
    'yes and no': CLEAN.replace('  extendedResources', '  limitMemory: no\n  extendedResources'),
    'a dump': yamlOf(...dumped),
  };
  for (const [what, input] of Object.entries(forms)) t.strictSame(await check(input), expected, what);
});

t.test('what is wrong gets its file, line, cause and likely fix', async (t) => {
  const lineOf = (text) => CLEAN.slice(0, CLEAN.indexOf(text)).split('\n').length;
  const cases = [
    ['  extendedResources', '\textendedResources', 'a tab is used to indent; use spaces'],
    ['  allowances:', '  consumer: {}\n  allowances:', 'this key is already in its map'],
    [
      'amount: 8',
      'amount: 8GB',
      'spec.allowances[0].amount: must be a non-negative integer, or a quantity such as 500m or 80Gi; write 8Gi, or 8G',
    ],
    [
      'gpu: 6',
      'gpu: 6GB',
      'spec.containers[0].resources.limits.nvidia.com/gpu: "6GB" is not a quantity; write 6Gi',
    ],
    [
      'extendedResources',
      'extendedResource',
      'spec.extendedResource: is not a known field; did you mean "extendedResources"?',
    ],
    [
      'resources: { limits',
      'resources: { limit',
      'spec.containers[0].resources.limit: is not a known field; did you mean "limits"?',
    ],
    ['kind: Namespace', 'kind: NAMESPACE', 'kind: v1 has no kind NAMESPACE; did you mean "Namespace"?'],
    [
      'team: robotics',
      'team: yes',
      'metadata.labels.team: reads as true, and must be text; put it in quotes',
    ],
    [
      'kind: ResourceGrant',
      'kind: ResourceGrants',
      'kind: Berth has no such kind; did you mean "ResourceGrant"?',
    ],
    [
      '{{ namespaceObject',
      '{{ trigger',
      'spec.consumers[0].name: line 1, column 4: Unknown variable: trigger',
    ],
  ];
  for (const [from, to, message] of cases)
    await t.rejects(check(CLEAN.replace(from, to)), {
      exitCode: 2,
      message: `f:${lineOf(from)}: ${message}`,
    });
  await t.rejects(check(`${JSON.stringify(OBJECTS[0])}\n\n{"kind": "Pod"}`), {
    message: 'f:3: has no apiVersion',
  });
  await t.rejects(check(Buffer.from('a: 1\nb: \xe9', 'latin1')), { message: 'f:2: is not UTF-8 or UTF-16' });
});

t.test('text that cannot be decoded is refused, and never misread', async (t) => {
  const utf16 = (text) => Buffer.from(text, 'utf16le');
  const unmarked = 'has NUL bytes, as UTF-16 does without a byte order mark';
  for (const [what, bytes, message] of [
    ['UTF-16 with no mark', utf16(CLEAN), `f:1: ${unmarked}`],
    ['the same, big-endian', utf16(CLEAN).swap16(), `f:1: ${unmarked}`],
    [
      'UTF-16 joined after UTF-8',
      Buffer.concat([Buffer.from('a: 1\n'), utf16(`\uFEFF${CLEAN}`)]),
      `f:2: ${unmarked}`,
    ],
    ['UTF-16 cut short', utf16('\uFEFFa: 1\nb: 2').subarray(0, -1), 'f:2: is not UTF-8 or UTF-16'],
    [
      'UTF-8 joined after UTF-16',
      Buffer.concat([utf16(`\uFEFF${CLEAN}`), Buffer.from('---\nkind: Pod\n')]),
      `f:${CLEAN.split('\n').length}: `,
    ],
  ]) {
    await t.rejects(check(bytes), { exitCode: 2, message }, what);
  }
});

t.test('input past a limit is refused', async (t) => {
  const bomb = range(12)
    .map((i) => `a${i}: &a${i} [${range(9).map(() => (i ? `*a${i - 1}` : 'x'))}]`)
    .join('\n');
  const cases = [
    [bomb, /alias/i],
    ['a: &a [*a]', /nested more than 256/],
    ['['.repeat(1e6), /nested more than 256/],
    [
      range(400)
        .map((i) => `${' '.repeat(i)}a:`)
        .join('\n'),
      /nested more than 256/,
    ],
    [yamlOf(deployment('a', 'd', 1e9)), /more than 10000 pods/],
  ];
  for (const [input, message] of cases) await t.rejects(check(input), { exitCode: 2, message });
});

t.test('scalars read as kubectl reads them, and are written so that it reads them back', async (t) => {
  const [{ value }] = parseDocuments('[yes, Off, 010, 0x10, 1_000, 1:30, 2030-01-01, "no", 08]', 'f');
  t.strictSame(value, [true, false, 8, 16, 1000, '1:30', '2030-01-01', 'no', 8]);
  const texts = ['yes', '010', 'a\u001b[2Jb', 'a\u009bb', 'a\u202eb'];
  t.strictSame(parseDocuments(toYaml(texts), 'f')[0].value, texts);
  t.notMatch(toYaml(texts).replaceAll('\n', ''), /[\p{Cc}\p{Cf}]/u);
});

t.test('workloads become pods with the defaults of the API server, and a claim prepays', async (t) => {
  const limitsOnly = { containers: [{ name: 'c', resources: { limits: { [GPU]: 2 } } }] };
  const limitRange = {
    apiVersion: 'v1',
    kind: 'LimitRange',
    metadata: { name: 'l' },
    spec: { limits: [{ type: 'Container', default: { cpu: '500m' } }] },
  };
  const rules = [
    namespace('a'),
    plainProfile(),
    registration('cpu'),
    claimPolicy('cpu', 'v1 Pod', { cpu: '{{ podRequests.cpu }}' }),
    grant('a', { gpu: 5, cpu: 9 }),
    limitRange,
  ];
  const results = await check(
    yamlOf(
      reservation('a', 'r', { gpu: 1 }, 'late'),
      deployment('a', 'd', 3, limitsOnly),
      pod('a', 'late', { gpus: 1 }),
      ...rules,
    ),
  );
  t.strictSame(summary(results), [
    'r admitted 1',
    'd admitted',
    'd-0 admitted 2 500m',
    'd-1 admitted 2 500m',
    'd-2 refused',
    'late admitted 1 500m',
  ]);
});

t.test('discover writes only the levels that the hardware can meet', async (t) => {
  const discovered = (slices) => {
    const inventory = new Inventory();
    for (const slice of slices) inventory.setSlice(slice.metadata.name, resourceSlice.parse(slice));
    return plain(discoverManifests(inventory));
  };
  const [gpu, nic, policy] = discovered(p4d('n')).manifests;
  t.match(
    [gpu.spec, nic.spec],
    [
      { whenExhausted: 'Warn', models: [{ name: 'a100', memory: '40Gi' }] },
      { quota: 'None', numaAttribute: 'dra.net/numaNode' },
    ],
  );
  t.strictSame(policy.spec, { devices: ['gpu', 'nic'], align: ['PCIeRoot'], mode: 'Prefer' });
  const { manifests, notes } = discovered(gb200('n'));
  t.match(
    [manifests.length, notes.at(-1)],
    [2, /^no LocalityPolicy fits: .*no gpu device publishes resource.kubernetes.io\/numaNode/],
  );
});

t.test('native quotas keep their meaning, and what is left out is named', async (t) => {
  const quota = (name, hard, more = {}) =>
    resourceQuota.parse({ metadata: { name, namespace: 'a' }, spec: { hard, ...more } });
  const { manifests, notes } = convertNative(
    [
      quota('one', { memory: '2Gi', 'requests.storage': '1Ti', 'services.nodeports': 1 }),
      quota('two', { 'requests.memory': '1Gi' }),
      quota('scoped', { pods: 1 }, { scopes: ['BestEffort'] }),
    ],
    'default',
  );
  t.strictSame(plain(manifests.at(-1).spec.allowances), [
    { resourceType: 'memory', amount: '1Gi' },
    { resourceType: 'requests.storage', amount: '1Ti' },
  ]);
  t.match(notes, [
    /services.nodeports was not carried over/,
    /a\/scoped: pods was not carried over: scopes/,
    /limits memory more than once; the least/,
    /allowed to read PersistentVolumeClaim/,
  ]);
  const results = await check(
    yamlOf(
      namespace('a'),
      ...manifests,
      ...['1Gi', '1'].map((memory, i) => pod('a', `p${i}`, { requests: { memory } })),
    ),
  );
  t.strictSame(summary(results), ['p0 admitted 1Gi', 'p1 refused']);
});

t.test("Milo's objects are carried over, or named", async (t) => {
  const milo = (kind, name, spec, metadata = {}) => ({
    apiVersion: 'quota.miloapis.com/v1alpha1',
    kind,
    metadata: { name, ...metadata },
    spec,
  });
  const resourceType = 'example.com/projects';
  const [acme, owner] = ['acme', '{{ trigger.spec.owner }}'].map((name) => ({
    apiGroup: 'example.com',
    kind: 'Organization',
    name,
  }));
  const policy = (name, expression, metadata) =>
    milo('ClaimCreationPolicy', name, {
      trigger: {
        resource: { apiVersion: 'example.com/v1', kind: 'Project' },
        constraints: [{ expression, message: 'why' }],
      },
      target: {
        resourceClaimTemplate: {
          metadata,
          spec: { consumerRef: owner, requests: [{ resourceType, amount: 1 }] },
        },
      },
    });
  const objects = [
    milo('ResourceRegistration', 'projects', {
      resourceType,
      consumerType: { kind: 'Organization' },
      baseUnit: 'project',
      displayUnit: 'p',
    }),
    milo(
      'ResourceGrant',
      'base',
      { consumerRef: acme, allowances: [{ resourceType, buckets: [{ amount: 1 }, { amount: 2 }] }] },
      { namespace: 'org' },
    ),
    milo(
      'ResourceClaim',
      'kept',
      { consumerRef: acme, requests: [{ resourceType, amount: 2 }] },
      { namespace: 'org' },
    ),
    policy('all', 'true', { annotations: { by: '{{ user.name }}' } }),
    policy('by-user', "user.name != 'admin'"),
  ];
  const { manifests, notes } = convertMilo(parseInputs(yamlOf(...objects), 'f', ignore));
  t.match(notes, [
    'ResourceRegistration projects: its type is now example.com-projects',
    'no such field: spec.consumerType, spec.displayUnit',
    'ClaimCreationPolicy all: not carried over, as Berth has no such field: spec.trigger.constraints[0].message',
    'all: not carried over: spec.claim.annotations[by]: line 1, column 4: Unknown variable: user',
    'by-user: not carried over, as Berth has no such field',
    'by-user: was not carried over: spec.matchConditions[0].expression',
  ]);
  const project = (name) => ({
    apiVersion: 'example.com/v1',
    kind: 'Project',
    metadata: { name },
    spec: { owner: 'acme' },
  });
  const results = await check(
    yamlOf(namespace('a'), namespace('berth-system'), ...manifests, project('p'), project('q')),
  );
  t.strictSame(summary(results), ['org.kept admitted 2', 'p admitted 1', 'q refused']);
});

t.test('usage is in human units, and a name cannot drive the terminal', async (t) => {
  const bucket = {
    consumer: { kind: 'Team', name: 'a\u001b[2J' },
    resourceType: 'gpu/memory',
    unit: 'Bytes',
    used: 1.5 * 2 ** 40,
    limit: 2 ** 40,
    queued: 0,
  };
  t.equal(
    renderUsage([bucket]).split('\n')[1].replace(/ +/g, ' '),
    `Team/a\\u001b[2J gpu/memory ${'█'.repeat(20)} over 1.5Ti 1Ti 0 -`,
  );
});

t.test('columns line up when a name has wide or combining characters', async (t) => {
  const bucket = (name) => ({
    consumer: { kind: 'Team', name },
    resourceType: 'gpu',
    unit: 'Count',
    used: 0,
    limit: 1,
    queued: 0,
  });
  const lines = renderUsage(['abcd', '視覚', 'abce\u0301'].map(bucket)).split('\n');
  t.strictSame(
    lines.slice(1).map((line) => line.split('gpu')[0]),
    ['Team/abcd  ', 'Team/視覚  ', 'Team/abce\u0301  '],
  );
});
