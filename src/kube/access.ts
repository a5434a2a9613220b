import { usernameOf } from '../api/names.ts';
import { valueAt } from '../api/object.ts';
import type { PolicyRule } from '../api/permissions.ts';
import { ACCESS_REVIEWS, type NamespacedName } from '../api/resource.ts';
import type { Action } from './api-error.ts';
import type { CallOptions, KubeClient } from './client.ts';

export interface UserInfo {
  username: string;
  uid?: string;
  groups?: string[];
  extra?: Record<string, string[]>;
}

/** A ServiceAccount, with the groups that the API server gives its tokens. */
export const serviceAccountUser = (account: NamespacedName): UserInfo => ({
  username: usernameOf(account),
  groups: ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.namespace}`],
});

export type NamedAction = Action & { name?: string };

const SELF_REVIEWS = {
  ...ACCESS_REVIEWS,
  kind: 'SelfSubjectAccessReview',
  plural: 'selfsubjectaccessreviews',
};

export const actionsOf = (rules: readonly PolicyRule[], namespace?: string): NamedAction[] =>
  rules.flatMap(({ apiGroups: [group = ''], resources, verbs, resourceNames }) =>
    resources.flatMap((resource) =>
      verbs.map((verb) => ({
        verb,
        group,
        resource,
        namespace,
        name: resourceNames?.at(-1),
        ...(verb === 'list' && resourceNames?.length === 1 && { onlyNamed: resourceNames[0] }),
      })),
    ),
  );

/** Checks an action with a SubjectAccessReview, or without `who`, with a SelfSubjectAccessReview. */
export async function isAllowed(
  client: KubeClient,
  action: NamedAction,
  who?: UserInfo,
  options?: CallOptions,
): Promise<boolean> {
  const { verb, group, namespace, name } = action;
  const [resource, subresource] = action.resource.split('/');
  const { username: user, ...identity } = who ?? {};
  const attributes = action.resource.startsWith('/')
    ? { nonResourceAttributes: { verb, path: action.resource } }
    : { resourceAttributes: { verb, group, namespace, name, resource, subresource } };
  const spec = { user, ...identity, ...attributes };
  const review = await client.create(who ? ACCESS_REVIEWS : SELF_REVIEWS, { metadata: {}, spec }, options);
  return valueAt(review, ['status', 'allowed']) === true;
}

export async function deniedActions(
  client: KubeClient,
  actions: readonly NamedAction[],
  who?: UserInfo,
): Promise<NamedAction[]> {
  const denied: NamedAction[] = [];
  for (const action of actions) if (!(await isAllowed(client, action, who))) denied.push(action);
  return denied;
}
