import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { messageOf } from '../api/object.ts';
import { BUILT_FOR } from '../kube/build-info.ts';
import { download, OFFICIAL_RELEASES, type Releases } from './download.ts';

export const CONTROL_PLANE = [
  'etcd',
  'kube-apiserver',
  'kube-scheduler',
  'kube-controller-manager',
  'kubectl',
] as const;
export type Tool = (typeof CONTROL_PLANE)[number] | 'kubelet' | 'helm';

export interface BinaryOptions {
  /** A folder to look in first. */
  binDir?: string;
  /**
   * With a version, only Berth's cache is searched, because the version of a binary found elsewhere is
   * unknown.
   */
  version?: string;
  env?: NodeJS.ProcessEnv;
  releases?: Releases;
  progress(text: string): void;
}

function condaPackage(tool: Tool, version: string): string {
  if (tool === 'etcd' || tool === 'helm') return tool === 'etcd' ? 'etcd' : 'kubernetes-helm';
  return `kubernetes-${tool === 'kubectl' ? 'client' : tool === 'kubelet' ? 'node' : 'server'}=${version}`;
}

function findIn(folders: readonly string[], name: string): string | undefined {
  return folders
    .map((folder) => join(folder, name))
    .find((file) => {
      try {
        accessSync(file, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

const cacheFolder = (env = process.env): string =>
  join(env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'berth');

async function installWithConda(conda: string, packages: string[], prefix: string, options: BinaryOptions) {
  options.progress(`Installing ${packages.join(', ')} from conda-forge with ${conda}`);
  const args = [
    'create',
    '--yes',
    '--quiet',
    '--prefix',
    prefix,
    '--override-channels',
    '--channel',
    'conda-forge',
  ];
  const child = spawn(conda, [...args, ...packages], {
    env: options.env,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let errors = '';
  let seconds = 0;
  child.stderr.on('data', (chunk) => (errors += String(chunk)));
  const ticker = setInterval(() => {
    options.progress(`  still installing (${(seconds += 5)} s)`);
  }, 5000);
  await once(child, 'close').finally(() => {
    clearInterval(ticker);
  });
  if (child.exitCode !== 0)
    throw new Error(errors.trim().split('\n').at(-1) ?? `exit code ${String(child.exitCode)}`);
}

/**
 * Installs into a scratch folder and then moves each tool to the cache, so that an interrupted install leaves
 * nothing broken.
 */
async function install(
  tools: Tool[],
  version: string,
  cache: string,
  path: string[],
  options: BinaryOptions,
) {
  const conda = ['micromamba', 'mamba', 'conda'].map((name) => findIn(path, name)).find(Boolean);
  const packages = [...new Set(tools.map((tool) => condaPackage(tool, version)))];
  const releases = options.releases ?? OFFICIAL_RELEASES;
  const ways = new Map<string, (prefix: string) => Promise<void>>();
  if (conda) ways.set('conda-forge', (prefix) => installWithConda(conda, packages, prefix, options));
  ways.set('the official releases', (prefix) =>
    download(tools, version, join(prefix, 'bin'), releases, options),
  );

  await mkdir(cache, { recursive: true });
  const failures: string[] = [];
  for (const [source, way] of ways) {
    const scratch = await mkdtemp(join(cache, '.install-'));
    try {
      await way(join(scratch, 'prefix'));
      for (const tool of tools) await rename(join(scratch, 'prefix', 'bin', tool), join(cache, tool));
      return;
    } catch (error) {
      failures.push(`  from ${source}: ${messageOf(error)}`);
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
  const remedy = `Install micromamba and run this again, or put them (Kubernetes ${version}) on PATH or in the folder that BERTH_BIN_DIR names.`;
  throw new Error([`cannot find or install ${tools.join(', ')}`, ...failures, remedy].join('\n'));
}

/** Finds each tool in the given folder, on PATH or in the cache, and installs those that are in none. */
export async function ensureBinaries<T extends Tool>(
  tools: readonly T[],
  options: BinaryOptions,
): Promise<(tool: T) => string> {
  const { env = process.env, version = BUILT_FOR, binDir = env.BERTH_BIN_DIR } = options;
  const path = env.PATH?.split(delimiter).filter(Boolean) ?? [];
  const cache = join(cacheFolder(env), `kubernetes-${version}`);
  const folders = options.version ? [cache] : [...(binDir ? [binDir] : []), ...path, cache];
  const missing = tools.filter((tool) => !findIn(folders, tool));
  if (missing.length > 0) await install(missing, version, cache, path, options);
  return (tool) => findIn(folders, tool) ?? join(cache, tool);
}
