// The reference pages that are made from the source.
import { table } from '../bench/report.ts';
import { openApiSchema } from '../src/api/crd.ts';
import { KEYS } from '../src/api/keys.ts';
import { KINDS } from '../src/api/kinds.ts';
import { QUOTA_CLAIMS } from '../src/api/quota-claim.ts';
import { parseKindKey } from '../src/api/resource.ts';
import { FUNCTIONS } from '../src/cel/library.ts';
import { createProgram } from '../src/cli/program.ts';
import { createAgentMetrics, createMetrics } from '../src/telemetry/metrics.ts';
import { DRA_CLAIM } from '../test/ledger/scenario.ts';

const NOTICE = '<!-- Made by `npm run generate`. Change the source, not this file. -->';
const page = (title, ...parts) => [`# ${title}`, NOTICE, ...parts].join('\n\n');
const code = (text) => `\`${text}\``;

function typeOf(schema) {
  if (schema.enum) return schema.enum.map(code).join(', ');
  if (schema.anyOf) return 'integer or string';
  if (schema.type === 'array') return `list of ${typeOf(schema.items)}`;
  return schema.type === 'object' && !schema.properties ? 'map' : (schema.format ?? schema.type);
}

/** Selectors, tolerations and conditions are Kubernetes' own shapes, and are not spelt out. */
const rowsOf = ({ properties = {}, required = [] }, prefix) =>
  Object.entries(properties).flatMap(([name, field]) => {
    const fallback = required.includes(name)
      ? 'required'
      : field.default === undefined
        ? ''
        : code(JSON.stringify(field.default));
    const inner = /Selector|tolerations|conditions/.test(name) ? {} : (field.items ?? field);
    return [
      [code(prefix + name), typeOf(field), fallback, field.description ?? ''],
      ...rowsOf(inner, `${prefix}${name}${field.items ? '[]' : ''}.`),
    ];
  });

const api = () =>
  page(
    'API',
    'Every kind is in `berth.dev/v1alpha1` and, but for UsageRecord, PastUseRecord and JobRecord, the category `berth`. An amount is a non-negative integer up to 2^53-1, or a quantity string with no exponent; it is held exactly, in thousandths. [Concepts](../concepts.md#status) lists the conditions.',
    ...KINDS.flatMap((kind) => [
      `## ${kind.kind}`,
      `${kind.description} ${kind.namespaced ? 'Namespaced' : 'Cluster-scoped'}; short name ${kind.shortNames.map(code).join(' or ')}.`,
      table(
        ['Field', 'Type', 'Default', 'Meaning'],
        [...rowsOf(openApiSchema(kind.spec), 'spec.'), ...rowsOf(openApiSchema(kind.status), 'status.')],
      ),
    ]),
  );

function helpOf(command) {
  let text = '';
  command
    .configureOutput({
      writeOut: (part) => (text += part),
      getOutHelpWidth: () => 110,
      getOutHasColors: () => false,
    })
    .outputHelp();
  return `\`\`\`text\n${text}\`\`\``;
}

const commands = () =>
  page(
    'Commands',
    'The binary is `berth`, and also `kubectl-berth`, so that `kubectl berth` works. It exits 0 on success, 1 on failure, and 2 for bad usage or input. It uses colour only on a terminal, and never with `NO_COLOR`.',
    ...createProgram().commands.flatMap((command) => [`## berth ${command.name()}`, helpOf(command)]),
  );

const metricsIn = ({ registry }) =>
  table(
    ['Metric', 'Type', 'Labels', 'Meaning'],
    registry
      .getMetricsAsArray()
      .map(({ name, type, labelNames, help }) => [code(name), type, labelNames.map(code).join(', '), help]),
  );

const metrics = () =>
  page(
    'Metrics',
    'Served at `/metrics` on port 8080, with the usual metrics of a Node.js process. Every replica reports the same buckets and queue, so take the `max` of those gauges; 5,000 buckets are reported at the most. No label takes its value from a request.',
    '## The webhook',
    metricsIn(createMetrics()),
    '## The agent',
    metricsIn(createAgentMetrics()),
  );

const functions = () =>
  page(
    'CEL functions',
    'These work as in Kubernetes. A call to any other is refused on apply. See [CEL](cel.md) for variables and limits.',
    table(
      ['Group', 'Names'],
      Object.entries(FUNCTIONS).map(([group, names]) => [group, names.map(code).join(', ')]),
    ),
  );

const KIND_NAMES = { [DRA_CLAIM]: 'DRA claim', [QUOTA_CLAIMS.key]: 'quota claim' };
const FIELD_NAMES = { labels: 'label', annotations: 'annotation', schedulingGates: 'scheduling gate' };

const keys = () =>
  page(
    'Labels, annotations and the gate',
    'On governed pods and DRA claims, the prefix `berth.dev/` belongs to Berth. A tenant may set only the keys marked so, and an unknown key gets a warning. Any other value is overwritten on create, restored on update, and refused if it gets through. [Annotations](annotations.md) gives the formats. One more label is yours to set: `berth.dev/aggregate-to-berth` on a ClusterRole [lends its rules to Berth](../tasks/other-kinds.md).',
    table(
      ['Key', 'Type', 'On', 'Set on create by', 'Changed later by', 'Meaning'],
      KEYS.map(({ key, field, on, setBy, changedBy, meaning }) => [
        code(key),
        FIELD_NAMES[field],
        on.map((kind) => KIND_NAMES[kind] ?? parseKindKey(kind).kind).join(', '),
        ...[setBy, changedBy].map((writers) => writers.join(', ') || 'nobody'),
        meaning,
      ]),
    ),
  );

export const referencePages = () => ({
  api: api(),
  keys: keys(),
  commands: commands(),
  metrics: metrics(),
  'cel-functions': functions(),
});
