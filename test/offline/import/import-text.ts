// What `berth import` does, and then `berth check` on its output, with objects in place of files.
import assert from 'node:assert/strict';
import { evaluate } from '../../../src/offline/check/evaluation.ts';
import { convertQuotas } from '../../../src/offline/import/quotas.ts';
import { parseInputs } from '../../../src/offline/input/manifests.ts';
import { pod } from '../../builders.ts';
import { plain, yamlOf } from '../check-text.ts';

const never = (text) => assert.fail(`warned: ${text}`);
export const inputsOf = (...objects) => parseInputs(yamlOf(...plain(objects)), 'f', never);

export const imported = (...objects) => plain(convertQuotas(inputsOf(...objects), 'default'));

/** Fails on any warning about the inputs. */
export const checked = ({ manifests }, ...objects) =>
  evaluate(inputsOf(...manifests, ...objects), 'default', never).then(({ results }) => results);

/** Fails on a warning about one object, too. */
export async function verdicts(result, ...objects) {
  const results = await checked(result, ...objects);
  // Cases go outside the quota, and far past it, on purpose.
  const isMeant = (text) => /does not select this namespace|would never start/.test(text);
  results
    .flatMap(({ warnings }) => warnings)
    .filter((text) => !isMeant(text))
    .forEach(never);
  return results.map(({ verdict }) => verdict);
}

export const named = ({ manifests }) => manifests.map(({ kind, metadata }) => `${kind} ${metadata.name}`);
export const profiles = ({ manifests }) => manifests.filter(({ kind }) => kind === 'DeviceProfile');
export const noted = ({ notes }) => notes.join('\n');

/** Amounts by type, for each consumer. */
export const granted = ({ manifests }) =>
  Object.fromEntries(
    manifests
      .filter(({ kind }) => kind === 'ResourceGrant')
      .map(({ spec: { consumer, allowances } }) => [
        `${consumer.kind} ${consumer.name}`,
        Object.fromEntries(allowances.map(({ resourceType, amount }) => [resourceType, amount])),
      ]),
  );

/** A pod for each `[namespace, options]`. */
export const pods = (...all) => all.map(([ns, options], i) => pod(ns, `p${i}`, options));

export const foreign =
  (apiVersion, kind) =>
  (name, spec, metadata = {}) => ({ apiVersion, kind, metadata: { name, ...metadata }, spec });

export const GPUS = 'requests.nvidia.com/gpu';
export const PREEMPTIBLE = { metadata: { labels: { 'berth.dev/preemptible': 'true' } } };

export const quota = (namespace, hard, spec = {}, name = 'q') =>
  foreign('v1', 'ResourceQuota')(name, { hard, ...spec }, { namespace });

export const clusterQuota = (name, selector, hard, more = {}) =>
  foreign('quota.openshift.io/v1', 'ClusterResourceQuota')(name, { selector, quota: { hard, ...more } });
