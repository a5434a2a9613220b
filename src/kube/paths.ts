import type { Resource } from '../api/resource.ts';
import type { Action } from './api-error.ts';

export interface RequestTarget {
  namespace?: string;
  name?: string;
  subresource?: string;
}

function segment(text: string): string {
  if (text === '.' || text === '..') throw new RangeError(`${text} is not a name`);
  return encodeURIComponent(text);
}

export const groupPath = ({ group, version }: Pick<Resource, 'group' | 'version'>): string =>
  group ? `/apis/${segment(group)}/${segment(version)}` : `/api/${segment(version)}`;

/** A request's RBAC attributes, for error messages, and its URL path. */
export function actionAndPath(
  verb: string,
  resource: Resource,
  { namespace, name, subresource }: RequestTarget,
): [Action, string] {
  const scope = resource.namespaced && namespace ? ['namespaces', namespace] : [];
  const steps = [...scope, resource.plural, name, subresource].flatMap((step) =>
    step ? [segment(step)] : [],
  );
  const action = {
    verb,
    group: resource.group,
    resource: resource.plural + (subresource ? `/${subresource}` : ''),
  };
  return [{ ...action, namespace }, [groupPath(resource), ...steps].join('/')];
}
