import fc from 'fast-check';
import { container, GPU } from './builders.ts';

export const SEEDED = { seed: 20_301, numRuns: 300 };

const digits = (most) => fc.stringMatching(new RegExp(`^[0-9]{1,${most}}$`));

/** Every form of quantity that Kubernetes takes, at sizes that it does not cap. */
export const quantity = fc
  .tuple(
    fc.constantFrom('', '', '+'),
    fc.oneof(
      digits(4),
      fc.tuple(digits(3), digits(5)).map((parts) => parts.join('.')),
      digits(3).map((d) => `${d}.`),
      digits(4).map((d) => `.${d}`),
    ),
    fc.constantFrom('', 'n', 'u', 'm', 'k', 'M', 'G', 'T', 'Ki', 'Mi', 'Gi', 'Ti', 'e3', 'E2', 'e-2', 'e+1'),
  )
  .map((parts) => parts.join(''));

const requests = fc.record(
  { cpu: quantity, memory: quantity, [GPU]: fc.nat(8).map(String) },
  { requiredKeys: [] },
);
const containers = (prefix, minLength, more) =>
  fc
    .array(fc.tuple(requests, more), { minLength, maxLength: 4 })
    .map((all) => all.map(([some, rest], i) => container(`${prefix}${i}`, some, rest)));

export const podSpec = fc.record({
  containers: containers('app', 1, fc.constant({})),
  initContainers: containers('init', 0, fc.constantFrom({}, { restartPolicy: 'Always' })),
});
