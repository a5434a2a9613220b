import { metadataOf } from '../../api/object.ts';
import { kindKey, RESOURCE_QUOTAS } from '../../api/resource.ts';
import { firstDuplicate } from '../../api/text.ts';
import { parseAs, type Input } from '../input/manifests.ts';
import type { Conversion } from './conversion.ts';
import { convertMilo, MILO } from './milo.ts';
import { convertNative, resourceQuota } from './native.ts';

/** Converts every quota object among the inputs. Returns `undefined` if there is none. */
export function convertQuotas(inputs: readonly Input[], defaultNamespace: string): Conversion | undefined {
  const quotas = inputs.filter(({ kind }) => kind === kindKey(RESOURCE_QUOTAS));
  const milos = inputs.filter(({ kind }) => kind.endsWith(`.${MILO.group}`));
  if (quotas.length + milos.length === 0) return undefined;

  const conversions = [
    convertNative(
      quotas.map((input) => parseAs(resourceQuota, input)),
      defaultNamespace,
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
  return { manifests, notes };
}
