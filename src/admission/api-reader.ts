import type { JsonObject } from '../api/object.ts';
import type { Resource } from '../api/resource.ts';
import { canonicalJson } from '../api/text.ts';
import { isAllowed } from '../kube/access.ts';
import { ApiError, type Action } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { replicasPath } from '../kube/discovery.ts';
import type { RequestTarget } from '../kube/paths.ts';
import type { User } from './review.ts';

/**
 * Reads that admission sends straight to the API server, where the view may be too old or lacks the object.
 */
export interface ApiReader {
  get(resource: Resource, target: RequestTarget): Promise<JsonObject | undefined>;
  replicasPath(resource: Resource): Promise<string[]>;
  mayBindPods(user: User, namespace: string): Promise<boolean>;
  /** Whether Berth itself may do this in every namespace. The chart can withhold some of its rights. */
  may(action: Action): Promise<boolean>;
}

/**
 * Well under the webhook's 10 s timeout, so that Berth can report a slow API server before it is itself timed
 * out.
 */
const options = { timeout: 3000 };

/** No watch tells of a change in what the authorizer allows. */
const RIGHTS_CACHED_FOR = 10_000;

/** If the API server cannot say, Berth takes it that it has a right, as it has by default. */
function ownRights(client: KubeClient, clock: Clock): ApiReader['may'] {
  const answers = new Map<string, { answer: Promise<boolean>; until: number }>();
  return (action) => {
    const [key, now] = [canonicalJson(action), clock.monotonic()];
    const known = answers.get(key);
    if (known && now < known.until) return known.answer;
    const answer = isAllowed(client, action, undefined, options).catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
      return known?.answer ?? true;
    });
    answers.set(key, { answer, until: now + RIGHTS_CACHED_FOR });
    return answer;
  };
}

export const createApiReader = (client: KubeClient, clock: Clock): ApiReader => ({
  may: ownRights(client, clock),
  get: (resource, target) => client.get(resource, target, options),
  replicasPath: (resource) => replicasPath(client, resource, options),
  mayBindPods: (user, namespace) =>
    isAllowed(client, { verb: 'create', group: '', resource: 'pods/binding', namespace }, user, options),
});
