import { draClaim } from '../api/dra.ts';
import type { JsonObject } from '../api/object.ts';
import { matchLocality } from '../locality/intent.ts';
import type { Pairing } from '../locality/pairing.ts';
import { hasAllProfiles, pairFor, type Surroundings } from '../locality/pod-pairing.ts';
import type { Locality } from '../locality/policy.ts';
import type { Call } from './call.ts';
import { localityOf } from './pod-locality.ts';

export const surroundingsOf = ({ view }: Call, policy: Locality): Surroundings => ({
  policy,
  inventory: view.inventory,
  prioritizedLists: view.features.prioritizedLists ?? false,
});

/** What the policy that applies does to a DRA claim. A claim made for a pod follows that pod's policy. */
export async function pairingOf(
  call: Call,
  object: JsonObject,
): Promise<(Pairing & { policy: Locality; forPod: boolean }) | undefined> {
  const { devices } = draClaim.parse(object).spec;
  const { localities } = call.view.rules;
  if (!localities.some((policy) => hasAllProfiles(policy, devices))) return undefined;
  const owner = await call.ownerPod();
  const alone = { claims: [{ entry: '', name: '', fromTemplate: false, devices }] };
  const match = owner
    ? localityOf(call, owner.object, owner.pod, await call.useOf(owner.pod))
    : matchLocality(localities, alone, call.context, undefined);
  if (!match || 'error' in match || !hasAllProfiles(match.policy, devices)) return undefined;
  return {
    ...pairFor(devices, surroundingsOf(call, match.policy), owner),
    policy: match.policy,
    forPod: owner !== undefined,
  };
}
