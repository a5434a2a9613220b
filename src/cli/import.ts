import { listSome } from '../api/text.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { readQuotas } from '../offline/import/cluster-quotas.ts';
import { convertQuotas } from '../offline/import/quotas.ts';
import { Mistakes } from '../offline/input/input-error.ts';
import { readInputs, type Input } from '../offline/input/manifests.ts';
import { withClient } from './cluster.ts';
import { printManifests, type OutputOptions } from './output.ts';
import { note, warn } from './terminal.ts';

export type ImportOptions = ConfigOptions &
  OutputOptions & { filename?: string[]; recursive?: boolean; namespace?: string; allNamespaces?: boolean };

const fromCluster = (options: ImportOptions): Promise<Input[]> =>
  withClient(options, (client, current) =>
    readQuotas(client, options.allNamespaces ? undefined : (options.namespace ?? current), warn),
  );

export async function importQuotas(options: ImportOptions): Promise<void> {
  const objectMistakes = new Mistakes();
  const inputs = await (options.filename
    ? readInputs(options.filename, warn, { recursive: options.recursive, note, objectMistakes })
    : fromCluster(options));
  const { manifests, notes } = convertQuotas(inputs, options.namespace ?? 'default', objectMistakes);
  const isPartial = !options.filename && !options.allNamespaces;
  if (manifests.length === 0) {
    notes.forEach(warn);
    const kinds = listSome([...new Set(inputs.map(({ kind }) => kind))], 50);
    throw new Error(
      `found no quota that can be carried over${kinds && `, and passed over ${kinds}`}${isPartial ? '; try -A' : ''}`,
    );
  }

  const partial =
    'only one namespace was read, and these objects would replace those of an import of another; -A reads them all, and the quotas of other tools';
  printManifests(manifests, isPartial ? [...notes, partial] : notes, options.output);
}
