// The names that the API server would refuse, before Berth saw the object.
import { KINDS } from '../../api/kinds.ts';
import { formatPath, valueAt } from '../../api/object.ts';
import { POD_GROUP } from '../../api/pod-group.ts';
import { kindKey } from '../../api/resource.ts';
import { DNS_SUBDOMAIN } from '../../api/selector.ts';
import { listSome } from '../../api/text.ts';
import { RUNTIMES, WORKLOADS } from '../../api/workload-kinds.ts';
import { DRA_KINDS } from '../input/dra-versions.ts';
import type { Mistakes } from '../input/input-error.ts';
import type { Input } from '../input/manifests.ts';

interface NameRule {
  maxLength: number;
  allowsDots: boolean;
}

const SUBDOMAIN: NameRule = { maxLength: 253, allowsDots: true };
const LABEL: NameRule = { maxLength: 63, allowsDots: false };

const NAMED_AS_SUBDOMAINS = [
  ...KINDS.map(({ key }) => key),
  ...WORKLOADS.keys(),
  ...[...RUNTIMES, ...DRA_KINDS].map(kindKey),
  POD_GROUP,
  ...['Pod', 'Node', 'ConfigMap', 'Secret', 'ServiceAccount', 'ResourceQuota', 'LimitRange'],
  ...['PersistentVolume', 'PersistentVolumeClaim', 'StorageClass.storage.k8s.io'],
  ...['PriorityClass.scheduling.k8s.io', 'RuntimeClass.node.k8s.io', 'HorizontalPodAutoscaler.autoscaling'],
  ...['Ingress.networking.k8s.io', 'NetworkPolicy.networking.k8s.io'],
];

/** By kind key. Other kinds, such as RBAC's, allow more, or have a rule that Berth does not know. */
const RULES = new Map<string, NameRule>([
  ...NAMED_AS_SUBDOMAINS.map((kind) => [kind, SUBDOMAIN] as const),
  ['Namespace', LABEL],
  ['Service', LABEL],
  ['StatefulSet.apps', LABEL],
  // Its Jobs' names are 11 characters longer.
  ['CronJob.batch', { ...SUBDOMAIN, maxLength: 52 }],
]);

/** A Job's name becomes the value of a label, unless it has its own selector. */
const ruleOf = ({ kind, value }: Input): NameRule | undefined =>
  kind === 'Job.batch' && valueAt(value, ['spec', 'manualSelector']) !== true
    ? { ...SUBDOMAIN, maxLength: 63 }
    : RULES.get(kind);

/** A prefix may end in a dash, since the server adds to it. */
function faultIn(name: string, { maxLength, allowsDots }: NameRule, isPrefix = false): string | undefined {
  const quoted = JSON.stringify(name);
  const strays = [...new Set(name.match(allowsDots ? /[^-.a-z0-9]/gu : /[^-a-z0-9]/gu))];
  if (strays.length > 0)
    return `${quoted} has ${listSome(strays.map((one) => JSON.stringify(one)))}; use only a to z, digits${allowsDots ? ', "-" and "."' : ' and "-"'}`;
  if (name.length > maxLength) return `has ${name.length} characters, and may have at most ${maxLength}`;
  return DNS_SUBDOMAIN.test(isPrefix ? name.replace(/-$/, 'a') : name)
    ? undefined
    : `${quoted} needs a letter or a digit at each end${name.includes('.') ? ', and on each side of a "."' : ''}`;
}

export const namespaceFault = (name: string): string | undefined => faultIn(name, LABEL);

/** A field that is missing, empty or not text is left to the schemas. */
function checkField(
  { value, where }: Input,
  field: string,
  faultOf: (name: string) => string | undefined,
  mistakes: Mistakes,
): void {
  const path = ['metadata', field];
  const name = valueAt(value, path);
  const fault = typeof name === 'string' && name !== '' ? faultOf(name) : undefined;
  if (fault !== undefined) mistakes.add(where(path), `${formatPath(path)}: ${fault}`);
}

/** For inputs as they were written, before any is given a name. */
export function checkNames(inputs: readonly Input[], mistakes: Mistakes): void {
  for (const input of inputs) {
    const rule = ruleOf(input);
    if (!rule) continue;
    checkField(input, 'name', (name) => faultIn(name, rule), mistakes);
    // The server cuts a prefix short, so that the name fits in a label.
    const prefixRule = rule === LABEL ? LABEL : SUBDOMAIN;
    checkField(input, 'generateName', (prefix) => faultIn(prefix, prefixRule, true), mistakes);
  }
}

/** For inputs as they would be created, when those of the whole cluster have lost any namespace. */
export function checkNamespaces(inputs: readonly Input[], mistakes: Mistakes): void {
  for (const input of inputs) checkField(input, 'namespace', namespaceFault, mistakes);
}
