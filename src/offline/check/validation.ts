// What is wrong in the inputs themselves, whatever the policies.
import { z } from 'zod';
import { deviceClass, draClaim, draTemplate, resourceSlice } from '../../api/dra.ts';
import { KINDS } from '../../api/kinds.ts';
import { formatPath, metadata, valueAt } from '../../api/object.ts';
import { POD_GROUP, podGroup, podGroupSpec } from '../../api/pod-group.ts';
import { node, pod } from '../../api/pod.ts';
import {
  DEVICE_CLASSES,
  DRA_CLAIM,
  DRA_TEMPLATES,
  kindKey,
  NAMESPACE,
  NODES,
  POD,
  SLICES,
} from '../../api/resource.ts';
import { RUNTIMES, totalCount, WORKLOADS } from '../../api/workload-kinds.ts';
import { podsOf } from '../../quota/workload.ts';
import type { Mistakes } from '../input/input-error.ts';
import { issuesOf, type Input } from '../input/manifests.ts';
import { POD_DEFAULT_KINDS } from './pod-defaults.ts';
import { GivenRuntimes } from './runtimes.ts';

const MAX_PODS = 100_000;

const named = z.object({ metadata: metadata.extend({ name: z.string().min(1) }) });

/** The kinds that describe the cluster rather than a workload. They are stored first, whatever their order in the input. */
export const CLUSTER_SETUP = new Map<string, z.ZodType>([
  [NAMESPACE, named],
  ...POD_DEFAULT_KINDS,
  ...RUNTIMES.map((runtime) => [kindKey(runtime), named] as const),
  [kindKey(NODES), node],
  [kindKey(SLICES), resourceSlice],
  [kindKey(DEVICE_CLASSES), deviceClass],
  [kindKey(DRA_TEMPLATES), draTemplate.and(z.object({ spec: z.object({ metadata: metadata.optional() }) }))],
]);
const SCHEMAS = new Map([
  ...CLUSTER_SETUP,
  [POD, pod],
  [POD_GROUP, podGroup],
  [DRA_CLAIM, draClaim],
  ...KINDS.map(({ key, schema }) => [key, schema] as const),
]);

/** Reports what is wrong in one input, and returns whether nothing is. */
function isValid(
  { kind, value: object, where, mistakenFields }: Input,
  runtimes: GivenRuntimes,
  mistakes: Mistakes,
): boolean {
  const workload = WORKLOADS.get(kind);
  const podSets = workload ? podsOf(workload, object, runtimes.of(workload, object)) : [];
  const parts = [
    { schema: named, value: object, at: [] },
    { schema: SCHEMAS.get(kind) ?? named, value: object, at: [] },
    ...(workload?.podGroup ? podSets : []).map(({ template }) => {
      const at = [...template.slice(0, -1), 'scheduling'];
      return { schema: podGroupSpec.nullish(), value: valueAt(object, at), at };
    }),
    ...podSets.flatMap(({ pod: value, template: at }) => (value ? { schema: pod, value, at } : [])),
  ];
  const found = parts.flatMap(({ schema, value, at }) => {
    const { error } = schema.safeParse(value);
    return (error ? issuesOf(error, value) : []).map(({ path, cause }) => ({
      path: [...at, ...path],
      cause,
    }));
  });
  for (const { pod: made, template } of podSets)
    if (!made)
      found.push({
        path: [...template],
        cause:
          'has no pod template; check its indentation, or if it is a patch, pipe in the output of kustomize build',
      });

  // Where a field is misspelt, the one that was meant is missing too. That is no second mistake.
  const isNew = ({ path }: (typeof found)[number]) =>
    !mistakenFields ||
    (!['undefined', 'object'].includes(typeof valueAt(object, path)) &&
      !mistakenFields.includes(formatPath(path)));
  for (const { path, cause } of found.filter(isNew)) mistakes.add(where(path), cause);
  return found.length === 0 && !mistakenFields;
}

function podCount({ kind, value }: Input, runtimes: GivenRuntimes): number {
  const workload = WORKLOADS.get(kind);
  return workload
    ? totalCount(podsOf(workload, value, runtimes.of(workload, value))) *
        Math.max(0, workload.groupCount?.(value) ?? 1)
    : 0;
}

/** The inputs that have no mistake. */
export function validInputs(inputs: readonly Input[], mistakes: Mistakes): Input[] {
  const runtimes = new GivenRuntimes(inputs);
  const valid = inputs.filter((input) => isValid(input, runtimes, mistakes));
  let pods = 0;
  const last = valid.find((input) => (pods += podCount(input, runtimes)) > MAX_PODS);
  if (last) mistakes.add(last.where(), `the workloads make more than ${MAX_PODS} pods; check fewer at once`);
  return valid;
}
