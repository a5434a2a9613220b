import { POD_GROUP_VERSIONS, podGroup, type PodGroup } from '../api/pod-group.ts';
import type { FieldProblem } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import { hasCode } from '../kube/api-error.ts';
import type { ApiReader } from './api-reader.ts';

/**
 * Reads the PodGroup that a pod names, live, since it may be milliseconds old. A pod's terms cannot change, so one whose
 * PodGroup cannot be read is refused: it might belong to a gang, which could never bind if it were let through in part.
 */
export async function readPodGroup(
  apiReader: ApiReader,
  namespace: string,
  { spec }: Pod,
): Promise<PodGroup | FieldProblem | undefined> {
  const name = spec.schedulingGroup?.podGroupName;
  if (name === undefined) return undefined;
  const problem = (cause: string) => ({
    field: 'spec.schedulingGroup.podGroupName',
    message: `the PodGroup ${name} ${cause}`,
  });
  try {
    for (const resource of DNS_SUBDOMAIN.test(name) ? POD_GROUP_VERSIONS : []) {
      const object = await apiReader.get(resource, { namespace, name });
      if (object) return podGroup.parse(object);
    }
  } catch (error) {
    if (hasCode(error, 403)) return problem(`cannot be read: Berth is ${error.message}`);
    throw error;
  }
  return problem(
    'does not exist, so Berth cannot tell how many pods must start together; create it before its pods',
  );
}
