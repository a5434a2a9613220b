import { showsAutoscaler } from '../api/autoscalers.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { findAutoscaler } from '../controllers/node-pools.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { listInputs, listOptionalInputs } from '../offline/discover/cluster-inputs.ts';
import { HARDWARE_KINDS, inventoryOf, profilesIn } from '../offline/discover/inventory.ts';
import { discoverManifests } from '../offline/discover/known-devices.ts';
import { readInputs, type Input } from '../offline/input/manifests.ts';
import { withClient } from './cluster.ts';
import { printManifests, type OutputOptions } from './output.ts';
import { note, warn } from './terminal.ts';

export type DiscoverOptions = ConfigOptions & OutputOptions & { filename?: string[]; recursive?: boolean };

const ADVICE =
  'The profiles only warn, and each namespace pays for itself. To enforce, add a ResourceGrant, then set whenExhausted: Deny.';

interface Found {
  inputs: Input[];
  hasAutoscaler: boolean;
}

const fromCluster = (options: DiscoverOptions): Promise<Found> =>
  withClient(options, async (client) => ({
    inputs: [
      ...(await Promise.all(HARDWARE_KINDS.map((kind) => listInputs(client, kind)))).flat(),
      ...(await listOptionalInputs(client, DEVICE_PROFILES, warn)),
    ],
    // It decides only a note, so a user who may not look loses nothing else. The profile's status says what Berth found.
    hasAutoscaler: await findAutoscaler(client, {}).then(Boolean, () => false),
  }));

async function fromFiles(names: string[], recursive?: boolean): Promise<Found> {
  const inputs = await readInputs(names, warn, { recursive, note });
  return { inputs, hasAutoscaler: inputs.some(({ value }) => showsAutoscaler(value)) };
}

export async function discover(options: DiscoverOptions): Promise<void> {
  const { inputs, hasAutoscaler } = await (options.filename
    ? fromFiles(options.filename, options.recursive)
    : fromCluster(options));
  const { manifests, notes, keepsImport } = discoverManifests(
    inventoryOf(inputs),
    profilesIn(inputs),
    hasAutoscaler,
  );
  if (manifests.length === 0)
    throw new Error(['no GPU or NIC is published in any Node or ResourceSlice', ...notes].join('; '));
  printManifests(manifests, notes, options.output, keepsImport ? undefined : ADVICE);
}
