import { valueAt, type JsonObject } from '../../api/object.ts';
import { kindKey, objectKey } from '../../api/resource.ts';
import { textAt } from '../../api/workload-fields.ts';
import { RUNTIMES, type WorkloadKind } from '../../api/workload-kinds.ts';
import type { Input } from '../input/manifests.ts';

const namespaceOf = (object: JsonObject) => textAt(object, ['metadata', 'namespace']) ?? '';

/** The runtimes among the inputs, which may yet have mistakes. */
export class GivenRuntimes {
  readonly #byKey = new Map<string, JsonObject>();

  constructor(inputs: readonly Input[]) {
    for (const { kind, value } of inputs.filter((one) =>
      RUNTIMES.some((runtime) => kindKey(runtime) === one.kind),
    ))
      this.#byKey.set(
        objectKey({
          kind,
          namespace: namespaceOf(value),
          name: String(valueAt(value, ['metadata', 'name'])),
        }),
        value,
      );
  }

  of(kind: WorkloadKind, workload: JsonObject): JsonObject | undefined {
    return (kind.runtimes?.(workload) ?? [])
      .map(({ resource, name }) =>
        this.#byKey.get(
          objectKey({
            kind: kindKey(resource),
            namespace: resource.namespaced ? namespaceOf(workload) : '',
            name,
          }),
        ),
      )
      .find(Boolean);
  }

  /** Those from which a controller could choose for a workload that names none. */
  candidatesFor({ group }: WorkloadKind, workload: JsonObject): JsonObject[] {
    return [...this.#byKey.values()].filter(
      (one) =>
        String(one.apiVersion).startsWith(`${group}/`) &&
        ['', namespaceOf(workload)].includes(namespaceOf(one)),
    );
  }
}
