import { controllerOf, type JsonObject } from '../../api/object.ts';
import { pod } from '../../api/pod.ts';
import { smaller } from '../../api/quantity.ts';
import { POD } from '../../api/resource.ts';
import { demand } from '../../quota/demand.ts';
import { fit, type Part, type RoomOf } from '../../quota/fitting.ts';
import { totals } from '../../quota/price.ts';
import { podsOf, WORKLOADS, type WorkloadKind } from '../../quota/workload.ts';
import { obstacleTo } from '../../state/obstacle.ts';
import { allowed, warned } from '../answer.ts';
import type { Call, Rule } from '../call.ts';
import { describeShortage } from '../../quota/shortage.ts';
import { unpaidClaims } from './claim-templates.ts';

/** Pods are tried one at a time, since each may be steered differently. Past this many, the rest go unjudged. */
const MOST_TRIED = 2000;

async function partsOf(call: Call, kind: WorkloadKind, object: JsonObject | undefined) {
  const pods = object && podsOf(kind, object);
  if (!pods) return { parts: [], count: 0 };
  const asked = demand(POD, pods.pod, call.context.policies);
  const claims = unpaidClaims(await call.useOf(pod.parse(pods.pod)), []);
  const parts: Part[] = [{ kind: POD, demand: asked, steerable: true }, ...claims];
  // Another tool releases gated pods, at its own pace.
  return { parts, count: asked.deferred ? 0 : pods.count };
}

const FATES = {
  Deny: 'will be refused until there is room',
  Queue: 'will wait in the queue',
  Warn: 'would be refused, but whenExhausted is Warn',
};

function headline({ kind }: WorkloadKind, name: string, fitting: number, count: number): string {
  const owner = kind === 'CronJob' ? `each Job of CronJob ${name}` : `${kind} ${name}`;
  if (kind === 'DaemonSet') return `the pods of ${owner}`;
  return count === 1 ? `the pod of ${owner}` : `${count - fitting} of the ${count} pods of ${owner}`;
}

/** Without this, a workload's author sees success and no pods: only its controller hears the refusals. */
export const warnOfWorkload: Rule = async (call) => {
  const { review, view, context } = call;
  const kind = WORKLOADS.get(review.key);
  if (!kind || review.subResource || controllerOf(call.meta)) return allowed();
  const next = await partsOf(call, kind, review.object);
  const old = await partsOf(call, kind, review.oldObject);

  // The pods that it has now make way for the new ones, and are taken to hold the most that they can.
  const oldCost = totals(fit(old.parts, context, (account) => view.limit(account).amount).bills);
  const taken = new Map<string, bigint>();
  const room: RoomOf = (account) => {
    const used = view.usage.tally(account)?.total ?? 0n;
    const returned = smaller(used, (oldCost.get(account.key)?.amount ?? 0n) * BigInt(old.count));
    return view.limit(account).amount - used + returned - (taken.get(account.key) ?? 0n);
  };

  for (let fitting = 0; fitting < Math.min(next.count, MOST_TRIED); fitting++) {
    const {
      bills,
      lacking: [short],
    } = fit(next.parts, context, room);
    if (bills.length === 0 || (short && obstacleTo(view, short.account.type))) break;
    if (short) {
      const { account, amount } = short;
      const source = bills.find(({ charges }) =>
        charges.some((charge) => charge.account.key === account.key),
      )?.source;
      const requested = (taken.get(account.key) ?? 0n) + amount * BigInt(next.count - fitting);
      const fate = FATES[source?.whenExhausted ?? 'Deny'];
      return warned(
        `${headline(kind, call.meta.name, fitting, next.count)} ${fate}: ${describeShortage(view, { account, requested })}`,
      );
    }
    for (const [key, { amount }] of totals(bills)) taken.set(key, (taken.get(key) ?? 0n) + amount);
  }
  return allowed();
};
