// Finds where an object speaks of something that a policy governs, without knowing its kind.
import { IMPLICIT_RESOURCE_PREFIX } from '../../api/dra.ts';
import { GROUP } from '../../api/names.ts';
import { formatPath, isObject, type JsonObject, type Path, valueAt } from '../../api/object.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { POD_GROUP } from '../../api/pod-group.ts';
import { DRA_CLAIM, kindKey, parseTypeMeta, POD, type TypeMeta } from '../../api/resource.ts';
import { WORKLOADS } from '../../api/workload-kinds.ts';
import { governs } from '../../quota/compiled-policy.ts';
import { isExempt, type PricingContext } from '../../quota/price.ts';
import { modelOf } from '../input/kubernetes-models.ts';

export interface Mention {
  path: Path;
  /** Such as `nvidia.com/gpu`. */
  what: string;
}

/** Kinds of these groups name GPUs to limit or watch them, and make no pods. */
const GROUPS_WITHOUT_PODS = [
  GROUP,
  'kueue.x-k8s.io',
  'scheduling.volcano.sh',
  'scheduling.run.ai',
  'quota.openshift.io',
  'capsule.clastix.io',
  'quota.miloapis.com',
  'nfd.k8s-sigs.io',
];

/** Whether an object is known to bring no pod and no DRA claim. */
export function isInert(object: TypeMeta): boolean {
  const type = parseTypeMeta(object);
  const key = kindKey(type);
  if (key === POD || key === DRA_CLAIM || key === POD_GROUP || key === QUOTA_CLAIMS.key || WORKLOADS.has(key))
    return false;
  return modelOf(object) !== undefined || GROUPS_WITHOUT_PODS.includes(type.group);
}

const DRA_FIELDS = ['resourceClaimTemplateName', 'resourceClaimName', 'deviceClassName'];
/** An operator's own way to ask, such as `gpus: 4`. */
const GPU_FIELD = /^(num_?)?gpus?(_?(per_?node|count))?$/i;
const RESOURCE_NAME = /(?<![\w.-])[\w.-]{1,253}\/[\w.-]+/g;

/** `skipped` holds the formatted paths that are accounted for. */
export function firstMention(
  object: JsonObject,
  context: PricingContext,
  skipped: ReadonlySet<string> = new Set(),
): Mention | undefined {
  const { policies, namespace } = context;
  const profiles = policies.profiles.filter((one) => governs(one, namespace)).map(({ profile }) => profile);
  const chargesPods = policies.claimPolicies.get(POD)?.some((one) => governs(one, namespace));
  if (isExempt(context) || (profiles.length === 0 && !chargesPods)) return undefined;

  const resourceIn = (text: string) =>
    text.includes('/')
      ? text
          .match(RESOURCE_NAME)
          ?.find(
            (name) =>
              name.startsWith(IMPLICIT_RESOURCE_PREFIX) || profiles.some((one) => one.listsResource(name)),
          )
      : undefined;
  const meaningOf = (key: string, value: unknown): string | undefined => {
    if (value === 0 || value === '0' || value === false) return undefined;
    if (DRA_FIELDS.includes(key) && profiles.some(({ hasDra }) => hasDra)) return 'DRA devices';
    if (GPU_FIELD.test(key) && profiles.length > 0) return 'GPUs';
    if (key === 'containers' && chargesPods) return 'containers';
    return resourceIn(key) ?? (typeof value === 'string' ? resourceIn(value) : undefined);
  };
  const search = (value: unknown, path: Path): Mention | undefined => {
    if (skipped.has(formatPath(path))) return undefined;
    const what = meaningOf(String(path.at(-1)), value);
    if (what !== undefined) return { path, what };
    const steps: Path = Array.isArray(value) ? [...value.keys()] : isObject(value) ? Object.keys(value) : [];
    // To tolerate the taint of GPU nodes is not to ask for a GPU.
    for (const step of steps.filter((one) => one !== 'tolerations' && one !== 'metadata')) {
      const found = search(valueAt(value, [step]), [...path, step]);
      if (found) return found;
    }
    return undefined;
  };
  return search(object, []);
}
