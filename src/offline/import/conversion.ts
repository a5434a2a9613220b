import type { BerthKind } from '../../api/kind.ts';
import type { JsonObject } from '../../api/object.ts';
import { typeMetaOf } from '../../api/resource.ts';

export interface Conversion {
  manifests: JsonObject[];
  /** Everything that was not carried over, or was changed on the way. */
  notes: string[];
}

export const manifestOf = (
  kind: BerthKind,
  name: string,
  spec: JsonObject,
  namespace?: string,
): JsonObject => ({
  ...typeMetaOf(kind),
  metadata: { name, namespace },
  spec,
});

/** Converts text to a resource type. That is an object's name, so it cannot contain a slash. */
export const typeName = (text: string): string =>
  text
    .toLowerCase()
    .replace(/[^a-z0-9.]+/g, '-')
    .replace(/^[-.]+|[-.]+$/g, '');

/** Thrown when an object has no equivalent in Berth. Its message becomes a note. */
export class NotCarried extends Error {}
