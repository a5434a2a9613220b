import { isSchedulersClaim } from '../api/dra.ts';
import { isGated } from '../api/pod.ts';
import { POD } from '../api/resource.ts';
import { requestsIn } from '../devices/pod-cost.ts';
import { isExempt } from '../quota/price.ts';
import type { DeviceSource } from '../quota/resource-type.ts';
import { governs } from '../quota/source.ts';
import type { Call } from './call.ts';

/** The profiles whose selector takes in the namespace under review. */
export const profilesOf = ({ context }: Call): DeviceSource[] =>
  isExempt(context) ? [] : context.policies.profiles.filter((source) => governs(source, context.namespace));

/** Whether a pod or DRA claim is one that profiles and locality policies have a say in. */
export function usesDevices(call: Call): boolean {
  const { context, review, view } = call;
  const localities = isExempt(context)
    ? []
    : view.rules.localities.filter((one) => governs(one, context.namespace));
  const profiles = [
    ...profilesOf(call).map(({ profile }) => profile),
    ...localities.flatMap((one) => one.profiles),
  ];
  const hasDra = profiles.some((profile) => profile.hasDra);
  if (review.key !== POD) return hasDra && !isSchedulersClaim(call.claim());
  const devices = call.devices();
  if (hasDra && call.pod().spec.resourceClaims?.length) return true;
  return (
    devices !== undefined &&
    profiles.some((profile) => requestsIn(profile, devices, context.inventory).length > 0)
  );
}

/** Whether this is the write after which a pod can be scheduled: a create without gates, or the lifting of the last. */
export function makesSchedulable(call: Call): boolean {
  const old = call.oldPod();
  return !isGated(call.pod()) && (!old || isGated(old));
}
