import t from 'tap';
import { isObject } from '../../../src/api/object.ts';
import { convertQuotas } from '../../../src/offline/import/quotas.ts';
import { Mistakes } from '../../../src/offline/input/input-error.ts';
import { parseInputs } from '../../../src/offline/input/manifests.ts';
import { GPU, namespace, plainProfile } from '../../builders.ts';
import { ignore, plain, yamlOf } from '../check-text.ts';
import { clusterQuota, foreign, GPUS, granted, noted, quota } from './import-text.ts';

const kueue = (kind) => foreign('kueue.x-k8s.io/v1beta2', kind);
const volcano = foreign('scheduling.volcano.sh/v1beta1', 'Queue');
const capsule = (kind) => foreign('capsule.clastix.io/v1beta2', kind);
const milo = (kind) => foreign('quota.miloapis.com/v1alpha1', kind);
const GOOD = quota('good', { [GPUS]: 3 });

function imported(...objects) {
  const mistakes = new Mistakes();
  const text = objects.map((one) => JSON.stringify(one)).join('\n');
  return plain(convertQuotas(parseInputs(text, 'f', ignore, mistakes), 'default', mistakes));
}

t.test('an object with a mistake gets a note at its line, and changes nothing else', async (t) => {
  const { manifests } = imported(GOOD);
  for (const [object, cause] of [
    [quota('a', { pods: 'many' }), '"many" is not a quantity'],
    [quota('a'.repeat(64), { pods: 1 }), 'metadata.namespace: must be a name'],
    [clusterQuota('q', { annotations: { a: 'a'.repeat(20_000) } }, { pods: 1 }), 'Berth would refuse the'],
    [clusterQuota('q', { labels: { team: 'a' } }, { pods: 1 }), 'Unrecognized key: "team"'],
    [capsule('Tenant')('a'.repeat(64), {}), 'must be at most 63 characters'],
    [kueue('ClusterQueue')('q', { resourceGroups: 'all' }), 'spec.resourceGroups'],
    [kueue('Cohort')('c', { parentName: 'c' }), 'its parents form a cycle: c, c'],
    [volcano('q', { parent: 'q', capability: { cpu: 1 } }), 'its parents form a cycle: q, q'],
    [milo('ResourceGrant')('g', { allowances: 1 }), 'spec.allowances'],
    [plainProfile({ whenExhausted: 'Never' }, 'other'), 'spec.whenExhausted'],
    [namespace('a', { team: 1 }), 'metadata.labels.team'],
  ]) {
    const result = imported(GOOD, object);
    t.strictSame(result.manifests, manifests, object.kind);
    t.match(noted(result), new RegExp(`^an object was left out: f:2: .*${cause}`, 'm'));
  }
});

t.test('the output does not erase a profile that was left out', async (t) => {
  for (const mistake of [{ whenExhausted: 'queue' }, { consumer: [] }]) {
    const { manifests } = imported(GOOD, plainProfile(mistake));
    const profiles = manifests.filter(({ kind }) => kind === 'DeviceProfile');
    t.match(profiles.map(({ metadata }) => metadata.name).join(), /^gpu-[0-9a-f]{12}$/);
  }
});

t.test('files that were joined with their byte order marks are an error, and not a part', async (t) => {
  const [first, second] = [quota('a', { pods: 1 }), quota('b', { pods: 1 })].map((one) => yamlOf(one));
  const joined = `${yamlOf(GOOD)}---\n${first}\uFEFF---\n${second}`;
  t.throws(() => parseInputs(joined, 'f', ignore, new Mistakes()), /has a byte order mark/);
});

function* pathsIn(value, path = []) {
  if (path.length > 0) yield path;
  const steps = Array.isArray(value) ? value.keys() : isObject(value) ? Object.keys(value) : [];
  for (const step of steps) yield* pathsIn(value[step], [...path, step]);
}

const withValueAt = (value, [step, ...rest], next) =>
  step === undefined
    ? next
    : Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
        [step]: withValueAt(value[step], rest, next),
      });

const labels = { matchLabels: { team: 'a' } };
const hard = { hard: { [GPUS]: 1 } };
const resourceGroups = [{ flavors: [{ name: 'big', resources: [{ name: GPU, nominalQuota: 1 }] }] }];
/** Objects that are read together. */
const FAMILIES = [
  [quota('a', { pods: 1 }, { scopes: ['BestEffort'] })],
  [clusterQuota('q', { labels, annotations: { owner: 'ada' } }, { pods: 1 })],
  [capsule('Tenant')('oak', { resourceQuotas: { scope: 'Namespace', items: [hard] } })],
  [capsule('GlobalResourceQuota')('all', { namespaceSelectors: [labels], quota: hard })],
  [
    kueue('ClusterQueue')('q', { cohortName: 'c', namespaceSelector: labels, resourceGroups }),
    kueue('Cohort')('c', { parentName: 'top' }),
    kueue('ResourceFlavor')('big', { nodeLabels: { card: 'h100' } }),
    kueue('LocalQueue')('l', { clusterQueue: 'q' }, { namespace: 'a' }),
  ],
  [volcano('q', { parent: 'root', deserved: { [GPU]: 1 } }), namespace('a', { 'volcano-queue': 'q' })],
];

t.test('no missing or wrong value in one object stops an import', async (t) => {
  const failures = [];
  for (const family of FAMILIES)
    for (const path of [...pathsIn(family)].filter(({ length }) => length > 1))
      for (const value of [undefined, -1, 'Not a name', 'a'.repeat(64)]) {
        try {
          const grant = granted(imported(GOOD, ...withValueAt(family, path, value)))['Namespace good'];
          if (Object.values(grant).join() !== '3') throw new Error('the good quota changed');
        } catch ({ message }) {
          failures.push(`${family[path[0]].kind} ${path.join('.')} = ${JSON.stringify(value)}: ${message}`);
        }
      }
  t.strictSame(failures, []);
});
