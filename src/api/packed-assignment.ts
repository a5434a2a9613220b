// A group's assignment, as its claim stores it. An object's annotations may take 256 KiB in all, and a group may have
// 10,000 pods on as many nodes. So pods and nodes are stored as short digests, whatever the length of their names.
import { z } from 'zod';
import { getOrCreate, groupBy } from './collections.ts';
import { amount } from './fields.ts';
import { amountToJson, parseAmounts, type Amounts } from './quantity.ts';
import { digest } from './text.ts';

const MAX_LENGTH = 200_000;

/** Pods that are charged alike share an entry. `pods` is a list with spaces, of `POD` or `POD:NODE`. */
export const packedAssignment = z.array(
  z.object({ charges: z.record(z.string(), amount), pods: z.string() }),
);
type PackedAssignment = z.infer<typeof packedAssignment>;

/** What is stored of one pod: its own charges by type, from which its steering follows, and its node. */
export interface StoredMember {
  charges: Amounts;
  node?: string;
  /** Set if it was given a node, though that may have gone since. */
  wasPlaced?: true;
}

/** Two names rarely share one. That is safe, since whatever is read back must still fit the claim and the node. */
export const shortDigest = (name: string): string => digest(name, 8);

/** Returns `undefined` if that would be too long, as it can be only where thousands of pods each cost something else. */
export function packAssignment(
  members: readonly (StoredMember & { uid: string })[],
): PackedAssignment | undefined {
  const packed = [...groupBy(members, ({ charges }) => [...charges].join()).values()].map((alike) => ({
    charges: Object.fromEntries([...alike[0].charges].map(([type, one]) => [type, amountToJson(one)])),
    pods: alike
      .map(({ uid, node }) => shortDigest(uid) + (node === undefined ? '' : `:${shortDigest(node)}`))
      .join(' '),
  }));
  return JSON.stringify(packed).length <= MAX_LENGTH ? packed : undefined;
}

const UNPACKED = new WeakMap<PackedAssignment, Map<string, StoredMember>>();

/** By the digest of the pod's uid. Each `node` is a digest too. */
export const unpackAssignment = (packed: PackedAssignment): ReadonlyMap<string, StoredMember> =>
  getOrCreate(UNPACKED, packed, () => {
    const members = new Map<string, StoredMember>();
    for (const entry of packed) {
      const charges = parseAmounts(entry.charges);
      for (const [pod = '', node] of entry.pods.split(' ').map((one) => one.split(':')))
        members.set(pod, { charges, node });
    }
    return members;
  });
