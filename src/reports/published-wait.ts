// What the leader publishes of a unit that waits. Its namespace's users may read all of it, so it names no object of another.

import { z } from 'zod';
import { groupBy } from '../api/collections.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { isObject, metadata, parseJson, type StringMap } from '../api/object.ts';
import { amountToJson, parseAmount } from '../api/quantity.ts';
import { waitingPlace, type PublishedCost, type WaitingPlace } from '../api/quota-summary.ts';
import { versionOf } from '../api/resource-version.ts';
import { parseKindKey } from '../api/resource.ts';
import { describeEstimate, describeNoEstimate, describeReason } from '../queue/reason.ts';
import type { Wait } from '../queue/steps.ts';
import { accountOf, consumerKey, lineAccountOf } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import { isDue, publishedStartOf } from './published-start.ts';

export const QUEUED_EVENT = 'QuotaQueued';
/** Half of the hour for which an API server keeps an Event by default. In milliseconds. */
export const RENEW_EVENT_AFTER = 30 * 60_000;

/** A reason can quote a pod's own fields, such as its gates, at any length. */
export const MAX_TEXT = 1024;
const MAX_ITEMS = 16;

/** Consumers that pay alike share an entry, so the size grows with consumers plus types, and not with their product. */
function publishedCostOf(cost: readonly Charge[]): PublishedCost {
  const payers = [...groupBy(cost, ({ account }) => consumerKey(account.consumer)).values()].map(
    (charges) => ({
      consumer: charges[0].account.consumer,
      amounts: Object.fromEntries(charges.map(({ account, amount }) => [account.type, amountToJson(amount)])),
    }),
  );
  return [...groupBy(payers, ({ amounts }) => JSON.stringify(amounts)).values()].map((alike) => ({
    consumers: alike.map(({ consumer }) => consumer),
    amounts: alike[0].amounts,
  }));
}

export const chargesOf = (cost: PublishedCost): Charge[] =>
  cost.flatMap(({ consumers, amounts }) =>
    consumers.flatMap((consumer) =>
      Object.entries(amounts).map(([type, amount]) => ({
        account: accountOf(consumer, type),
        amount: parseAmount(amount),
      })),
    ),
  );

export function publishedPlaceOf({ kind, name, pods, position, cost, start }: Wait): WaitingPlace {
  const line = lineAccountOf(cost);
  return {
    kind: parseKindKey(kind).kind,
    name,
    pods: pods.length,
    position,
    ...(line && { line: { consumer: line.consumer, resourceType: line.type } }),
    cost: publishedCostOf(cost),
    ...publishedStartOf(start),
  };
}

const endingWith = (ending: string, text: string): string => text.slice(0, MAX_TEXT - ending.length) + ending;

/** It says why there is no expected start. Where there is one, that has a field of its own. */
export const publishedMessageOf = ({ reason, namespace, start }: Wait): string =>
  endingWith(describeNoEstimate(start), describeReason(reason, namespace));

export function eventMessageOf(wait: Wait, now: number): string {
  const { expectedStart } = publishedStartOf(wait.start);
  const estimate =
    expectedStart === undefined ? '' : describeEstimate(expectedStart, isDue(expectedStart, now));
  return endingWith(estimate, publishedMessageOf(wait));
}

/** Readers show the expected start apart from the reason, since it may have passed by the time that they read it. */
function withoutEstimate(message: string, expectedStart: string | undefined): string {
  if (expectedStart === undefined) return message;
  const estimate = [describeEstimate(expectedStart, false), describeEstimate(expectedStart, true)].find(
    (one) => message.endsWith(one),
  );
  return estimate === undefined ? message : message.slice(0, -estimate.length);
}

export function eventAnnotationsOf(wait: Wait): StringMap {
  const isForeign = (fact: unknown) =>
    isObject(fact) && 'namespace' in fact && fact.namespace !== wait.namespace;
  const shown = (_key: string, fact: unknown): unknown => {
    if (typeof fact === 'string') return fact.slice(0, MAX_TEXT);
    if (Array.isArray(fact)) return fact.filter((item) => !isForeign(item)).slice(0, MAX_ITEMS);
    return isForeign(fact) ? undefined : fact;
  };
  return {
    [ANNOTATIONS.reason]: JSON.stringify(wait.reason, shown),
    [ANNOTATIONS.place]: JSON.stringify(publishedPlaceOf(wait)),
  };
}

/** Any code is accepted, as the leader may be of a later release. */
const coded = z.object({ code: z.string().regex(/^[A-Za-z]{1,63}$/) });
const codedReason = coded.extend({ obstacle: coded.optional() });

function codesIn(annotation: string | undefined) {
  const reason = parseJson(codedReason, annotation);
  return { code: reason?.code, obstacle: reason?.obstacle?.code };
}

/** Far more than a real unit has. A short text can list many consumers and many types, whose product the reader would build. */
const MAX_CHARGES = 1024;
const boundedPlace = waitingPlace.refine(
  ({ cost }) =>
    cost.reduce((sum, { consumers, amounts }) => sum + consumers.length * Object.keys(amounts).length, 0) <=
    MAX_CHARGES,
);

/** Reads a `QuotaQueued` Event, which a tenant may have written. Those of f309f1c have no annotations. */
export const queuedEvent = z
  .object({
    metadata,
    involvedObject: z.object({ uid: z.string().default('') }).prefault({}),
    message: z.string().default(''),
  })
  .transform(({ metadata: meta, involvedObject, message }) => {
    const place = parseJson(boundedPlace, meta.annotations?.[ANNOTATIONS.place]);
    return {
      namespace: meta.namespace,
      podUid: involvedObject.uid,
      version: versionOf({ metadata: meta }),
      asOf: meta.creationTimestamp ?? '',
      reason: withoutEstimate(message, place?.expectedStart).slice(0, MAX_TEXT),
      ...codesIn(meta.annotations?.[ANNOTATIONS.reason]),
      place,
    };
  });
export type QueuedEvent = z.infer<typeof queuedEvent>;
