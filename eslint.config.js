import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import ts from 'typescript-eslint';

/** A folder imports only from those before it. */
const PURE = 'api cel devices quota locality terms queue metering history reports'.split(' ');
const LAYERS = [
  ...PURE,
  ...'kube telemetry state ledger admission registration controllers server agent offline operations dashboard sandbox cli'.split(
    ' ',
  ),
];
const APART = { agent: ['admission'], sandbox: ['admission'] };
/** They show what the leader published. A plan of their own would give other reasons. */
const READERS = ['reports', 'operations', 'dashboard', 'cli'];

const layerRules = LAYERS.map((layer, i) => {
  const later = [...LAYERS.slice(i + 1), ...(APART[layer] ?? [])];
  const patterns = later.map((name) => ({
    regex: `^(\\.\\./)+${name}/`,
    message: `${layer} cannot import ${name}.`,
  }));
  if (READERS.includes(layer))
    patterns.push({
      regex: '/(queue/planner|state/queue-snapshot)\\.ts$',
      message: `${layer} does not plan: it shows what the leader published.`,
    });
  const pure = PURE.includes(layer);
  if (pure)
    patterns.push({
      regex: '^(node:(?!crypto$|util$|zlib$)|pino|fastify|prom-client)',
      message: `${layer} does no I/O.`,
    });
  return {
    files: [`src/${layer}/**`],
    rules: {
      'no-restricted-imports': ['error', { patterns }],
      ...(pure && {
        'no-restricted-globals': [
          'error',
          'process',
          'console',
          'fetch',
          'performance',
          'setTimeout',
          'setInterval',
        ],
        'no-restricted-properties': [
          'error',
          { object: 'Date', property: 'now' },
          { object: 'Math', property: 'random' },
        ],
      }),
    },
  };
});

export default defineConfig(
  { ignores: ['dist', '.tap', '.sandbox'] },
  js.configs.recommended,
  ts.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['src/**'],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }] },
  },
  layerRules,
);
