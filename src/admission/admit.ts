import { z } from 'zod';
import { GROUP } from '../api/names.ts';
import { messageOf } from '../api/object.ts';
import { QuantityError } from '../api/quantity.ts';
import { CLAIMS } from '../api/resource-claim.ts';
import { ApiError } from '../kube/api-error.ts';
import { obstacleIn, type Obstacle } from '../state/obstacle.ts';
import { INPUTS } from '../state/view.ts';
import { allowed, malformed, obstructed, warned, type Answer } from './answer.ts';
import { Call, type Rule, type Services } from './call.ts';
import { bind } from './mutate/binding.ts';
import { mutate } from './mutate/mutate.ts';
import type { Review } from './review.ts';
import { asUpdateOfScaled } from './validate/scale.ts';
import { inspect, validate } from './validate/validate.ts';

/** Each is served at its own path. `strict` is for the webhooks that fail closed. */
export const PHASES = {
  mutate: { rule: mutate, strict: false },
  bind: { rule: bind, strict: false },
  validate: { rule: validate, strict: true },
  require: { rule: inspect, strict: true },
  advise: { rule: inspect, strict: false },
} satisfies Record<string, { rule: Rule; strict: boolean }>;
export type Phase = keyof typeof PHASES;

/** A namespace is often made a moment before its first object, so its watch event may be on the way. */
const PATIENCE = 2000;

/** Berth's own kinds are judged by themselves, so they can be repaired whatever state the view is in. */
const standsAlone = ({ kind, key, subResource }: Review) =>
  kind.group === GROUP && !(key === CLAIMS.key && subResource);

async function run(
  rule: Rule,
  given: Review,
  services: Services,
  deadline: number,
): Promise<Answer | Obstacle> {
  const { view } = services;
  const namespace = standsAlone(given) ? '' : given.namespace;
  const obstacle = () => (standsAlone(given) ? undefined : obstacleIn(view, INPUTS));
  const patience = Math.min(PATIENCE, deadline - view.clock.monotonic());
  const context = await view.until(() => (obstacle() ? undefined : view.context(namespace)), patience);
  if (!context)
    return obstacle() ?? { message: `waiting for the namespace ${namespace} to appear in its watch` };
  try {
    const review = given.subResource === 'scale' ? await asUpdateOfScaled(given, services) : given;
    return await rule(new Call(review, services, context, deadline));
  } catch (error) {
    if (error instanceof ApiError) return { message: error.message, fault: 'api' };
    throw error;
  }
}

/** Answers one review. `timeLeft` is how long the answer may take. */
export async function admit(
  phase: Phase,
  review: Review,
  services: Services,
  timeLeft: number,
): Promise<Answer> {
  const { rule, strict } = PHASES[phase];
  if (review.operation !== 'CREATE' && review.operation !== 'UPDATE') return allowed();
  try {
    const result = await run(rule, review, services, services.view.clock.monotonic() + timeLeft);
    if (!('message' in result)) return result;
    return strict ? obstructed(result) : warned(`Berth passed over this request: ${result.message}`);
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
