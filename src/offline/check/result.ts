import { timeOf } from '../../api/calendar.ts';
import type { Consumer } from '../../api/fields.ts';
import { metadataOf, valueAt, type JsonObject, type StringMap } from '../../api/object.ts';
import { placementNoteOf, type Backfill } from '../../api/placement.ts';
import { POD } from '../../api/resource.ts';
import type { QuotaReader } from '../../quota/quota-reader.ts';
import type { ReservationReport } from '../../reports/reservations.ts';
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
  /** For a pod that uses room which is kept for others: when it must have gone, and whether they may evict it. */
  backfill?: { endsBy?: string; yields?: true };
  /** The NodeReservations for which its node is draining, or in use. */
  reservations?: string[];
  warnings: string[];
  charges: { consumer: Consumer; resourceType: string; amount: string; defaultLimit?: string }[];
  changes: ApplyResult['patch'];
}

export type Chosen = Pick<Result, 'node' | 'topology' | 'backfill'>;

function backfillIn({ endsBy, yields }: Backfill): Chosen {
  if (endsBy === undefined) return yields ? { backfill: { yields } } : {};
  return { backfill: { endsBy: timeOf(Math.floor(endsBy)), ...(yields && { yields }) } };
}

/** Where a pod that has just been released is to run, if Berth chose a node, and on what terms. */
export function chosenFor(view: View, { object }: ApplyResult): Chosen {
  const { node, ...note } = placementNoteOf(metadataOf(object)) ?? {};
  const pod = view.usage.get(refOf(object));
  const topology = node === undefined || !pod ? undefined : domainOfPod(view, pod, node);
  return { ...(node !== undefined && { node }), ...(topology && { topology }), ...backfillIn(note) };
}

/** The reservations on the node that Berth chose for an admitted pod, or that the pod names. */
export function bookedFor(
  { kind, verdict, node: chosen }: Result,
  object: JsonObject,
  reservationsOf: (node: string) => ReservationReport[],
): Pick<Result, 'reservations'> {
  const node = chosen ?? valueAt(object, ['spec', 'nodeName']);
  const found =
    kind === POD && verdict === 'admitted' && typeof node === 'string' ? reservationsOf(node) : [];
  return found.length > 0 ? { reservations: found.map(({ name }) => name) } : {};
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
