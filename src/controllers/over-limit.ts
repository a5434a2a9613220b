import { BUCKETS } from '../api/allowance-bucket.ts';
import { parseAmount } from '../api/quantity.ts';
import { typeMetaOf } from '../api/resource.ts';
import { conditionOf } from '../api/status.ts';
import { consequenceOfExcess } from '../ledger/usage-status.ts';
import { accountOf, describeAccount } from '../quota/account.ts';
import type { Controller, LeaderContext } from './controller.ts';

/**
 * Records an Event when a bucket goes over its limit. That happens without a refusal, for example when a
 * grant is lowered, so nobody would otherwise be told.
 */
export function overLimitController({ ledger, events, view, signal }: LeaderContext): Controller {
  let told = new Set<string>();
  return {
    name: 'over-limit',
    minInterval: 1000,
    watch(wake) {
      ledger.bucketListeners.add(wake);
      signal.addEventListener('abort', () => ledger.bucketListeners.delete(wake));
    },
    reconcile() {
      const over = ledger.buckets.filter(({ status }) => conditionOf(status, 'OverLimit')?.status === 'True');
      const announced = over.filter(
        ({ metadata: { name, uid }, spec: { consumer, resourceType }, status }) => {
          const [used, limit] = [status?.allocated, status?.limit].map((amount) =>
            view.policies.format(resourceType, parseAmount(amount ?? 0)),
          );
          const message = `${describeAccount(accountOf(consumer, resourceType))}: used ${used ?? ''}, limited ${limit ?? ''}; ${consequenceOfExcess(view.policies, resourceType)}`;
          const about = { ...typeMetaOf(BUCKETS), name, uid };
          return told.has(uid) || events.record({ about, type: 'Warning', reason: 'OverLimit', message });
        },
      );
      told = new Set(announced.map(({ metadata }) => metadata.uid));
      // An Event that the rate limit dropped is tried again.
      return Promise.resolve(announced.length < over.length ? { requeueAfter: 0 } : {});
    },
  };
}
