// Properties of the parsers that Berth wrote itself. e2e/oracles.test.ts compares quantities with Kubernetes' own.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { parseSubmitted } from '../../src/admission/mutate/submitted-spec.ts';
import { durationProblem, parseDuration } from '../../src/api/duration.ts';
import { amount } from '../../src/api/fields.ts';
import { ANNOTATIONS } from '../../src/api/keys.ts';
import { numaReportOf } from '../../src/api/numa-report.ts';
import { metadataOf } from '../../src/api/object.ts';
import { amountToJson, MAX_AMOUNT, ONE_UNIT, parseAmount, QuantityError } from '../../src/api/quantity.ts';
import { groupStateOf } from '../../src/api/quota-claim.ts';
import { encodeTerms, parseTerms } from '../../src/api/terms.ts';
import { canonicalJson } from '../../src/api/text.ts';
import { CelError, Compiler, quote } from '../../src/cel/compiler.ts';
import { compileTemplate } from '../../src/cel/template.ts';
import { decodeHold, encodeHold } from '../../src/ledger/hold.ts';
import { localityRequestOf } from '../../src/api/locality-policy.ts';
import { groupKeyProblems } from '../../src/terms/declared-group.ts';
import { SEEDED } from '../arbitraries.ts';
import { plainProfile, pod } from '../builders.ts';
import { clusterWith } from '../cluster.ts';

const property = (name, ...args) =>
  t.test(name, async (t) => t.doesNotThrow(() => fc.assert(fc.property(...args), SEEDED)));
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 12 });
const anyText = fc.string({ unit: 'binary' });

const quantityLike = textOf(...'019.+-eEmKi ', '9'.repeat(30), '\n');
property('any text is a quantity or a QuantityError', fc.oneof(quantityLike, anyText), (text) => {
  try {
    return typeof parseAmount(text) === 'bigint';
  } catch (error) {
    return error instanceof QuantityError;
  }
});

const digits = fc.stringMatching(/^[1-9][0-9]{0,29}(\.[0-9]{1,5})?$/, { size: 'max' });
const storable = fc
  .tuple(digits, fc.constantFrom('', 'n', 'm', 'k', 'E', 'Ki', 'Ei'))
  .map((parts) => parts.join(''));
property(
  'any sum of amounts that fields take can be written to a field',
  fc.array(storable, { minLength: 1 }),
  (texts) => {
    const sum = texts.map((text) => parseAmount(amount.parse(text))).reduce((a, b) => a + b);
    const written = parseAmount(amount.parse(amountToJson(sum)));
    return sum > MAX_AMOUNT
      ? written === MAX_AMOUNT
      : written <= sum && sum - written < (sum < 10n ** 29n ? 1n : ONE_UNIT);
  },
);

const exponent = fc.oneof(fc.integer({ min: -400, max: 400 }), fc.integer());
property(
  'a larger exponent never gives less, and nothing positive rounds to zero',
  digits,
  exponent,
  exponent,
  (number, a, b) => {
    const [less, more] = [Math.min(a, b), Math.max(a, b)].map((power) => parseAmount(`${number}e${power}`));
    return less > 0n && less <= more;
  },
);

const part = fc.tuple(
  fc.nat(99_999),
  fc.constantFrom(['h', 3_600_000], ['m', 60_000], ['s', 1000], ['ms', 1]),
);
property('a duration is the sum of its parts', fc.array(part, { minLength: 1, maxLength: 4 }), (parts) => {
  const text = parts.map(([count, [unit]]) => count + unit).join('');
  return parseDuration(text) === parts.reduce((sum, [count, [, size]]) => sum + count * size, 0);
});

property(
  'a duration that is accepted gives a deadline that a pod can have',
  textOf(...'019.hmsn-d ', '9'.repeat(9)),
  (text) => {
    const seconds = Math.ceil(parseDuration(text) / 1000);
    return (
      durationProblem(text) !== undefined ||
      (seconds >= 1 && seconds < 2 ** 31 && /^[\d.][\d.hmsn]*[hms]$/.test(text))
    );
  },
);

const compiler = new Compiler(['trigger']);
const templateLike = textOf('{{', '}}', '{', '}', '"', "'", '\\', ' ', '1', 'trigger', ':', '\n');
property('any text is a template, or an error whose position is within it', templateLike, (text) => {
  try {
    return text.includes('{{') === (compileTemplate(compiler, text).render({ trigger: 'x' }) !== text);
  } catch (error) {
    return error instanceof CelError && (error.offset ?? 0) <= text.length;
  }
});

property(
  'text in a template, quoted or from an object, comes out as it went in',
  fc.oneof(templateLike, anyText),
  (text) =>
    compileTemplate(compiler, `<{{ ${quote(text)} }}|{{ trigger }}>`).render({ trigger: text }) ===
    `<${text}|${text}>`,
);

const target = { kind: anyText, name: anyText };
const terms = fc.record(
  {
    group: fc.record({ ...target, size: fc.integer({ min: 1 }) }),
    prepaidAs: fc.record(target),
    policy: anyText,
    maxRunTime: anyText,
  },
  { requiredKeys: ['policy'] },
);
property(
  'terms read back as they were written',
  terms,
  (written) => canonicalJson(parseTerms(encodeTerms(written))) === canonicalJson(written),
);

const cluster = clusterWith(plainProfile());
const field = fc.constantFrom(
  'group',
  'size',
  'kind',
  'name',
  'devices',
  'pods',
  'podsVersion',
  'podsResourceVersion',
  'policy',
  '__proto__',
  'spec.affinity',
);
const annotationLike = fc.oneof(
  anyText,
  fc.json(),
  fc.dictionary(field, fc.jsonValue()).map((value) => JSON.stringify(value)),
);
property(
  'no value of an annotation makes a pod free or unreadable',
  fc.constantFrom(...Object.values(ANNOTATIONS)),
  annotationLike,
  (key, text) => {
    const metadata = metadataOf({ metadata: { annotations: { [key]: text } } });
    for (const read of [localityRequestOf, numaReportOf, groupKeyProblems]) read(metadata);
    parseSubmitted(text);
    cluster.store(pod('a', 'p', { gpus: 1, metadata: { annotations: metadata.annotations } }));
    return cluster.used() === 1 && typeof groupStateOf({ metadata }).podsVersion === 'bigint';
  },
);

const name = textOf('/', '%', '%2F', '%25', '@', 'a', 'c01234567');
const hold = fc.record(
  {
    id: fc.uuid(),
    ...{ kind: name, namespace: name, name, uid: name },
    oldVersion: fc.bigInt(0n, 2n ** 128n - 1n),
    amount: fc.bigInt(0n, 10n ** 40n),
    countsWith: fc.record({ kind: name, name }, { noNullPrototype: true }),
    creator: fc.stringMatching(/^[cu][0-9a-f]{8}$/),
  },
  { requiredKeys: ['id', 'kind', 'namespace', 'name', 'uid', 'oldVersion', 'amount'], noNullPrototype: true },
);
property('a hold reads back as it was written', hold, (written) =>
  isDeepStrictEqual(decodeHold(encodeHold(written)), written),
);
