import { controllerOf, type JsonObject } from '../../api/object.ts';
import { pod } from '../../api/pod.ts';
import { smaller } from '../../api/quantity.ts';
import { POD } from '../../api/resource.ts';
import { demandOf } from '../../quota/demand.ts';
import { fit, type FitCandidate, type RoomByAccount } from '../../quota/fitting.ts';
import { totalsByAccount } from '../../quota/price.ts';
import { podsOf, WORKLOADS, type WorkloadKind } from '../../quota/workload.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { allowed, warned } from '../response.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { describeShortage } from '../../quota/shortage.ts';
import { unchargedDraClaims } from './dra-claim-templates.ts';

/**
 * A workload's pods are fitted one at a time, because each may be steered differently. This bounds that work;
 * later pods are not checked.
 */
const MOST_TRIED = 2000;

async function candidatesOf(request: AdmissionRequest, kind: WorkloadKind, object: JsonObject | undefined) {
  const pods = object && podsOf(kind, object);
  if (!pods) return { candidates: [], count: 0 };
  const demand = demandOf(POD, pods.pod, request.context.policies);
  const draClaims = unchargedDraClaims(await request.deviceRequestsOf(pod.parse(pods.pod)), []);
  const candidates: FitCandidate[] = [{ kind: POD, demand, steerable: true }, ...draClaims];
  // Pods with another tool's scheduling gate are released at that tool's pace, so nothing can be predicted
  // for them.
  return { candidates, count: demand.deferred ? 0 : pods.count };
}

const CONSEQUENCES = {
  Deny: 'will be refused until there is room',
  Queue: 'will wait in the queue',
  Warn: 'would be refused, but whenExhausted is Warn',
};

function headline({ kind }: WorkloadKind, name: string, fitting: number, count: number): string {
  const owner = kind === 'CronJob' ? `each Job of CronJob ${name}` : `${kind} ${name}`;
  if (kind === 'DaemonSet') return `the pods of ${owner}`;
  return count === 1 ? `the pod of ${owner}` : `${count - fitting} of the ${count} pods of ${owner}`;
}

/**
 * Warns on apply if a workload's pods will not fit. Without it the author sees success and no pods, because
 * only the workload's controller gets the refusals.
 */
export const warnOfWorkload: Rule = async (request) => {
  const { review, view, context } = request;
  const kind = WORKLOADS.get(review.key);
  if (!kind || review.subResource || controllerOf(request.meta)) return allowed();
  const next = await candidatesOf(request, kind, review.object);
  const old = await candidatesOf(request, kind, review.oldObject);

  // On an update the old pods will be replaced, so count their room as free, at their highest possible cost.
  const oldCost = totalsByAccount(
    fit(old.candidates, context, (account) => view.limit(account).amount).lineItems,
  );
  const taken = new Map<string, bigint>();
  const room: RoomByAccount = (account) => {
    const used = view.usage.tally(account)?.total ?? 0n;
    const returned = smaller(used, (oldCost.get(account.key)?.amount ?? 0n) * BigInt(old.count));
    return view.limit(account).amount - used + returned - (taken.get(account.key) ?? 0n);
  };

  for (let fitting = 0; fitting < Math.min(next.count, MOST_TRIED); fitting++) {
    const {
      lineItems,
      lacking: [short],
    } = fit(next.candidates, context, room);
    if (lineItems.length === 0 || (short && typeNotSynced(view, short.account.type))) break;
    if (short) {
      const { account, amount } = short;
      const policy = lineItems.find(({ charges }) =>
        charges.some((charge) => charge.account.key === account.key),
      )?.policy;
      const requested = (taken.get(account.key) ?? 0n) + amount * BigInt(next.count - fitting);
      const consequence = CONSEQUENCES[policy?.whenExhausted ?? 'Deny'];
      return warned(
        `${headline(kind, request.meta.name, fitting, next.count)} ${consequence}: ${describeShortage(view, { account, requested })}`,
      );
    }
    for (const [key, { amount }] of totalsByAccount(lineItems))
      taken.set(key, (taken.get(key) ?? 0n) + amount);
  }
  return allowed();
};
