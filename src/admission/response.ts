import { formatProblems, type FieldProblem, type StringMap } from '../api/object.ts';
import type { Operation } from '../api/patch.ts';
import { resourceName, type Resource } from '../api/resource.ts';
import { printable } from '../api/text.ts';
import type { Alignment } from '../locality/placement.ts';
import type { NotSynced } from '../state/not-synced.ts';

export interface Refusal {
  /** The `reason` label of the metric `berth_admission_verdicts_total`. */
  reason: 'exceeded' | 'already_exists' | 'invalid' | 'forbidden' | 'retry' | 'unavailable' | 'malformed';
  status: { code: number; reason: string; message: string; details?: object };
}

export interface AdmissionResponse {
  refusal?: Refusal;
  warnings?: string[];
  audit?: StringMap;
  patch?: Operation[];
  /** For a binding, the alignment that the pod reached. */
  placed?: Alignment;
}

export const allowed = (): AdmissionResponse => ({});

/**
 * Allows the request with warnings. Control characters are escaped, because the API server drops a warning
 * that has one.
 */
export const warned = (...warnings: string[]): AdmissionResponse => ({ warnings: warnings.map(printable) });

const refused = (
  reason: Refusal['reason'],
  code: number,
  statusReason: string,
  message: string,
  details?: object,
) => ({
  refusal: { reason, status: { code, reason: statusReason, message: printable(message), details } },
});

/** client-go retries a 429 or 5xx only if it has `retryAfterSeconds`. */
const RETRY = { retryAfterSeconds: 1 };

/**
 * Use only when live objects have used up the quota. The message must start with "exceeded quota", which Argo
 * and Tekton match to decide to retry.
 */
export const exceeded = (message: string): AdmissionResponse =>
  refused('exceeded', 403, 'Forbidden', message);
export const forbidden = (message: string): AdmissionResponse =>
  refused('forbidden', 403, 'Forbidden', message);
export const malformed = (message: string): AdmissionResponse =>
  refused('malformed', 400, 'BadRequest', message);
export const retryLater = (message: string): AdmissionResponse =>
  refused('retry', 429, 'TooManyRequests', `${message}; retry`, RETRY);
export const unavailable = (message: string): AdmissionResponse =>
  refused('unavailable', 503, 'ServiceUnavailable', `${message}; retry`, RETRY);

export const invalid = (field: string, message: string): AdmissionResponse =>
  invalidFields([{ field, message }]);
export const invalidFields = (problems: readonly FieldProblem[]): AdmissionResponse =>
  refused('invalid', 422, 'Invalid', formatProblems(problems));

export const alreadyExists = (resource: Resource, name: string): AdmissionResponse =>
  refused('already_exists', 409, 'AlreadyExists', `${resourceName(resource)} "${name}" already exists`, {
    name,
    group: resource.group,
    kind: resource.plural,
  });

export const notSyncedResponse = ({ message, failure }: NotSynced): AdmissionResponse =>
  failure ? unavailable(message) : retryLater(message);

export function mergeResponses(first: AdmissionResponse, second: AdmissionResponse): AdmissionResponse {
  return {
    refusal: first.refusal ?? second.refusal,
    warnings: [...(first.warnings ?? []), ...(second.warnings ?? [])],
    audit: first.audit || second.audit ? { ...first.audit, ...second.audit } : undefined,
    patch: first.patch ?? second.patch,
  };
}
