import { pairingOf } from '../dra-claim-locality.ts';
import type { Mutation } from './mutation.ts';

/** Writes the constraints with which the stock scheduler aligns a DRA claim's devices. */
export const pairDevices: Mutation = async (request, patch) => {
  const { rewritten } = (await pairingOf(request, patch.object)) ?? {};
  for (const [field, value] of Object.entries(rewritten ?? {})) patch.set(['spec', 'devices', field], value);
};
