import { groupBy } from '../api/collections.ts';
import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import {
  type StoredMember,
  shortDigest,
  unpackAssignment,
  packAssignment,
} from '../api/packed-assignment.ts';
import { amountToJson, larger, type Amounts } from '../api/quantity.ts';
import {
  encodeGroupState,
  groupStateOf,
  isGranted,
  type GroupState,
  type QuotaClaim,
} from '../api/quota-claim.ts';
import { parseKindKey } from '../api/resource.ts';
import type { HardwareCache } from '../devices/inventory.ts';
import { payerOf } from '../quota/account.ts';
import { claimAccounts, type Charge, type PricingContext } from '../quota/price.ts';
import { groupClaimName } from '../quota/quota-claim-name.ts';
import type { QuotaReader } from '../quota/quota-reader.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import type { AssignedMember, Assignment } from './assignment.ts';
import { placedNodeOf, type Group } from './groups.ts';
import type { DesiredGroupClaim } from './steps.ts';

/** Every consumer of a type is charged the same, so one amount stands for them all. */
export const byType = (charges: Iterable<Charge>): Amounts =>
  new Map([...charges].map(({ account, amount }) => [account.type, amount]));

/** A pod is its member's last object, and the only one that can be steered. One that does not exist yet has no uid. */
const storedFormOf = ({ member: { pod }, priced, need }: AssignedMember, index: number) => ({
  uid: pod?.uid ?? String(index),
  charges: byType(priced.at(-1)?.charges ?? []),
  node: need?.isLeftAlone ? undefined : need?.node,
});

const NODE_NAMES: HardwareCache<Map<string, string>> = new WeakMap();

/** The name of the node with a digest, if that node still exists. */
function nodeNamed(digest: string | undefined, { inventory }: PricingContext): string | undefined {
  const index = () => new Map([...inventory.nodes.keys()].map((name) => [shortDigest(name), name]));
  return digest && inventory.cached(NODE_NAMES, '', index).get(digest);
}

function storedMembersOf(claim: QuotaClaim): ReadonlyMap<string, StoredMember> | undefined {
  const packed = isGranted(claim) ? groupStateOf(claim).assignment : undefined;
  return packed && unpackAssignment(packed);
}

/** What a pod was assigned when its group started. A pod that was made since has nothing. */
export function storedMemberOf(
  { uid }: PodEntry,
  claim: QuotaClaim,
  context: PricingContext,
): StoredMember | undefined {
  const member = storedMembersOf(claim)?.get(shortDigest(uid));
  return member?.node === undefined
    ? member
    : { ...member, node: nodeNamed(member.node, context), wasPlaced: true };
}

/** The nodes that a group was assigned for pods that it does not have now: one for each such pod. */
export function storedNodesOf(
  claim: QuotaClaim,
  present: readonly PodEntry[],
  context: PricingContext,
): string[] {
  const unused = new Map(storedMembersOf(claim));
  const later = present.filter(({ uid }) => !unused.delete(shortDigest(uid)));
  const byNode = groupBy(
    [...unused.values()].flatMap(({ node }) => nodeNamed(node, context) ?? []),
    (name) => name,
  );
  for (const pod of later) byNode.get(placedNodeOf(pod) ?? '')?.pop();
  return [...byNode.values()].flat();
}

export function wasStartedWithoutNodes(claim: QuotaClaim): boolean {
  const members = storedMembersOf(claim);
  return members !== undefined && [...members.values()].every(({ node }) => node === undefined);
}

/** The claim that gets a group whatever it will hold that no reservation prepays. It is `undefined` if that is nothing. */
export function desiredGroupClaim(
  group: Group,
  { cost, members, after }: Assignment,
  context: PricingContext,
  live: Pick<QuotaReader, 'tally'>,
): DesiredGroupClaim | undefined {
  const { key, ref, namespace, queued } = group;
  const payer = payerOf(queued[0]?.demand);
  const charges = [...new Set(cost.map(({ account }) => account.type))].flatMap((type) => {
    const accounts = claimAccounts(type, context, payer);
    // A reservation has no user.
    const first = accounts.find(({ ofUser }) => !ofUser);
    const held = first ? after.tally(first).sums(key).held : 0n;
    // `after` also counts holds, and the hold of a grant that was never stored would pass for a reservation.
    const prepaid = (first && live.tally(first)?.sums(key).prepaid) ?? 0n;
    return held > prepaid ? accounts.map((account) => ({ account, amount: held - prepaid })) : [];
  });
  if (charges.length === 0) return undefined;
  const { group: apiGroup, kind } = parseKindKey(ref.kind);
  const state: GroupState = {
    instance: ref.instance,
    workload: ref.workload,
    ...payer,
    size: members.length,
    isForming: true,
    firstPod: queued[0]?.uid,
    ...(queued.length > members.length && { hasSurplus: true }),
    podsVersion: queued.reduce((newest, { version }) => larger(newest, version), 0n),
    assignment: packAssignment(members.map(storedFormOf)),
  };
  return {
    metadata: {
      namespace,
      name: groupClaimName({ ...ref, namespace }),
      labels: { [LABELS.groupClaim]: 'true' },
      annotations: { [ANNOTATIONS.groupState]: encodeGroupState(state) },
    },
    spec: { requests: requestsFor(byType(charges)), resourceRef: { apiGroup, kind, name: ref.name } },
  };
}

export const requestsFor = (amounts: Amounts): QuotaClaim['spec']['requests'] =>
  [...amounts]
    .filter(([, amount]) => amount > 0n)
    .map(([resourceType, amount]) => ({ resourceType, amount: amountToJson(amount) }));
