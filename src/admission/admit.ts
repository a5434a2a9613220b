import { z } from 'zod';
import { GROUP } from '../api/names.ts';
import { messageOf, problemsOf } from '../api/object.ts';
import { QuantityError } from '../api/quantity.ts';
import { growsGroupClaim } from './validate/group-claim.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { ApiError } from '../kube/api-error.ts';
import { kindsNotSynced, type NotSynced } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import { bind } from './mutate/binding.ts';
import { mutate } from './mutate/mutate.ts';
import { AdmissionRequest, type AdmissionDeps, type Rule } from './request.ts';
import { allowed, malformed, notSyncedResponse, warned, type AdmissionResponse } from './response.ts';
import type { Review } from './review.ts';
import { warnOfDeletion } from './validate/berth-objects.ts';
import { asUpdateOfScaled } from './validate/scale.ts';
import { validate, validateWithoutHold } from './validate/validate.ts';

/**
 * The admission endpoints, each served at `/<phase>`. `failsClosed` means that its webhooks have
 * `failurePolicy: Fail`.
 */
export const PHASES = {
  mutate: { rule: mutate, failsClosed: false },
  bind: { rule: bind, failsClosed: false },
  validate: { rule: validate, failsClosed: true },
  require: { rule: validateWithoutHold, failsClosed: true },
  advise: { rule: validateWithoutHold, failsClosed: false },
} satisfies Record<string, { rule: Rule; failsClosed: boolean }>;
export type Phase = keyof typeof PHASES;

/**
 * How long a request waits for the view to sync. A namespace is often created just before its first object,
 * so its watch event may still be on the way.
 */
const MAX_WAIT = 2000;

/**
 * Berth's own kinds are validated without the view, so that an admin can repair them while it is out of sync.
 * The exceptions grant quota: a quota claim's status, and the growth of a group's claim.
 */
const needsNoView = (review: Review) =>
  review.kind.group === GROUP &&
  !(review.key === QUOTA_CLAIMS.key && (review.subResource || growsGroupClaim(review)));

async function run(
  rule: Rule,
  given: Review,
  deps: AdmissionDeps,
  deadline: number,
): Promise<AdmissionResponse | NotSynced> {
  const { view } = deps;
  const isViewless = needsNoView(given);
  const namespace = isViewless ? '' : given.namespace;
  const notSynced = () => (isViewless ? undefined : kindsNotSynced(view.kinds, INPUT_KINDS));
  const maxWait = Math.min(MAX_WAIT, deadline - view.clock.monotonic());
  const context = await view.changes.until(
    () => (notSynced() ? undefined : view.contexts.of(namespace)),
    maxWait,
  );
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

const undecided = (phase: Phase, why: NotSynced): AdmissionResponse =>
  PHASES[phase].failsClosed
    ? notSyncedResponse(why)
    : warned(`Berth passed over this request: ${why.message}`);

/** Answers one AdmissionReview within `timeLeft` milliseconds. */
export async function admit(
  phase: Phase,
  review: Review,
  deps: AdmissionDeps,
  timeLeft: number,
): Promise<AdmissionResponse> {
  const isOwnDeletion = phase === 'advise' && review.operation === 'DELETE' && review.kind.group === GROUP;
  if (review.operation !== 'CREATE' && review.operation !== 'UPDATE' && !isOwnDeletion) return allowed();
  const rule = isOwnDeletion ? warnOfDeletion : PHASES[phase].rule;
  try {
    const result = await run(rule, review, deps, deps.view.clock.monotonic() + timeLeft);
    return 'message' in result ? undecided(phase, result) : result;
  } catch (error) {
    if (!(error instanceof z.ZodError || error instanceof QuantityError)) throw error;
    // Mutation runs before the API server's own validation, which will reject a malformed object with a
    // better message.
    return phase === 'mutate' || isOwnDeletion
      ? allowed()
      : malformed(
          `cannot read this ${review.kind.kind}: ${messageOf(error)}`,
          error instanceof z.ZodError
            ? problemsOf(error).slice(0, 3)
            : [{ field: '', message: error.message }],
        );
  }
}

/**
 * Answers while Berth cannot tell whether its caller is a tenant's pod. It takes no hold and shows no usage: it only
 * validates Berth's own kinds, and drops the warnings, which quote limits.
 */
export async function admitUnidentified(
  phase: Phase,
  review: Review,
  deps: AdmissionDeps,
  timeLeft: number,
  why: NotSynced,
): Promise<AdmissionResponse> {
  const grantsQuota = review.key === QUOTA_CLAIMS.key && review.object.status !== undefined;
  if (!needsNoView(review) || grantsQuota) return undecided(phase, why);
  const { refusal } = await admit(phase, review, deps, timeLeft);
  return { refusal };
}

/** The warning that a probe webhook returns, which proves that the API server reached it. */
export const probeWarning = (name: string): string => `berth probe ${name} answered`;

/** Starts each further warning of a probe's answer, which says why that replica is not in sync. */
export const PROBE_PROBLEM = 'berth is not in sync: ';
