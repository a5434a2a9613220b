import type { Consumer } from '../../api/fields.ts';
import type { QuotaReader } from '../../quota/quota-reader.ts';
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
  warnings: string[];
  charges: { consumer: Consumer; resourceType: string; amount: string; defaultLimit?: string }[];
  changes: ApplyResult['patch'];
}

/** `first` is the user's create. `then` is Berth's follow-up write, such as a release, and decides the verdict if there is one. */
export function resultOf(quota: QuotaReader, source: string, first: ApplyResult, then?: ApplyResult): Result {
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
