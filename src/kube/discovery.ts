import { z } from 'zod';
import { CRDS, resourceName, type GroupVersionKind, type Resource } from '../api/resource.ts';
import type { CallOptions, KubeClient } from './client.ts';
import { groupPath } from './paths.ts';

const resourceList = z.object({
  resources: z.array(z.object({ name: z.string(), kind: z.string(), namespaced: z.boolean() })),
});

export interface ServedResource extends Resource {
  subresources: string[];
}

/** Where a kind is served, or `undefined` if it is not. */
export async function discover(
  client: KubeClient,
  { group, version, kind }: GroupVersionKind,
  options?: CallOptions,
): Promise<ServedResource | undefined> {
  const list = await client.getPath(groupPath({ group, version }), options);
  const { resources } = resourceList.parse(list ?? { resources: [] });
  const found = resources.find((resource) => resource.kind === kind && !resource.name.includes('/'));
  if (!found) return undefined;
  const prefix = `${found.name}/`;
  const subresources = resources
    .filter(({ name }) => name.startsWith(prefix))
    .map(({ name }) => name.slice(prefix.length));
  return { group, version, kind, plural: found.name, namespaced: found.namespaced, subresources };
}

const scalableCrd = z.object({
  spec: z.object({
    versions: z.array(
      z.object({
        name: z.string(),
        subresources: z.object({ scale: z.object({ specReplicasPath: z.string() }).optional() }).optional(),
      }),
    ),
  }),
});

/** The field that a kind's `scale` subresource sets. Every built-in kind uses `spec.replicas`. */
export async function replicasPath(
  client: KubeClient,
  resource: Resource,
  options?: CallOptions,
): Promise<string[]> {
  const crd =
    resource.group.includes('.') && (await client.get(CRDS, { name: resourceName(resource) }, options));
  const version = crd
    ? scalableCrd.parse(crd).spec.versions.find(({ name }) => name === resource.version)
    : undefined;
  return (version?.subresources?.scale?.specReplicasPath ?? '.spec.replicas').split('.').slice(1);
}
