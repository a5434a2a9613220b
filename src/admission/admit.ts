import { z } from 'zod';
import { GROUP } from '../api/names.ts';
import { messageOf } from '../api/object.ts';
import { QuantityError } from '../api/quantity.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { ApiError } from '../kube/api-error.ts';
import { kindsNotSynced, type NotSynced } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/view.ts';
import { allowed, malformed, notSyncedResponse, warned, type AdmissionResponse } from './response.ts';
import { AdmissionRequest, type Rule, type AdmissionDeps } from './request.ts';
import { bind } from './mutate/binding.ts';
import { mutate } from './mutate/mutate.ts';
import type { Review } from './review.ts';
import { asUpdateOfScaled } from './validate/scale.ts';
import { validateWithoutHold, validate } from './validate/validate.ts';

/** Each is served at its own path. `strict` is for the webhooks that fail closed. */
export const PHASES = {
  mutate: { rule: mutate, failsClosed: false },
  bind: { rule: bind, failsClosed: false },
  validate: { rule: validate, failsClosed: true },
  require: { rule: validateWithoutHold, failsClosed: true },
  advise: { rule: validateWithoutHold, failsClosed: false },
} satisfies Record<string, { rule: Rule; failsClosed: boolean }>;
export type Phase = keyof typeof PHASES;

/** A namespace is often made a moment before its first object, so its watch event may be on the way. */
const MAX_WAIT = 2000;

/** Berth's own kinds are judged by themselves, so they can be repaired whatever state the view is in. */
const needsNoView = ({ kind, key, subResource }: Review) =>
  kind.group === GROUP && !(key === QUOTA_CLAIMS.key && subResource);

async function run(
  rule: Rule,
  given: Review,
  deps: AdmissionDeps,
  deadline: number,
): Promise<AdmissionResponse | NotSynced> {
  const { view } = deps;
  const namespace = needsNoView(given) ? '' : given.namespace;
  const notSynced = () => (needsNoView(given) ? undefined : kindsNotSynced(view, INPUT_KINDS));
  const maxWait = Math.min(MAX_WAIT, deadline - view.clock.monotonic());
  const context = await view.until(() => (notSynced() ? undefined : view.context(namespace)), maxWait);
  if (!context)
    return notSynced() ?? { message: `waiting for the namespace ${namespace} to appear in its watch` };
  try {
    const review = given.subResource === 'scale' ? await asUpdateOfScaled(given, deps) : given;
    return await rule(new AdmissionRequest(review, deps, context, deadline));
  } catch (error) {
    if (error instanceof ApiError) return { message: error.message, failure: 'api' };
    throw error;
  }
}

/** Answers one review. `timeLeft` is how long the answer may take. */
export async function admit(
  phase: Phase,
  review: Review,
  deps: AdmissionDeps,
  timeLeft: number,
): Promise<AdmissionResponse> {
  const { rule, failsClosed } = PHASES[phase];
  if (review.operation !== 'CREATE' && review.operation !== 'UPDATE') return allowed();
  try {
    const result = await run(rule, review, deps, deps.view.clock.monotonic() + timeLeft);
    if (!('message' in result)) return result;
    return failsClosed
      ? notSyncedResponse(result)
      : warned(`Berth passed over this request: ${result.message}`);
  } catch (error) {
    if (!(error instanceof z.ZodError || error instanceof QuantityError)) throw error;
    // Mutation comes before the API server's own validation, which will say what is wrong in its own words.
    return phase === 'mutate'
      ? allowed()
      : malformed(`cannot read this ${review.kind.kind}: ${messageOf(error)}`);
  }
}

/** What a probe webhook answers, to show that the API server reached it. */
export const probeWarning = (name: string): string => `berth probe ${name} answered`;
