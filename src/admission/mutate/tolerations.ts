import { countDevices } from '../../devices/pod-device-requests.ts';
import { tolerationKey } from '../../terms/policy-subject.ts';
import { profilesOf } from '../governed.ts';
import type { Mutation } from './mutation.ts';

/** Adds each DeviceProfile's tolerations to the pods that use its devices. */
export const addTolerations: Mutation = async (request, patch) => {
  const deviceRequests = await request.deviceRequests();
  const present = new Set(request.pod().spec.tolerations?.map(tolerationKey));
  const used = profilesOf(request).filter(
    ({ profile }) => countDevices(profile, deviceRequests, request.context.inventory) > 0,
  );
  for (const toleration of used.flatMap(({ profile }) => profile.spec.tolerations ?? [])) {
    if (!present.has(tolerationKey(toleration))) patch.append(['spec', 'tolerations'], toleration);
    present.add(tolerationKey(toleration));
  }
};
