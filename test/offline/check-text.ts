// What `berth check` does, on text in place of files.
import { stringify } from 'yaml';
import { evaluate } from '../../src/offline/check/evaluation.ts';
import { decode } from '../../src/offline/input/files.ts';
import { Mistakes } from '../../src/offline/input/input-error.ts';
import { parseInputs } from '../../src/offline/input/manifests.ts';
import { grant, namespace, plainProfile, pod } from '../builders.ts';

export const ignore = () => {};

export async function check(input, warn = ignore, creator = undefined) {
  const mistakes = new Mistakes();
  const { results } = await evaluate(
    parseInputs(decode(Buffer.from(input), 'f'), 'f', warn, mistakes),
    'a',
    warn,
    {
      mistakes,
      creator,
    },
  );
  return results;
}

export const yamlOf = (...objects) => objects.map((one) => stringify(one)).join('---\n');

export const summary = (results) =>
  results.map(({ name, verdict, charges }) =>
    [name, verdict, ...charges.map(({ amount }) => amount)].join(' '),
  );

export const plain = (value) => JSON.parse(JSON.stringify(value));

/** The default namespace of `check` may use 2 GPUs. */
export const BUDGET = [namespace('a'), plainProfile(), grant('a', { gpu: 2 })];

/** Every warning of a run, whether on a result or not. */
export async function warningsOf(...objects) {
  const general = [];
  const results = await check(yamlOf(...objects), (text) => general.push(text));
  return [...general, ...results.flatMap(({ warnings }) => warnings)];
}

/** The lines of the error that bad input gets. */
export const mistakesOf = (input) =>
  check(input).then(
    () => [],
    ({ message }) => message.split('\n'),
  );

export const custom = (type, spec, name = 'w') => {
  const [apiVersion, kind] = type.split(' ');
  return { apiVersion, kind, metadata: { name }, spec };
};

export const templateOf = (options) => ({ spec: pod('a', '', options).spec });
