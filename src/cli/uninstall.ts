import type { Installation } from '../api/names.ts';
import type { ConfigOptions } from '../kube/config.ts';
import { uninstallBerth } from '../operations/uninstall.ts';
import { withClient } from './cluster.ts';
import { print } from './terminal.ts';

export type UninstallOptions = ConfigOptions & Installation & { keepSecret?: boolean };

export function uninstall(options: UninstallOptions): Promise<void> {
  const { name, namespace, keepSecret } = options;
  return withClient(options, (client) => uninstallBerth(client, { name, namespace }, { keepSecret, print }));
}
