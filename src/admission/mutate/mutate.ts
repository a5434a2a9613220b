import { Patch } from '../../api/patch.ts';
import { DRA_CLAIM, POD } from '../../api/resource.ts';
import { allowed, merge } from '../answer.ts';
import type { Call, Rule } from '../call.ts';
import { usesDevices } from '../governed.ts';
import { markDeferred } from './deferral.ts';
import { annotateLocality } from './locality-annotations.ts';
import type { Mutation } from './mutation.ts';
import { addQueueGate } from './queue-gate.ts';
import { restoreReservedKeys } from './reserved-keys.ts';
import { steerClaim, steerPod } from './steering.ts';
import { recordSubmitted, restoreSubmitted } from './submitted-spec.ts';
import { addTolerations } from './tolerations.ts';

const CHANGES = new Map<string, Mutation[]>([
  [`CREATE ${POD}`, [addTolerations, annotateLocality, addQueueGate, steerPod]],
  [`UPDATE ${POD}`, [steerPod]],
  [`CREATE ${DRA_CLAIM}`, [markDeferred, steerClaim]],
  [`UPDATE ${DRA_CLAIM}`, []],
]);

async function apply(mutations: Mutation[], call: Call, patch: Patch) {
  let answer = allowed();
  for (const mutation of mutations) answer = merge(answer, (await mutation(call, patch)) ?? allowed());
  return answer;
}

/** Nothing is charged here: other webhooks may yet change the object. */
export const mutate: Rule = async (call) => {
  const { operation, key, subResource, object } = call.review;
  const changes = CHANGES.get(`${operation} ${key}`);
  if (!changes || subResource || !usesDevices(call)) return allowed();

  const patch = new Patch(object);
  await apply([restoreReservedKeys, restoreSubmitted], call, patch);
  const submitted = patch.object;
  const answer = await apply(changes, call, patch);
  recordSubmitted(patch, submitted);
  return { ...answer, patch: patch.operations };
};
