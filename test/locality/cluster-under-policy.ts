// A cluster under one LocalityPolicy, and a pod and its DRA claim admitted to it.
import { deviceClasses, H100, pairedSlices } from '../../src/sandbox/fleet.ts';
import { draTemplate, localityPolicy, nicProfile, plainProfile, pod } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { claimFor } from './generated-claims.ts';

export const under = (policy, hardware = pairedSlices('n', H100, 8)) =>
  clusterWith(
    plainProfile({ quota: 'None' }),
    nicProfile(),
    localityPolicy(policy),
    ...deviceClasses(),
    ...hardware,
  );

export const REQUIRE = { mode: 'Require' };

export async function paired(cluster, requests, devices = {}, podSpec = {}) {
  cluster.store(draTemplate('a', 't', requests, devices));
  const owner = await cluster.apply(pod('a', 'p', { templates: ['t'], ...podSpec }));
  const made = claimFor(owner.object, 't', requests, devices);
  return { owner, made, claim: await cluster.apply(made, { dryRun: true }) };
}
