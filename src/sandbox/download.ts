import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { extract } from 'tar';
import { messageOf } from '../api/object.ts';
import { goName } from '../kube/build-info.ts';

export interface Releases {
  kubernetes: string;
  etcd: string;
  helm: string;
}

export const OFFICIAL_RELEASES: Releases = {
  kubernetes: 'https://dl.k8s.io/release',
  etcd: 'https://github.com/etcd-io/etcd/releases/download',
  helm: 'https://get.helm.sh',
};

export const ETCD_VERSION = 'v3.6.5';
export const HELM_VERSION = 'v4.2.0';

interface Reporter {
  progress(text: string): void;
}

async function get(url: string) {
  const response = await fetch(url, { signal: AbortSignal.timeout(600_000) }).catch((error: unknown) => {
    throw new Error(`${url}: ${messageOf(error instanceof Error ? (error.cause ?? error) : error)}`);
  });
  if (!response.ok || !response.body) throw new Error(`${url}: HTTP ${response.status}`);
  return { response, body: response.body };
}

/** A checksum file holds one bare hash, or a line for each file. */
async function publishedChecksum(url: string, name: string): Promise<string> {
  const lines = (await (await get(url)).response.text())
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/));
  const checksum = lines.find(([, file = name]) => file === name)?.[0];
  if (!checksum) throw new Error(`${url} has no checksum for ${name}`);
  return checksum;
}

async function fetchVerified(
  url: string,
  checksumUrl: string,
  file: string,
  reporter: Reporter,
): Promise<void> {
  const expected = await publishedChecksum(checksumUrl, basename(url));
  const { response, body } = await get(url);
  const total = Number(response.headers.get('content-length'));
  const hash = createHash('sha256');
  reporter.progress(`Downloading ${url}`);
  async function* measured(chunks: AsyncIterable<Uint8Array>) {
    let received = 0;
    const quarter = () => Math.floor((4 * received) / total);
    for await (const chunk of chunks) {
      const before = quarter();
      received += chunk.length;
      if (total > 0 && quarter() > before)
        reporter.progress(`  ${quarter() * 25}% of ${Math.ceil(total / 1e6)} MB`);
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(measured(body), createWriteStream(file, { mode: 0o755 }));
  if (hash.digest('hex') !== expected) throw new Error(`${url} does not match its published checksum`);
}

/** Downloads tools from the Kubernetes, etcd and Helm projects' own releases, and verifies their checksums. */
export async function download(
  tools: readonly string[],
  version: string,
  folder: string,
  from: Releases,
  reporter: Reporter,
) {
  if (process.platform !== 'linux') throw new Error('Kubernetes releases its servers for Linux only');
  const arch = goName(process.arch);
  await mkdir(folder, { recursive: true });
  const unpack = async (url: string, checksumUrl: string, entry: string) => {
    const file = join(folder, basename(url));
    await fetchVerified(url, checksumUrl, file, reporter);
    await extract({ file, cwd: folder, strip: 1 }, [entry]);
  };
  for (const tool of tools) {
    if (tool === 'etcd') {
      const release = `${from.etcd}/${ETCD_VERSION}`;
      const name = `etcd-${ETCD_VERSION}-linux-${arch}`;
      await unpack(`${release}/${name}.tar.gz`, `${release}/SHA256SUMS`, `${name}/etcd`);
    } else if (tool === 'helm') {
      const url = `${from.helm}/helm-${HELM_VERSION}-linux-${arch}.tar.gz`;
      await unpack(url, `${url}.sha256`, `linux-${arch}/helm`);
    } else {
      const url = `${from.kubernetes}/v${version}/bin/linux/${arch}/${tool}`;
      await fetchVerified(url, `${url}.sha256`, join(folder, tool), reporter);
    }
  }
}
