import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { z } from 'zod';
import type { JsonObject } from '../api/object.ts';
import { parseTypeMeta, type Resource } from '../api/resource.ts';
import type { CallOptions, KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { waitFor } from './processes.ts';

const manifest = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string().optional(), namespace: z.string().optional() }),
});
export type TypedManifest = z.infer<typeof manifest>;

/** One of the files that ship in examples/. */
const examplePath = (name: string): string =>
  fileURLToPath(new URL(`../../examples/${name}`, import.meta.url));

export const parseManifests = (text: string): TypedManifest[] =>
  parseAllDocuments(text).flatMap((document) => {
    const value: unknown = document.toJS();
    return value === null ? [] : [manifest.parse(value)];
  });

export const readExample = (name: string): TypedManifest[] =>
  parseManifests(readFileSync(examplePath(name), 'utf8'));

/** Applies manifests of any kind. It waits for a kind to be served, as its CRD may be a moment old. */
export class Applier {
  readonly #resources = new Map<string, Resource>();

  constructor(readonly client: KubeClient) {}

  async resourceOf(type: Pick<TypedManifest, 'apiVersion' | 'kind'>): Promise<Resource> {
    const key = `${type.kind} in ${type.apiVersion}`;
    const resource =
      this.#resources.get(key) ??
      (await waitFor(key, () => discover(this.client, parseTypeMeta(type)), { timeout: 15_000 }));
    this.#resources.set(key, resource);
    return resource;
  }

  async apply(objects: readonly JsonObject[], options?: CallOptions): Promise<void> {
    for (const object of objects.map((one) => manifest.parse(one))) {
      await this.client.apply(await this.resourceOf(object), object, {
        ...options,
        query: { fieldManager: 'sandbox', ...options?.query },
      });
    }
  }
}
