import type { Pod } from '../../api/pod.ts';
import { countIn } from '../../devices/pod-use.ts';
import { profilesOf } from '../governed.ts';
import type { Mutation } from './mutation.ts';

type Toleration = NonNullable<Pod['spec']['tolerations']>[number];

const identity = ({ key = '', operator = 'Equal', value = '', effect = '' }: Toleration) =>
  JSON.stringify([key, operator, value, effect]);

/** Lets a pod onto the nodes that are set aside for the devices that it uses. */
export const addTolerations: Mutation = async (call, patch) => {
  const use = await call.use();
  const present = new Set(call.pod().spec.tolerations?.map(identity));
  const used = profilesOf(call).filter(({ profile }) => countIn(profile, use, call.context.inventory) > 0);
  for (const toleration of used.flatMap(({ profile }) => profile.spec.tolerations ?? [])) {
    if (!present.has(identity(toleration))) patch.append(['spec', 'tolerations'], toleration);
    present.add(identity(toleration));
  }
};
