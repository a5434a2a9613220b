import { z } from 'zod';

/** What a request does, in RBAC's words. */
export interface Action {
  verb: string;
  group: string;
  /** With its subresource: `allowancebuckets/status`. For a request outside any resource, its path. */
  resource: string;
  namespace?: string;
  /** For a list that selects one name, which needs less permission than a list of all. */
  onlyNamed?: string;
}

const status = z.object({ code: z.number().optional(), reason: z.string().optional(), message: z.string() });

export function describeAction({ verb, group, resource, onlyNamed }: Action): string {
  const [plural, ...subresource] = resource.split('/');
  return `${verb} ${[group ? `${plural ?? ''}.${group}` : plural, ...subresource].join('/')}${onlyNamed ? ` named ${onlyNamed}` : ''}`;
}

/**
 * The RBAC rule that allows an action, as YAML. For a `list` of all it adds `get` and `watch`, which Berth will need
 * next.
 */
export function ruleFor({ verb, group, resource, onlyNamed }: Action): string {
  if (resource.startsWith('/')) return `{nonResourceURLs: [${resource}], verbs: [${verb}]}`;
  const on = `apiGroups: ["${group}"], resources: [${resource}]`;
  return onlyNamed
    ? `{${on}, resourceNames: [${onlyNamed}], verbs: [${verb}]}`
    : `{${on}, verbs: [${verb === 'list' ? 'get, list, watch' : verb}]}`;
}

/** A failed API request. `code` is 0 if no response arrived, so a write may or may not have been stored. */
export class ApiError extends Error {
  constructor(
    readonly action: Action,
    readonly code: number,
    readonly detail: string,
    readonly reason = '',
    /** How long the server asked its client to wait, in milliseconds. */
    readonly retryAfter?: number,
  ) {
    const unauthorized = code === 403 && isRbacDenial(detail);
    const remedy = detail.includes('User "system:anonymous"')
      ? 'the request had no credentials, so check the user in the kubeconfig'
      : `add the rule ${ruleFor(action)} to its role`;
    super(
      unauthorized
        ? `not permitted to ${describeAction(action)}; ${remedy}`
        : `cannot ${describeAction(action)}: ${detail}`,
    );
  }

  static fromStatus(action: Action, code: number, body: unknown, retryAfter?: number): ApiError {
    const parsed = status.safeParse(body).data;
    return new ApiError(
      action,
      parsed?.code ?? code,
      parsed?.message ?? `HTTP ${code}`,
      parsed?.reason,
      retryAfter,
    );
  }

  /** Whether RBAC refused the request. Admission webhooks answer 403 too, so the code is not enough. */
  get unauthorized(): boolean {
    return this.code === 403 && isRbacDenial(this.detail);
  }
}

const isRbacDenial = (detail: string): boolean => /forbidden: User ".*" cannot /.test(detail);

export const hasCode = (error: unknown, ...codes: number[]): error is ApiError =>
  error instanceof ApiError && codes.includes(error.code);

/** Returns `undefined` instead of throwing if the request fails with one of these HTTP codes. */
export async function ignoreCodes<T>(request: Promise<T>, ...codes: number[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  }
}
