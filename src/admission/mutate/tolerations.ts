import type { Pod } from '../../api/pod.ts';
import { countDevices } from '../../devices/pod-device-requests.ts';
import { profilesOf } from '../governed.ts';
import type { Mutation } from './mutation.ts';

type Toleration = NonNullable<Pod['spec']['tolerations']>[number];

const identity = ({ key = '', operator = 'Equal', value = '', effect = '' }: Toleration) =>
  JSON.stringify([key, operator, value, effect]);

/** Adds each DeviceProfile's tolerations to the pods that use its devices. */
export const addTolerations: Mutation = async (request, patch) => {
  const deviceRequests = await request.deviceRequests();
  const present = new Set(request.pod().spec.tolerations?.map(identity));
  const used = profilesOf(request).filter(
    ({ profile }) => countDevices(profile, deviceRequests, request.context.inventory) > 0,
  );
  for (const toleration of used.flatMap(({ profile }) => profile.spec.tolerations ?? [])) {
    if (!present.has(identity(toleration))) patch.append(['spec', 'tolerations'], toleration);
    present.add(identity(toleration));
  }
};
