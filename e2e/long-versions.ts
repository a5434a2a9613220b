// An etcd whose revisions, and so the cluster's resourceVersions, have 19 digits, as on GKE.
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CONTROL_PLANE } from '../src/sandbox/binaries.ts';
import { startEtcd } from '../src/sandbox/control-plane.ts';
import { Processes } from '../src/sandbox/processes.ts';

/** As a JavaScript number, it is the same as the hundred on either side of it. */
const FIRST_REVISION = 1771433134872271011n;
/** Each is followed in the database by a revision, which is 8 big-endian bytes. etcd resumes from no earlier one. */
const COMPACTION_KEYS = ['finishedCompactRev', 'scheduledCompactRev'];

/** Leaves `folder`/etcd, a data directory that has been compacted once. */
async function compactOnce(folder, binary) {
  const processes = new Processes(folder);
  try {
    const { url, etcd } = await startEtcd(processes, binary('etcd'));
    const call = async (method, body) => {
      const response = await fetch(`${url}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`etcd refused ${method}: ${await response.text()}`);
    };
    await call('put', { key: btoa('seed') });
    await call('compaction', { revision: 2, physical: true });
    await call('put', { key: btoa('seed') });
    await etcd.stop('SIGTERM');
  } finally {
    await processes.stop();
  }
}

function setCompactedRevision(file) {
  const database = readFileSync(file);
  for (const key of COMPACTION_KEYS) {
    for (let at = database.indexOf(key); at >= 0; at = database.indexOf(key, at + 1))
      database.writeBigUInt64BE(FIRST_REVISION, at + key.length);
  }
  writeFileSync(file, database);
}

/** Gives `binary`, but for an etcd that starts from such data. Its folder has the whole control plane, for BERTH_BIN_DIR. */
export async function withLongVersions(t, binary) {
  const folder = mkdtempSync(join(tmpdir(), 'berth-etcd-'));
  t.teardown(() => rmSync(folder, { recursive: true, force: true }));
  await compactOnce(folder, binary);
  setCompactedRevision(join(folder, 'etcd/member/snap/db'));

  const bin = mkdtempSync(join(folder, 'bin-'));
  for (const tool of CONTROL_PLANE) symlinkSync(binary(tool), join(bin, tool.replace('etcd', 'plain-etcd')));
  const script = 'bin=$(dirname "$0"); [ -d etcd ] || cp -R "$bin/../etcd" .; exec "$bin/plain-etcd" "$@"';
  writeFileSync(join(bin, 'etcd'), `#!/bin/sh\n${script}\n`, { mode: 0o700 });
  return (tool) => (tool === 'etcd' ? join(bin, 'etcd') : binary(tool));
}
