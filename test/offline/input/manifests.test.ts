import { readFileSync } from 'node:fs';
import t from 'tap';
import { stringify } from 'yaml';
import { parseManifests } from '../../../src/sandbox/manifests.ts';
import { check, summary, yamlOf } from '../check-text.ts';

const CLEAN = readFileSync('examples/team-budget.yaml', 'utf8');
const OBJECTS = parseManifests(CLEAN);

t.test('files as people save them give the same result as clean ones', async (t) => {
  const verdicts = async (input) => (await check(input)).map((result) => ({ ...result, source: '' }));
  const expected = await verdicts(CLEAN);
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
    'a replacement character that is really there': `# \uFFFD\n${CLEAN}`,
    'anchors and merge keys': CLEAN.replace(
      /\{ limits: (\{.*?\}) \}/g,
      '{ limits: &l $1, requests: { <<: *l } }',
    ),
    'quoted amounts': CLEAN.replace(/(amount|gpu): (\d)/g, '$1: "$2"'),
    'yes and no': CLEAN.replace('  extendedResources', '  limitMemory: no\n  extendedResources'),
    'a dump': yamlOf(...dumped),
  };
  for (const [what, input] of Object.entries(forms)) t.strictSame(await verdicts(input), expected, what);
});

t.test('what is wrong gets its file, line, cause and likely fix', async (t) => {
  const lineOf = (text) => CLEAN.slice(0, CLEAN.indexOf(text)).split('\n').length;
  const cases = [
    ['  extendedResources', '\textendedResources', 'a tab is used to indent; use spaces'],
    [
      'amount: 8',
      'amount: 8GB',
      'spec.allowances[0].amount: must be a non-negative integer, or a quantity such as 500m or 80Gi; write 8Gi, or 8G for powers of ten',
    ],
    [
      'amount: 8',
      'amount: 0.25',
      'spec.allowances[0].amount: must be a non-negative integer, or a quantity such as 500m or 80Gi; write 250m, or put it in quotes',
    ],
    [
      'gpu: 6',
      'gpu: 6GB',
      'spec.containers[0].resources.limits.nvidia.com/gpu: "6GB" is not a quantity; write 6Gi, or 6G for powers of ten',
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
      'kind: Namespace',
      'kind: Ｎａｍｅspace',
      'kind: v1 has no kind Ｎａｍｅspace; did you mean "Namespace"?',
    ],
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
  const refusalOf = (input) => check(input).catch(({ exitCode, message }) => [exitCode, message]);
  for (const [from, to, message] of cases)
    t.strictSame(await refusalOf(CLEAN.replace(from, to)), [2, `f:${lineOf(from)}: ${message}`]);
  await t.rejects(check(`${JSON.stringify(OBJECTS[0])}\n\n{"kind": "Pod"}`), {
    message: 'f:3: has no apiVersion',
  });
});

t.test('text that cannot be read is refused, and never misread', async (t) => {
  const utf16 = (text) => Buffer.from(text, 'utf16le');
  const undecodable = 'f: is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8';
  const unmarked = 'f:1: has NUL bytes, as UTF-16 does without a byte order mark';
  const joined = 'has a byte order mark, as joined files do';
  const json = OBJECTS.map((one) => `\uFEFF${JSON.stringify(one)}`);
  for (const [what, bytes, message] of [
    ['Latin-1', Buffer.from(`# \xe9\n${CLEAN}`, 'latin1'), undecodable],
    ['UTF-16 with no mark', utf16(CLEAN), unmarked],
    ['the same, big-endian', utf16(CLEAN).swap16(), unmarked],
    ['UTF-16 joined after UTF-8', Buffer.concat([Buffer.from(CLEAN), utf16(`\uFEFF${CLEAN}`)]), undecodable],
    ['UTF-16 cut short', utf16(`\uFEFF${CLEAN}`).subarray(0, -1), undecodable],
    ['a lone CR after a comment', `${CLEAN}# next\r${CLEAN}`, 'has a line that ends in a lone CR'],
    ['a mark that hides a separator in a comment', `${CLEAN}# end\uFEFF---\n${CLEAN}`, joined],
    ['a mark before a key', `${CLEAN}---\n\uFEFF${CLEAN}`, joined],
    ['JSON files with marks', json.join(''), `f:1: ${joined}`],
  ]) {
    await t.rejects(check(bytes), { exitCode: 2, message }, what);
  }
});
