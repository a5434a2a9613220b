import type { Installation } from '../api/names.ts';
import { printable } from '../api/text.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { diagnose } from '../operations/doctor.ts';
import { withClient } from './cluster.ts';
import { printData, type OutputOptions } from './output.ts';
import { paint, print } from './terminal.ts';

export type DoctorOptions = ConfigOptions & OutputOptions & Installation;

const COLOURS = { ok: 'green', warn: 'yellow', fail: 'red' } as const;

export async function doctor(options: DoctorOptions): Promise<void> {
  const installation = { name: options.name, namespace: options.namespace };
  const findings = await withClient(options, (client) => diagnose(client, installation));
  if (options.output) printData({ findings }, options.output);
  for (const { status, check, message, remedy } of options.output ? [] : findings) {
    print(
      `${paint(COLOURS[status], status.padEnd(4))}  ${check}: ${printable(message)}${remedy ? `\n      ${printable(remedy)}` : ''}`,
    );
  }
  if (findings.some(({ status }) => status === 'fail')) process.exitCode = 1;
}
