// The subset of Chainsaw's Test format that the runner executes. Strict, so that anything else fails.
import { z } from 'zod';

const UNITS = { ms: 1, s: 1000, m: 60_000 };
const duration = z
  .string()
  .regex(/^\d+(ms|s|m)$/)
  .transform((text) => parseInt(text) * UNITS[text.replace(/^\d+/, '')]);
const timeout = duration.optional();
const object = z.record(z.string(), z.unknown());
const expect = z.array(z.strictObject({ check: object })).optional();

const withResources = (more = {}) =>
  z
    .strictObject({ file: z.string().optional(), resource: object.optional(), timeout, ...more })
    .refine(({ file, resource }) => !file !== !resource, 'needs either file or resource');
const named = {
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  namespace: z.string().optional(),
};

const operation = z
  .strictObject({
    description: z.string(),
    apply: withResources({ expect }),
    create: withResources({ expect }),
    patch: withResources({ expect }),
    assert: withResources(),
    error: withResources(),
    delete: z.strictObject({ ref: z.strictObject(named), timeout, expect }),
    wait: z.strictObject({
      ...named,
      timeout,
      for: z.union([
        z.strictObject({
          condition: z.strictObject({ name: z.string(), value: z.string().default('True') }),
        }),
        z.strictObject({ jsonPath: z.strictObject({ path: z.string(), value: z.string() }) }),
        z.strictObject({ deletion: z.strictObject({}) }),
      ]),
    }),
    sleep: z.strictObject({ duration }),
    script: z.strictObject({ content: z.string(), check: object.optional(), timeout }),
  })
  .partial()
  .refine(
    (all) => Object.keys(all).filter((key) => key !== 'description').length === 1,
    'needs exactly one operation',
  );

export const chainsawTest = z.strictObject({
  apiVersion: z.literal('chainsaw.kyverno.io/v1alpha1'),
  kind: z.literal('Test'),
  metadata: z.strictObject({ name: z.string() }),
  spec: z.strictObject({
    description: z.string().optional(),
    namespace: z.string().optional(),
    steps: z
      .array(
        z.strictObject({
          name: z.string().optional(),
          description: z.string().optional(),
          try: z.array(operation).min(1),
        }),
      )
      .min(1),
  }),
});

export const TIMEOUTS = {
  apply: 5000,
  create: 5000,
  patch: 5000,
  script: 5000,
  delete: 15_000,
  assert: 30_000,
  error: 30_000,
  wait: 30_000,
};
