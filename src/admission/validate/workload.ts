import { LABELS } from '../../api/keys.ts';
import {
  controllerOf,
  formatPath,
  formatProblems,
  type FieldProblem,
  type JsonObject,
} from '../../api/object.ts';
import { pod } from '../../api/pod.ts';
import { larger, smaller, sumAmounts, type Amounts } from '../../api/quantity.ts';
import { objectKey, POD } from '../../api/resource.ts';
import type { GroupRef } from '../../api/terms.ts';
import { totalCount, WORKLOADS, type WorkloadKind } from '../../api/workload-kinds.ts';
import { demandOf } from '../../quota/demand.ts';
import { fit, type FitCandidate, type RoomByAccount } from '../../quota/fitting.ts';
import { totalsByAccount } from '../../quota/price.ts';
import { describeShortage } from '../../quota/shortage.ts';
import { podsOf } from '../../quota/workload.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { groupKeyProblems, labelledGroupOf } from '../../terms/declared-group.ts';
import { enforcingProfilesUsed } from '../../terms/device-use.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { workloadPolicyOf } from '../resolve-terms.ts';
import { allowed, warned } from '../response.ts';
import { unknownTemplateKeys } from '../unknown-keys.ts';
import { unchargedDraClaims } from './dra-claim-templates.ts';
import { needsSurgePod } from './rollout.ts';

/** A workload's pods are fitted one at a time, because each may be steered differently. This bounds that work; later pods are not checked. */
const MOST_TRIED = 2000;

/** Each pod set may need live reads. Real workloads have a handful. */
const MAX_POD_SETS = 32;

interface PricedPodSet {
  candidates: FitCandidate[];
  count: number;
  /** What a shortage leads to, if not what the charging policy says. */
  consequence?: keyof typeof CONSEQUENCES;
  keyProblems: FieldProblem[];
  unknownKeys: string[];
  /** The group that its pods declare by label. */
  labelledGroup?: GroupRef;
}

const CONSEQUENCES = {
  Deny: 'will be refused until there is room',
  Queue: 'will wait in the queue',
  Warn: 'would be refused, but whenExhausted is Warn',
  Group: 'will wait in the queue until there is room for them all',
};

async function podSetsOf(request: AdmissionRequest, kind: WorkloadKind, object: JsonObject | undefined) {
  const podSets: PricedPodSet[] = [];
  for (const { pod: template, count, template: path } of object
    ? podsOf(kind, object).slice(0, MAX_POD_SETS)
    : []) {
    if (!object || !template) continue;
    const parsed = pod.parse(template);
    const demand = demandOf(POD, template, request.context.policies);
    const requests = await request.deviceRequestsOf(parsed);
    const enforced = enforcingProfilesUsed(requests, request.context).length > 0;
    const policy = enforced ? workloadPolicyOf(request, template, parsed)?.policy : undefined;
    const { labels } = parsed.metadata;
    const grouped =
      enforced &&
      (labels?.[LABELS.together] === 'true' || labels?.[LABELS.group] !== undefined || policy?.spec.together);
    podSets.push({
      candidates: [{ kind: POD, demand, steerable: true }, ...unchargedDraClaims(requests, [])],
      // Pods with another tool's scheduling gate are released at that tool's pace, so nothing can be predicted for them.
      count: demand.deferred ? 0 : count * (kind.groupCount?.(object) ?? 1),
      consequence: grouped ? 'Group' : policy?.spec.whenExhausted,
      unknownKeys: unknownTemplateKeys(parsed.metadata),
      labelledGroup: enforced ? labelledGroupOf(parsed.metadata) : undefined,
      keyProblems: (enforced ? groupKeyProblems(parsed.metadata) : []).map(({ field, message }) => ({
        field: `${formatPath(path)}.${field}`,
        message,
      })),
    });
  }
  return podSets;
}

/** The most that these pods can cost, by account key. */
function worstCost({ view, context }: AdmissionRequest, podSets: readonly PricedPodSet[]): Amounts {
  return sumAmounts(
    podSets.map(({ candidates, count }) => {
      const charges = totalsByAccount(
        fit(candidates, context, (account) => view.limit(account).amount).lineItems,
      );
      return new Map([...charges].map(([key, { amount }]) => [key, amount * BigInt(count)]));
    }),
  );
}

/** Fits pods in order, and describes the first shortage. `returned` is room that counts as free. */
function firstShortage(
  request: AdmissionRequest,
  podSets: readonly PricedPodSet[],
  returned: Amounts | 'all',
) {
  const { view, context } = request;
  const taken = new Map<string, bigint>();
  const room: RoomByAccount = (account) => {
    const used = view.tally(account)?.total ?? 0n;
    const prepaid = view.tally(account)?.sums(objectKey(request.ref)) ?? { held: 0n, prepaid: 0n };
    const free = view.limit(account).amount - used + larger(0n, prepaid.prepaid - prepaid.held);
    const freed = returned === 'all' ? used : smaller(used, returned.get(account.key) ?? 0n);
    return free + freed - (taken.get(account.key) ?? 0n);
  };
  let fitting = 0;
  for (const [i, podSet] of podSets.entries()) {
    for (let done = 0; done < podSet.count && fitting < MOST_TRIED; done++, fitting++) {
      const {
        lineItems,
        lacking: [short],
      } = fit(podSet.candidates, context, room);
      if (short && typeNotSynced(view, short.account.type)) return undefined;
      if (short) {
        const { account, amount } = short;
        const later = worstCost(request, podSets.slice(i + 1)).get(account.key) ?? 0n;
        const requested = (taken.get(account.key) ?? 0n) + amount * BigInt(podSet.count - done) + later;
        const policy = lineItems.find(({ charges }) =>
          charges.some((charge) => charge.account.key === account.key),
        )?.policy;
        const consequence =
          (short.enforced ? podSet.consequence : undefined) ?? policy?.whenExhausted ?? 'Deny';
        return { fitting, consequence, shortage: describeShortage(view, { account, requested }) };
      }
      for (const [key, { amount }] of totalsByAccount(lineItems))
        taken.set(key, (taken.get(key) ?? 0n) + amount);
    }
  }
  return undefined;
}

function headline({ kind }: WorkloadKind, name: string, lacking: number, count: number): string {
  const owner = kind === 'CronJob' ? `each Job of CronJob ${name}` : `${kind} ${name}`;
  if (kind === 'DaemonSet') return `the pods of ${owner}`;
  return count === 1 ? `the pod of ${owner}` : `${lacking} of the ${count} pods of ${owner}`;
}

/** A labelled group may span several workloads, so one that lacks pods is only worth a warning. */
function incompleteGroups(podSets: readonly PricedPodSet[], owner: string): string[] {
  const groups = new Map(podSets.map(({ labelledGroup }) => [labelledGroup?.name, labelledGroup]));
  return [...groups.values()].flatMap((group) => {
    const made = totalCount(podSets.filter(({ labelledGroup }) => labelledGroup?.name === group?.name));
    return group?.size !== undefined && made > 0 && made < group.size
      ? [`group ${group.name} waits for ${group.size} pods, and ${owner} runs only ${made} at once`]
      : [];
  });
}

async function quotaWarning(
  request: AdmissionRequest,
  kind: WorkloadKind,
  next: PricedPodSet[],
): Promise<string | undefined> {
  const { review, meta } = request;
  // On an update the old pods will be replaced, so count their room as free, at their highest possible cost.
  const short = firstShortage(
    request,
    next,
    worstCost(request, await podSetsOf(request, kind, review.oldObject)),
  );
  const count = totalCount(next);
  if (short) {
    const isGroup = short.consequence === 'Group';
    const isOneGroup = isGroup && !kind.groupCount && next.every(({ labelledGroup }) => !labelledGroup);
    const remedy =
      isOneGroup && firstShortage(request, next, 'all')
        ? '; that is more than the limit, so ask for less or raise the grant'
        : '';
    const consequence = isGroup && count === 1 ? 'Queue' : short.consequence;
    return `${headline(kind, meta.name, isGroup ? count : count - short.fitting, count)} ${CONSEQUENCES[consequence]}: ${short.shortage}${remedy}`;
  }
  const surge = needsSurgePod(review)
    ? firstShortage(
        request,
        next.map((podSet) => ({ ...podSet, count: Math.min(podSet.count, 1) })),
        new Map(),
      )
    : undefined;
  return surge && surge.consequence !== 'Warn'
    ? `this rollout will stall, as Deployment ${meta.name} starts a new pod before it stops an old one; set maxSurge: 0 and maxUnavailable: 1, or make room in ${surge.shortage}`
    : undefined;
}

/** Warns on apply if a workload's pods will not fit. Without it the author sees success and no pods, because only the workload's controller gets the refusals. */
export const warnOfWorkload: Rule = async (request) => {
  const { review, meta } = request;
  const kind = WORKLOADS.get(review.key);
  if (!kind || review.subResource || controllerOf(meta)) return allowed();
  const costly = (podSets: PricedPodSet[]) =>
    podSets.filter((podSet) => worstCost(request, [{ ...podSet, count: 1 }]).size > 0);
  const next = costly(await podSetsOf(request, kind, review.object));
  const problems = next.flatMap(({ keyProblems }) => keyProblems);
  if (problems.length > 0) return warned(`its pods will be refused: ${formatProblems(problems)}`);

  const aboutQuota = await quotaWarning(request, kind, next);
  return warned(
    ...next.flatMap(({ unknownKeys }) => unknownKeys),
    ...incompleteGroups(next, `${kind.kind} ${meta.name}`),
    ...(aboutQuota === undefined ? [] : [aboutQuota]),
  );
};
