import { z } from 'zod';
import { ANNOTATIONS, FREE_LABEL_PREFIX } from './keys.ts';
import { parseJson, type Metadata, type StringMap } from './object.ts';
import { digest } from './text.ts';

const count = z.int().min(0);

/** The value of `berth.dev/numa-devices`, in which the node agent reports device-plugin devices. */
const numaReport = z.object({
  devices: z.array(z.object({ resource: z.string(), numaNode: count, total: count, free: count })),
  /** The pods, by `podUidSuffix`, whose devices are already subtracted from `free`. */
  pods: z.array(z.string()),
});
export type NumaReport = z.infer<typeof numaReport>;

export const numaReportOf = (meta: Metadata): NumaReport | undefined =>
  parseJson(numaReport, meta.annotations?.[ANNOTATIONS.numaDevices]);

export const podUidSuffix = (uid: string): string => uid.slice(-12);

/** The node label that counts a resource's free devices on one NUMA node: `berth.dev/numa-0.nvidia.com_gpu`. */
export function freeLabel(numaNode: number, resource: string): string {
  const name = resource.replace('/', '_');
  return `${FREE_LABEL_PREFIX}${numaNode}.${name.length <= 52 ? name : digest(resource, 32)}`;
}

export const freeLabelsOf = ({ devices }: NumaReport): StringMap =>
  Object.fromEntries(
    devices.map(({ numaNode, resource, free }) => [freeLabel(numaNode, resource), String(free)]),
  );
