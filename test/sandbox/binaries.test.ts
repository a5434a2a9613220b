// The download path, against a local server that is laid out as the official releases are.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import t from 'tap';
import { create } from 'tar';
import { BUILT_FOR, goName } from '../../src/kube/build-info.ts';
import { ensureBinaries } from '../../src/sandbox/binaries.ts';
import { ETCD_VERSION, HELM_VERSION } from '../../src/sandbox/download.ts';

const sha256 = (data) => createHash('sha256').update(data).digest('hex');
const arch = goName(process.arch);
const KUBECTL = `/k8s/v${BUILT_FOR}/bin/linux/${arch}/kubectl`;

const HELM = `/helm/helm-${HELM_VERSION}-linux-${arch}.tar.gz`;

async function setUp(t, changes = {}) {
  const release = `etcd-${ETCD_VERSION}-linux-${arch}`;
  const dir = t.testdir({
    [release]: { etcd: 'the etcd' },
    [`linux-${arch}`]: { helm: 'the helm' },
    path: {},
    chosen: { kubectl: 'chosen' },
    conda: { micromamba: '#!/bin/sh\necho no such package >&2; exit 1' },
  });
  for (const file of [`${release}/etcd`, `linux-${arch}/helm`, 'chosen/kubectl', 'conda/micromamba'])
    chmodSync(join(dir, file), 0o755);
  const archive = await create({ gzip: true, cwd: dir }, [release]).concat();
  const helm = await create({ gzip: true, cwd: dir }, [`linux-${arch}`]).concat();
  const files = {
    [HELM]: helm,
    [`${HELM}.sha256`]: sha256(helm),
    [KUBECTL]: 'the kubectl',
    [`${KUBECTL}.sha256`]: sha256('the kubectl'),
    [`/etcd/${ETCD_VERSION}/${release}.tar.gz`]: archive,
    [`/etcd/${ETCD_VERSION}/SHA256SUMS`]: `${sha256('')}  other.zip\n${sha256(archive)}  ${release}.tar.gz\n`,
    ...changes,
  };
  const server = createServer(({ url }, response) =>
    Object.assign(response, { statusCode: files[url] ? 200 : 404 }).end(files[url]),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const base = `http://127.0.0.1:${server.address().port}`;
  const said = [];
  const ensure = (env = {}) =>
    ensureBinaries(['etcd', 'kubectl', 'helm'], {
      env: { PATH: join(dir, 'path'), XDG_CACHE_HOME: dir, ...env },
      releases: { kubernetes: `${base}/k8s`, etcd: `${base}/etcd`, helm: `${base}/helm` },
      progress: (text) => said.push(text),
    });
  return { dir, said, ensure };
}

t.test('without conda, missing tools are downloaded, verified and cached', async (t) => {
  const { said, ensure } = await setUp(t);
  const binary = await ensure();
  t.strictSame(
    ['etcd', 'kubectl', 'helm'].map((tool) => readFileSync(binary(tool), 'utf8')),
    ['the etcd', 'the kubectl', 'the helm'],
  );
  t.match(said.join('\n'), /Downloading .*kubectl\n {2}100% of 1 MB/);
  said.length = 0;
  await ensure();
  t.strictSame(said, []);
});

t.test('the folder that the setting names comes first', async (t) => {
  const { dir, ensure } = await setUp(t);
  t.equal((await ensure({ BERTH_BIN_DIR: join(dir, 'chosen') }))('kubectl'), join(dir, 'chosen/kubectl'));
});

t.test('where no way works, nothing is kept, and the error says what to install', async (t) => {
  const { dir, ensure } = await setUp(t, { [KUBECTL]: 'tampered' });
  await t.rejects(
    ensure({ PATH: join(dir, 'conda') }),
    /from conda-forge: no such package\n.*kubectl does not match its published checksum\nInstall micromamba/,
  );
  t.strictSame(readdirSync(join(dir, 'berth', `kubernetes-${BUILT_FOR}`)), []);
});
