import type { Consumer } from '../../api/fields.ts';
import { metadataOf, type StringMap } from '../../api/object.ts';
import { placementNoteOf } from '../../api/placement.ts';
import type { QuotaReader } from '../../quota/quota-reader.ts';
import { domainOfPod } from '../../state/pod-domain.ts';
import type { View } from '../../state/view.ts';
import { type ApplyResult, refOf } from '../cluster.ts';

export interface Result {
  kind: string;
  namespace: string;
  name: string;
  /** The file and line of the input that it is, or was made from. */
  source: string;
  verdict: 'admitted' | 'queued' | 'refused';
  code?: number;
  message?: string;
  /** If it is queued: its place, from 1, in its team's line. The pods of a group share one. */
  position?: number;
  /** If it is queued, and time limits tell: how long it would wait if all that is admitted started now. */
  expectedWaitMinutes?: number;
  /** For a pod that the queue released: the node that Berth chose. */
  node?: string;
  /** That node's domain at each level of the pod's profile. */
  topology?: StringMap;
  warnings: string[];
  charges: { consumer: Consumer; resourceType: string; amount: string; defaultLimit?: string }[];
  changes: ApplyResult['patch'];
}

export type Chosen = Pick<Result, 'node' | 'topology'>;

/** Where a pod that has just been released is to run. It is empty if Berth chose no node. */
export function chosenFor(view: View, { object }: ApplyResult): Chosen {
  const node = placementNoteOf(metadataOf(object))?.node;
  const pod = view.usage.get(refOf(object));
  if (node === undefined || !pod) return {};
  const topology = domainOfPod(view, pod, node);
  return { node, ...(topology && { topology }) };
}

/** `first` is the user's create. `then` is Berth's follow-up write, such as a release, and decides the verdict if there is one. */
export function resultOf(
  quota: QuotaReader,
  source: string,
  first: ApplyResult,
  then?: ApplyResult & { chosen?: Chosen },
): Result {
  const { refusal, lineItems } = then ?? first;
  const { kind, namespace, name } = refOf(first.object);
  return {
    kind,
    namespace,
    name,
    source,
    verdict: refusal ? 'refused' : 'admitted',
    code: refusal?.status.code,
    message: refusal?.status.message,
    ...then?.chosen,
    warnings: [...(first.warnings ?? []), ...(then?.warnings ?? [])],
    charges: lineItems
      .flatMap(({ charges }) => charges)
      .map(({ account, amount }) => {
        const limit = quota.limit(account);
        return {
          consumer: account.consumer,
          resourceType: account.type,
          amount: quota.policies.format(account.type, amount),
          ...(limit.isDefault && { defaultLimit: quota.policies.format(account.type, limit.amount) }),
        };
      }),
    changes: refusal ? [] : [...first.patch, ...(then?.patch ?? [])],
  };
}
