import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { DRA_CLAIM, POD } from '../api/resource.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import { describeFailure, type PolicyFailure } from '../quota/price.ts';
import type { AdmissionRequest } from './request.ts';
import { invalidUnderPolicy, type AdmissionResponse } from './response.ts';

/** The field of the object under review that asks for devices or quota, for a refusal's cause. */
export function chargedField(request: AdmissionRequest): string {
  const { key, subResource } = request.review;
  if (key === DRA_CLAIM) return subResource ? 'status.allocation' : 'spec.devices.requests';
  if (key === QUOTA_CLAIMS.key) return 'spec.requests';
  if (key !== POD) return subResource === 'scale' ? 'spec.replicas' : '';
  return request.pod().spec.resourceClaims && !request.extendedRequests()
    ? 'spec.resourceClaims'
    : 'spec.containers';
}

/** Refuses an object on which a policy's expression fails. A `consumers` template reads only the namespace. */
export const refuseForFailure = (failure: PolicyFailure<CompiledPolicy>): AdmissionResponse =>
  invalidUnderPolicy(
    failure.field.includes('spec.consumers') ? 'metadata.namespace' : '<root>',
    describeFailure(failure),
  );
