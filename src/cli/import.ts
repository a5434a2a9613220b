import { z } from 'zod';
import { metadataOf } from '../api/object.ts';
import { kindKey, RESOURCE_QUOTAS, typeMetaOf } from '../api/resource.ts';
import { firstDuplicate } from '../api/text.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { listIfServed, withClient } from './cluster.ts';
import { convertMilo, MILO, MILO_KINDS } from '../offline/import/milo.ts';
import { convertNative, resourceQuota } from '../offline/import/native.ts';
import { parseAs, readInputs, type Input } from '../offline/input/manifests.ts';
import { printManifests, type OutputOptions } from './output.ts';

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
  const inputs = await (options.filename ? readInputs(options.filename) : fromCluster(options));
  const quotas = inputs.filter(({ kind }) => kind === kindKey(RESOURCE_QUOTAS));
  const milos = inputs.filter(({ kind }) => kind.endsWith(`.${MILO.group}`));
  if (quotas.length + milos.length === 0)
    throw new Error(
      `found no ResourceQuota and no object of ${MILO.group}${options.filename || options.allNamespaces ? '' : '; try -A'}`,
    );

  const conversions = [
    convertNative(
      quotas.map((input) => parseAs(resourceQuota, input)),
      options.namespace ?? 'default',
    ),
    convertMilo(milos),
  ];
  const manifests = conversions.flatMap((one) => one.manifests);
  const others = new Set(
    inputs.filter((input) => !quotas.includes(input) && !milos.includes(input)).map(({ kind }) => kind),
  );
  const clash = firstDuplicate(
    manifests.map(
      (one) =>
        `${String(one.kind)} ${[metadataOf(one).namespace, metadataOf(one).name].filter(Boolean).join('/')}`,
    ),
  );
  const notes = [
    ...conversions.flatMap((one) => one.notes),
    ...(others.size > 0 ? [`passed over, as they are no quota: ${[...others].join(', ')}`] : []),
    ...(clash ? [`two objects became ${clash}; rename one before you apply them`] : []),
  ];
  printManifests(manifests, notes, options.output);
}
