import { z } from 'zod';
import { metadataOf } from '../api/object.ts';
import { kindKey, RESOURCE_QUOTAS, typeMetaOf } from '../api/resource.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { listIfServed } from '../kube/list.ts';
import { MILO, MILO_KINDS } from '../offline/import/milo.ts';
import { convertQuotas } from '../offline/import/quotas.ts';
import { readInputs, type Input } from '../offline/input/manifests.ts';
import { withClient } from './cluster.ts';
import { printManifests, type OutputOptions } from './output.ts';
import { warn } from './terminal.ts';

export type ImportOptions = ConfigOptions &
  OutputOptions & { filename?: string[]; namespace?: string; allNamespaces?: boolean };

/** Milo's policies are cluster-wide, so all its objects are read, whatever the namespace. */
const fromCluster = (options: ImportOptions): Promise<Input[]> =>
  withClient(options, async (client, current) => {
    const namespace = options.allNamespaces ? undefined : (options.namespace ?? current);
    const lists = [RESOURCE_QUOTAS, ...MILO_KINDS].map(async (resource) =>
      (await listIfServed(client, resource, z.looseObject({}), { namespace })).map((item) => ({
        kind: kindKey(resource),
        value: { ...item, ...typeMetaOf(resource) },
        where: () => `${resource.kind} ${metadataOf(item).name}`,
      })),
    );
    return (await Promise.all(lists)).flat();
  });

export async function importQuotas(options: ImportOptions): Promise<void> {
  const inputs = await (options.filename ? readInputs(options.filename, warn) : fromCluster(options));
  const converted = convertQuotas(inputs, options.namespace ?? 'default');
  if (!converted)
    throw new Error(
      `found no ResourceQuota and no object of ${MILO.group}${options.filename || options.allNamespaces ? '' : '; try -A'}`,
    );

  printManifests(converted.manifests, converted.notes, options.output);
}
