// The queue as its readers see it. The gated pods say who waits, and what the leader published says why.

import type { z } from 'zod';
import { getOrCreate, groupBy } from '../api/collections.ts';
import type { Consumer } from '../api/fields.ts';
import { QUOTA_GATE } from '../api/keys.ts';
import { gatesOf, pod } from '../api/pod.ts';
import { parseAmount } from '../api/quantity.ts';
import type { QuotaSummary, SummaryStatus, SummaryWaiting, WaitingPlace } from '../api/quota-summary.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { compareVersions } from '../api/resource-version.ts';
import { objectKey, parseKindKey, POD, type ObjectRef } from '../api/resource.ts';
import { termsOf } from '../api/terms.ts';
import { compareText, pluralize } from '../api/text.ts';
import { accountOf } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import { incompleteGroupsIn, noteOfUnlistedGroups, type IncompleteUnit } from './published-group.ts';
import { isDue } from './published-start.ts';
import { chargesOf, RENEW_EVENT_AFTER, type QueuedEvent } from './published-wait.ts';

/** A pod or a group. `kind` is `Pod`, or that of the group. */
export interface GatedUnit extends ObjectRef {
  pods: number;
  /** Absent if the leader has published none. */
  code?: string;
  /** The code of why nothing is evicted for it. */
  obstacle?: string;
  reason: string;
  /** When it is expected to be released. */
  expectedStart?: string;
  /** Set if that time has passed. */
  isDue?: true;
  /** The code of why it has no `expectedStart`. */
  noEstimate?: string;
  /** When the leader published this. */
  asOf?: string;
}

export interface WaitingUnit extends GatedUnit {
  position: number;
  cost: readonly Charge[];
}

/** `line` is absent if it is not known. */
type PlacedUnit = WaitingUnit & Pick<SummaryWaiting, 'line'>;

export interface PublishedQueue {
  /** In order of position. */
  waiting: WaitingUnit[];
  /** Those that are in no bucket's line, as their cost is not published, or is nothing. */
  unplaced: (GatedUnit & { mayPay: (consumer: Consumer) => boolean })[];
  /** The started groups that lack pods, oldest first. */
  incomplete: IncompleteUnit[];
  /** What the reader should know of how current and complete this is. */
  notes: string[];
}

/** Gives `undefined` for a pod that is not in the queue. */
export const gatedPod = pod.transform((parsed) => {
  const { namespace, name, uid, deletionTimestamp } = parsed.metadata;
  if (deletionTimestamp || !gatesOf(parsed).includes(QUOTA_GATE)) return undefined;
  const group = termsOf(parsed.metadata)?.group;
  return {
    uid,
    self: { kind: POD, namespace, name },
    group: group && { kind: parseKindKey(group.kind).kind, namespace, name: group.name },
  };
});
type GatedPod = NonNullable<z.infer<typeof gatedPod>>;

export interface QueueInputs {
  /** Each of these three is absent if the reader may not list it. */
  pods?: readonly GatedPod[];
  summaries?: readonly QuotaSummary[];
  events?: readonly QueuedEvent[];
  /** Consumers that a namespace pays, besides those in its summaries. */
  consumersOf?: (namespace: string) => Consumer[];
  /** Absent if that cannot be told. */
  hasLeader?: boolean;
  /** In milliseconds since the epoch. */
  now: number;
}

const UNPUBLISHED =
  'no reason is published yet: the pod is new, is being released, or no replica of Berth leads';
/** A working leader would have renewed the Event well before this. */
const OUT_OF_DATE_AFTER = RENEW_EVENT_AFTER * 1.5;

/** A summary of f309f1c has a unit's cost only in the profile's total. */
function costOf(
  { cost, amount, users = [] }: SummaryWaiting,
  profile: string,
  { usage }: SummaryStatus,
): Charge[] {
  if (cost) return chargesOf(cost);
  if (parseAmount(amount) === 0n) return [];
  const consumers = usage
    .filter(({ resourceType }) => resourceType === profile)
    .map(({ consumer }) => consumer);
  const userKinds = consumers.filter(({ name }) => name === EVERYONE).map(({ kind }) => kind);
  return [...users, ...consumers.filter(({ kind }) => !userKinds.includes(kind))].map((consumer) => ({
    account: accountOf(consumer, profile),
    amount: parseAmount(amount),
  }));
}

const oncePerAccount = (cost: readonly Charge[]): Charge[] => [
  ...new Map(cost.map((charge) => [charge.account.key, charge])).values(),
];

const estimateOf = (
  { expectedStart, noEstimate }: Pick<WaitingPlace, 'expectedStart' | 'noEstimate'>,
  now: number,
): Pick<GatedUnit, 'expectedStart' | 'isDue' | 'noEstimate'> => ({
  ...(expectedStart !== undefined && { expectedStart }),
  ...(isDue(expectedStart, now) && { isDue: true }),
  ...(noEstimate !== undefined && { noEstimate }),
});

/** By object key. A unit that uses several profiles is in the summary of each, and the newest counts. */
function unitsInSummaries(summaries: readonly QuotaSummary[], now: number): Map<string, PlacedUnit> {
  const units = new Map<string, PlacedUnit>();
  const oldestFirst = summaries.toSorted((a, b) => compareText(a.status?.asOf ?? '', b.status?.asOf ?? ''));
  for (const { metadata, status } of oldestFirst) {
    if (!status) continue;
    for (const entry of status.waiting) {
      const { kind, name, pods, position, line, code, obstacle, reason } = entry;
      const ref = { namespace: metadata.namespace, kind, name };
      const older = entry.cost ? [] : (units.get(objectKey(ref))?.cost ?? []);
      const cost = oncePerAccount([...older, ...costOf(entry, metadata.name, status)]);
      units.set(objectKey(ref), {
        ...ref,
        pods,
        position,
        line,
        code,
        obstacle,
        reason,
        ...estimateOf(entry, now),
        asOf: status.asOf,
        cost,
      });
    }
  }
  return units;
}

/** The latest Event of each pod and group, by object key. One counts only for the gated pod that it is about, or that pod's group. */
function latestEvents(events: readonly QueuedEvent[], pods: readonly GatedPod[]): Map<string, QueuedEvent> {
  const byUid = new Map(pods.map((one) => [one.uid, one]));
  const latest = new Map<string, QueuedEvent>();
  for (const event of events.toSorted((a, b) => compareVersions(a.version, b.version))) {
    const about = byUid.get(event.podUid);
    if (about?.self.namespace !== event.namespace) continue;
    const unit = event.place?.kind === POD ? about.self : (about.group ?? about.self);
    latest.set(objectKey(unit), event);
  }
  return latest;
}

/** Tells from what only Berth and admins write whether a namespace may pay a consumer. Gives `undefined` if nothing is known. */
function payeesOf({ summaries = [], consumersOf }: QueueInputs) {
  const byNamespace = groupBy(summaries, ({ metadata }) => metadata.namespace);
  const known = new Map<string, Consumer[]>();
  const find = (namespace: string) => [
    ...(consumersOf?.(namespace) ?? []),
    ...(byNamespace.get(namespace) ?? []).flatMap(({ status: { usage = [], waiting = [] } = {} }) => [
      ...usage.map(({ consumer }) => consumer),
      ...waiting.flatMap(({ cost = [] }) => cost.flatMap(({ consumers }) => consumers)),
    ]),
  ];
  return (namespace: string, { kind, name }: Consumer): boolean | undefined => {
    const consumers = getOrCreate(known, namespace, () => find(namespace));
    if (consumers.length === 0) return undefined;
    return consumers.some((one) => one.kind === kind && (one.name === name || one.name === EVERYONE));
  };
}

/**
 * Units of one line were published at different times, so while it moves two may have one position. The one that was
 * published first has moved up since, and stays ahead.
 */
function inOrder(units: readonly PlacedUnit[]): WaitingUnit[] {
  const lastOfLine = new Map<string, number>();
  return units
    .toSorted((a, b) => a.position - b.position || compareText(a.asOf ?? '', b.asOf ?? ''))
    .map(({ line, ...unit }) => {
      if (!line) return unit;
      const { key } = accountOf(line.consumer, line.resourceType);
      const position = Math.max(unit.position, (lastOfLine.get(key) ?? 0) + 1);
      lastOfLine.set(key, position);
      return { ...unit, position };
    })
    .sort((a, b) => a.position - b.position);
}

function notesOf(
  { pods, summaries, events, hasLeader }: QueueInputs,
  outOfDate: readonly string[],
): string[] {
  const unlisted = (summaries ?? []).reduce(
    (sum, { status }) => sum + (status ? status.waitingCount - status.waiting.length : 0),
    0,
  );
  const [oldest] = outOfDate.toSorted(compareText);
  return [
    hasLeader === false &&
      "No replica of Berth is leading, so the queue stands still, and is shown as it was last published. See the replicas' logs.",
    oldest !== undefined &&
      `${pluralize(outOfDate.length, 'reason')} may be out of date: the oldest was last published at ${oldest}. An admin can run berth doctor to see whether a replica is leading.`,
    !summaries &&
      'You may not list quotasummaries.berth.dev, so each position is as old as its Event, and incomplete groups are not shown.',
    unlisted > 0 &&
      !(pods && events) &&
      `The summaries leave out ${unlisted} more that wait. To see why they do, you must be able to list pods and Events.`,
    noteOfUnlistedGroups(summaries ?? []),
  ].filter((note) => typeof note === 'string');
}

export function publishedQueue(inputs: QueueInputs): PublishedQueue {
  const { pods, summaries = [], now } = inputs;
  const listed = unitsInSummaries(summaries, now);
  const events = latestEvents(inputs.events ?? [], pods ?? []);
  const pays = payeesOf(inputs);

  /** A pod waits with its group until that has started, and then by itself. */
  const unitOf = ({ self, group }: GatedPod): ObjectRef => {
    if (!group || listed.has(objectKey(self))) return self;
    if (listed.has(objectKey(group))) return group;
    const versionOf = (ref: ObjectRef) => events.get(objectKey(ref))?.version ?? 0n;
    return versionOf(self) > versionOf(group) ? self : group;
  };
  const fromEvent = (ref: ObjectRef, gated: number): GatedUnit | PlacedUnit => {
    const { place, code, obstacle, reason = UNPUBLISHED, asOf } = events.get(objectKey(ref)) ?? {};
    const unit = { ...ref, pods: gated, code, obstacle, reason, asOf };
    if (!place) return unit;
    // A tenant who may write Events must not get into another team's line.
    const cost = chargesOf(place.cost).filter(({ account }) => pays(ref.namespace, account.consumer));
    const line = place.line && pays(ref.namespace, place.line.consumer) ? place.line : undefined;
    return { ...unit, ...estimateOf(place, now), position: place.position, line, cost: oncePerAccount(cost) };
  };
  const units = pods
    ? [...groupBy(pods.map(unitOf), objectKey)].map(
        ([key, same]) => listed.get(key) ?? fromEvent(same[0], same.length),
      )
    : [...listed.values()];

  // A summary that nothing changes is not written again, so it is the renewed Events that show it to be current.
  const outOfDate = units.flatMap((unit) => {
    const last = [unit.asOf, events.get(objectKey(unit))?.asOf]
      .filter((time) => time !== undefined)
      .sort()
      .at(-1);
    return last !== undefined && now - Date.parse(last) > OUT_OF_DATE_AFTER ? [last] : [];
  });
  const isPlaced = (unit: GatedUnit | PlacedUnit): unit is PlacedUnit =>
    'cost' in unit && unit.cost.length > 0;
  return {
    waiting: inOrder(units.filter(isPlaced)),
    unplaced: units
      .filter((unit) => !isPlaced(unit))
      .map(({ namespace, kind, name, pods, code, obstacle, reason, asOf, ...rest }) => ({
        namespace,
        kind,
        name,
        pods,
        code,
        obstacle,
        reason,
        ...estimateOf(rest, now),
        asOf,
        mayPay: (consumer) => pays(namespace, consumer) ?? true,
      })),
    incomplete: incompleteGroupsIn(summaries),
    notes: notesOf(inputs, outOfDate),
  };
}
