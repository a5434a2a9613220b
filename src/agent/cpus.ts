import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';

const numbered = (folder: string, prefix: string): number[] =>
  readdirSync(folder).flatMap((name) =>
    name.startsWith(prefix) && /^\d+$/.test(name.slice(prefix.length))
      ? [Number(name.slice(prefix.length))]
      : [],
  );

/** Maps each CPU to its NUMA node, from sysfs. The kubelet reports pinned CPUs by number only. */
export function readCpuTopology(sysfs: string): Map<number, number> {
  const folder = join(sysfs, 'devices/system/node');
  const nodes = existsSync(folder) ? numbered(folder, 'node') : [];
  return new Map(
    nodes.flatMap((node) => numbered(join(folder, `node${node}`), 'cpu').map((cpu) => [cpu, node] as const)),
  );
}
