import type { BerthKind } from '../../api/kind.ts';
import type { JsonObject } from '../../api/object.ts';
import { kindKey, typeMetaOf, type GroupKind } from '../../api/resource.ts';
import type { Mistakes } from '../input/input-error.ts';
import type { Input } from '../input/manifests.ts';
import type { Names } from './names.ts';

export type Note = (text: string) => void;

/** What every step of one import shares. */
export interface Conversion {
  inputs: readonly Input[];
  /** For objects that name none. */
  defaultNamespace: string;
  names: Names;
  /** Records something that was not carried over, or was changed on the way. */
  note: Note;
  /** Of the objects that were left out. */
  mistakes: Mistakes;
}

export const inputsOf = ({ inputs }: Pick<Conversion, 'inputs'>, kind: GroupKind): Input[] =>
  inputs.filter((input) => input.kind === kindKey(kind));

/** Reads each input, and leaves out any that has a mistake, so that one bad object never stops an import. */
export const readEach = <T>(
  inputs: readonly Input[],
  { mistakes }: Conversion,
  read: (input: Input) => T,
): T[] =>
  inputs.flatMap((input) => {
    try {
      return [read(input)];
    } catch (error) {
      mistakes.take(error);
      return [];
    }
  });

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

/** Thrown when an object has no equivalent in Berth. Its message becomes a note. */
export class NotCarried extends Error {}
