import { createRequire } from 'node:module';
import { z } from 'zod';

export const BERTH_VERSION = z
  .object({ version: z.string() })
  .parse(createRequire(import.meta.url)('../../package.json')).version;

/** The Kubernetes release that Berth is built and tested against. */
export const BUILT_FOR = '1.34.3';

export type Component = 'webhook' | 'leader-election' | 'agent' | 'cli';

/**
 * Node's platform and architecture names in Go's spelling, so that the User-Agent looks like client-go's in
 * an audit log.
 */
const GO_NAMES: Record<string, string> = { x64: 'amd64', ia32: '386', ppc64: 'ppc64le', win32: 'windows' };
export const goName = (name: string): string => GO_NAMES[name] ?? name;

/**
 * The User-Agent header. The API server also uses the text before the first slash as the default field
 * manager.
 */
export const userAgent = (component: Component): string =>
  `berth/${BERTH_VERSION} (${goName(process.platform)}/${goName(process.arch)}) kubernetes/v${BUILT_FOR}/${component}`;
