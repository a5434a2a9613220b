import { isExtendedResource, type Container } from '../api/pod.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { DRA_CLAIM, POD } from '../api/resource.ts';
import type { CompiledPolicy } from '../quota/compiled-policy.ts';
import { describeFailure, type PolicyFailure } from '../quota/price.ts';
import type { AdmissionRequest } from './request.ts';
import { invalidUnderPolicy, type AdmissionResponse } from './response.ts';

/** The field of the object under review that asks for devices, or for this type of quota. Where several might, it is `spec`. */
export function chargedField(request: AdmissionRequest, type?: string): string {
  const { key, subResource } = request.review;
  if (key === DRA_CLAIM) return subResource ? 'status.allocation' : 'spec.devices.requests';
  if (key === QUOTA_CLAIMS.key) return 'spec.requests';
  if (key !== POD) return subResource === 'scale' ? 'spec.replicas' : '';
  const { spec } = request.pod();
  const asksForDevices = (containers: Container[] = []) =>
    containers.some(({ resources }) => Object.keys(resources?.requests ?? {}).some(isExtendedResource));
  const [only, ...others] = Object.entries({
    containers: asksForDevices(spec.containers),
    initContainers: asksForDevices(spec.initContainers),
    resourceClaims: Boolean(spec.resourceClaims?.length),
  }).filter(([, asks]) => asks);
  const isDevice = type === undefined || request.context.policies.profileOwning(type) !== undefined;
  return only && others.length === 0 && isDevice ? `spec.${only[0]}` : 'spec';
}

/** Refuses an object on which a policy's expression fails. A `consumers` template reads only the namespace. */
export const refuseForFailure = (failure: PolicyFailure<CompiledPolicy>): AdmissionResponse =>
  invalidUnderPolicy(
    failure.field.includes('spec.consumers') ? 'metadata.namespace' : '<root>',
    describeFailure(failure),
  );
