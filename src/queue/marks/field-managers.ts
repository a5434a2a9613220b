// Who manages a workload's fields.
import { z } from 'zod';
import { jsonObject, valueAt, type JsonObject, type Path } from '../../api/object.ts';
import { withValue, type Patch } from '../../api/patch.ts';

const managedFields = z.array(jsonObject).catch([]);
const MANAGED_FIELDS = ['metadata', 'managedFields'];

/** The field managers that own the field at a path through maps. */
export const managersOf = (object: JsonObject, path: Path): string[] =>
  managedFields
    .parse(valueAt(object, MANAGED_FIELDS))
    .filter((entry) => valueAt(entry, ['fieldsV1', ...path.map((step) => `f:${step}`)]))
    .map(({ manager }) => String(manager));

/**
 * Gives up a manager's fields of the spec, so that no server-side apply conflicts with it. A write that changes a field
 * always takes it, so this needs a write of its own.
 */
export function disownSpec(patch: Patch, manager: string): void {
  if (!managersOf(patch.object, ['spec']).includes(manager)) return;
  const entries = managedFields.parse(valueAt(patch.object, MANAGED_FIELDS));
  patch.set(
    MANAGED_FIELDS,
    entries.map((one) => (one.manager === manager ? withValue(one, ['fieldsV1', 'f:spec'], undefined) : one)),
  );
}
