// What `berth check` does, on text in place of files.
import { stringify } from 'yaml';
import { evaluate } from '../../src/offline/check/evaluation.ts';
import { decode } from '../../src/offline/input/files.ts';
import { parseInputs } from '../../src/offline/input/manifests.ts';

export const ignore = () => {};

export const check = async (input) =>
  evaluate(parseInputs(decode(Buffer.from(input), 'f'), 'f', ignore), 'a', ignore);

export const yamlOf = (...objects) => objects.map((one) => stringify(one)).join('---\n');

export const summary = (results) =>
  results.map(({ name, verdict, charges }) =>
    [name, verdict, ...charges.map(({ amount }) => amount)].join(' '),
  );

export const plain = (value) => JSON.parse(JSON.stringify(value));
