import { controllerOf, metadataOf, type JsonObject } from '../api/object.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import type { WorkloadRef } from '../api/terms.ts';
import { workloadKindOf } from '../api/workload-kinds.ts';
import { hasCode } from '../kube/api-error.ts';
import { managingOwnerOf, MAX_OWNERS, suspendableKindOf, type Workload } from '../queue/marks/suspendable.ts';
import { firstOwnerOf } from '../terms/declared-group.ts';
import type { AdmissionRequest } from './request.ts';

type Owner = NonNullable<ReturnType<typeof firstOwnerOf>>;

/** Reads an owner live. Returns the cause as a string if it cannot be the workload of a group. */
async function readOwner(
  { apiReader, review }: AdmissionRequest,
  owner: Owner,
): Promise<JsonObject | string> {
  const kind = workloadKindOf(owner);
  const what = `${owner.kind} ${owner.name}`;
  if (!kind) return `Berth does not know how many pods ${what} (${owner.apiVersion}) makes`;
  try {
    const object =
      DNS_SUBDOMAIN.test(owner.name) &&
      (await apiReader.get(kind, { namespace: review.namespace, name: owner.name }));
    return object && (owner.uid ?? metadataOf(object).uid) === metadataOf(object).uid
      ? object
      : `its owner ${what} does not exist`;
  } catch (error) {
    if (hasCode(error, 403)) return `its owner ${what} cannot be read: Berth is ${error.message}`;
    throw error;
  }
}

/** The workload that a new pod belongs to, or why it has none that Berth can use. */
export async function owningWorkload(request: AdmissionRequest): Promise<WorkloadRef | string> {
  let owner = firstOwnerOf(request.meta);
  if (!owner) return 'this pod has no owner, and is in no Kueue pod group';
  let object = await readOwner(request, owner);
  const parent =
    typeof object !== 'string' && owner.kind === 'Job' ? controllerOf(metadataOf(object)) : undefined;
  if (parent && workloadKindOf(parent)?.ownsJobs) object = await readOwner(request, (owner = parent));
  if (typeof object === 'string') return object;
  return { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: metadataOf(object).uid };
}

/** What Berth would suspend in a workload's place: its outermost owner, for as long as each can be read and suspended. */
export async function outermostOf(request: AdmissionRequest, workload: Workload): Promise<Workload> {
  for (let depth = 1; depth < MAX_OWNERS; depth++) {
    const owner = managingOwnerOf(metadataOf(workload.object));
    const kind = owner && suspendableKindOf(owner);
    const object = kind && (await readOwner(request, owner));
    if (!kind || typeof object !== 'object') break;
    workload = { kind, object };
  }
  return workload;
}
