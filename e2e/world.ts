// A sandbox for one test file, and the few verbs that tests use on it.
import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { stringify } from 'yaml';
import { BUCKETS } from '../src/api/allowance-bucket.ts';
import { getOrCreate } from '../src/api/collections.ts';
import { QUOTA_CLAIMS } from '../src/api/quota-claim.ts';
import { PODS, SERVICE_ACCOUNTS, typeMetaOf } from '../src/api/resource.ts';
import { ApiError } from '../src/kube/api-error.ts';
import { KubeClient } from '../src/kube/client.ts';
import { loadConfig } from '../src/kube/config.ts';
import { BUILT_FOR } from '../src/kube/build-info.ts';
import { accountOf, bucketName } from '../src/quota/account.ts';
import { CONTROL_PLANE, ensureBinaries } from '../src/sandbox/binaries.ts';
import { tokenOf } from '../src/sandbox/installation.ts';
import { waitFor } from '../src/sandbox/processes.ts';
import { Sandbox } from '../src/sandbox/sandbox.ts';
import { grant, namespace, pod } from '../test/builders.ts';
import { withLongVersions } from './long-versions.ts';

export { waitFor };
/** tap adds its loaders to every child process, which would slow Berth and swell its memory. */
export const commandOf = (script) => ['env', '-u', 'NODE_OPTIONS', process.execPath, resolve(script)];
export const BUILT_BERTH = commandOf('dist/main.js');
/** scripts/test.js gives a bundle of the same code, which starts sooner. */
export const BERTH = process.env.BERTH_SCRIPT ? commandOf(process.env.BERTH_SCRIPT) : BUILT_BERTH;

/** Tests run the release that they were written against, and not whatever is on PATH, unless BERTH_BIN_DIR says so. */
export const binaries = (more = [], version = process.env.BERTH_BIN_DIR ? undefined : BUILT_FOR) =>
  ensureBinaries([...CONTROL_PLANE, ...more], { version, progress: console.error });

/** Runs a program to its end. It sees no kubeconfig but one that its arguments name. */
export function run(
  [program, ...args],
  { input = '', env = {}, cwd = undefined } = {},
): Promise<{ code; stdout; stderr }> {
  return new Promise((done) => {
    const options = {
      cwd,
      maxBuffer: 1 << 26,
      env: { PATH: process.env.PATH, KUBECONFIG: '/nonexistent', ...env },
    };
    const child = execFile(program, args, options, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

/** Waits until `read` gives the expected value, then asserts it, so that a failure shows the last value seen. */
export async function eventually(t, read, expected, what, timeout = 30_000) {
  let last;
  const matches = async () => {
    last = await read();
    return expected instanceof RegExp ? expected.test(last ?? '') : isDeepStrictEqual(last, expected);
  };
  await waitFor(what, matches, { timeout }).catch((error) => t.comment(error.message));
  return expected instanceof RegExp
    ? t.match(last ?? '', expected, what)
    : t.strictSame(last, expected, what);
}

/** How a request ended: `code` is 200 for any success, and `message` is without the API server's preamble. */
export async function outcome(send) {
  const warnings = [];
  try {
    return { code: 200, object: await send({ onWarning: (text) => warnings.push(text) }), warnings };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return {
      code: error.code,
      reason: error.reason,
      message: error.detail.replace(/^.*denied the request: /, ''),
      warnings,
    };
  }
}

/** Retries a 429, as client-go does. */
async function retrying(send) {
  let result;
  await waitFor('an answer other than 429', async () => (result = await send()).code !== 429, {
    timeout: 90_000,
  });
  return result;
}

/** What an API server says when it calls a webhook on a connection whose other end has gone. */
const LOST_CONNECTION =
  /failed calling webhook.*(EOF|connection reset|broken pipe|closed (idle|network) connection|connection lost)/;
/** By replica: its process when a test first wrote to the cluster. */
const firstPids = new WeakMap();

/**
 * For a moment after a replica dies, an API server may still call it on an idle connection, and then refuses the write.
 * This sends the write again, as a controller would, but only if a replica has died and another can answer.
 */
async function pastDeadReplicas({ replicas }, write) {
  const hasDied = (one) =>
    getOrCreate(firstPids, one, () => one.process.pid) !== one.process.pid || !one.process.running;
  const canAnswer = ({ ready, process }) => ready && process.running;
  replicas.forEach(hasDied);
  for (const deadline = performance.now() + 30_000; ;) {
    try {
      return await write();
    } catch (error) {
      const isRace =
        LOST_CONNECTION.test(error.message) && replicas.some(hasDied) && replicas.some(canAnswer);
      if (!isRace || performance.now() > deadline) throw error;
    }
  }
}

export class World {
  constructor(
    readonly sandbox: Sandbox,
    readonly binary,
    readonly admin = sandbox.plane.admin,
  ) {}

  static async start(
    t,
    {
      replicas = 1,
      apiServers = 1,
      fleet = true,
      tools = [],
      version = undefined,
      via = undefined,
      flags = [],
      longVersions = true,
      ...plane
    } = {},
  ) {
    const installed = await binaries(tools, version);
    const binary = longVersions ? await withLongVersions(t, installed) : installed;
    const sandbox = await Sandbox.start({ binary, apiServers, ...plane });
    t.teardown(() => sandbox.stop());
    if (replicas > 0)
      await sandbox.installBerth({
        command: BERTH,
        replicas,
        flags,
        via: via && ((url, i) => via(sandbox, url, i)),
      });
    if (fleet) await sandbox.addFleet();
    return new World(sandbox, binary);
  }

  /** The same cluster, through another client. */
  through(client) {
    return new World(this.sandbox, this.binary, client);
  }

  onServer(i) {
    const { apiServers } = this.sandbox.plane;
    return this.through(apiServers[i % apiServers.length].admin);
  }

  async kubeconfigOf(account, pod?) {
    const token = await tokenOf(this.sandbox.plane.admin, account, pod);
    return this.sandbox.plane.writeKubeconfig(`${account.namespace}-${account.name}-${pod?.name}`, token, [
      this.sandbox.plane.apiServers[0].url,
    ]);
  }

  async as(t, account, pod?) {
    const client = new KubeClient(loadConfig({ kubeconfig: await this.kubeconfigOf(account, pod) }), 'cli');
    t.teardown(() => client.close());
    return this.through(client);
  }

  /** A user with the `edit` role in one namespace. */
  async tenant(t, ns) {
    await this.kubectl([
      'create',
      'rolebinding',
      'tenant',
      '-n',
      ns,
      '--clusterrole=edit',
      `--serviceaccount=${ns}:default`,
    ]);
    const tenant = await this.as(t, { namespace: ns, name: 'default' });
    await waitFor('the role to apply', () => tenant.admin.list(PODS, { namespace: ns }));
    return tenant;
  }

  resourceOf = (object) => this.sandbox.applier.resourceOf(object);
  apply = (...objects) => pastDeadReplicas(this.sandbox, () => this.sandbox.applier.apply(objects));
  enforce = (...objects) => pastDeadReplicas(this.sandbox, () => this.sandbox.enforce(objects));
  get = async (object) => this.admin.get(await this.resourceOf(object), object.metadata);
  condition = async (object) => (await this.get(object))?.status?.conditions?.[0];
  reason = async (object) => (await this.condition(object))?.reason;

  #sendCreate = async (object, options) =>
    this.admin.create(await this.resourceOf(object), object, { timeout: 60_000, ...options });

  /** The outcome of a write, past any 429 and any connection to a dead replica. */
  #persist = (send) =>
    retrying(() => outcome((options) => pastDeadReplicas(this.sandbox, () => send(options))));

  /** Retries nothing, so a test sees every error. */
  createOnce = (object, options?) => outcome((more) => this.#sendCreate(object, { ...options, ...more }));

  create = (object, options?) => this.#persist((more) => this.#sendCreate(object, { ...options, ...more }));

  async mustCreate(...objects) {
    for (const object of objects) {
      const { code, message } = await this.create(object);
      if (code !== 200) throw new Error(`${object.kind} ${object.metadata.name}: ${code} ${message}`);
    }
  }

  async patch(object, body, subresource?) {
    const resource = await this.resourceOf(object);
    return this.#persist((options) =>
      this.admin.patch(resource, { ...object.metadata, subresource }, body, options),
    );
  }

  /** Deletes at once, with no grace. */
  async remove(...objects) {
    for (const object of objects)
      await pastDeadReplicas(this.sandbox, async () =>
        this.admin.delete(await this.resourceOf(object), object.metadata, { gracePeriodSeconds: 0 }),
      );
  }

  async namespace(name, labels?) {
    await this.apply(namespace(name, labels));
    await waitFor('its ServiceAccount', () =>
      this.admin.get(SERVICE_ACCOUNTS, { namespace: name, name: 'default' }),
    );
    return name;
  }

  /** Admission finds a class in a cache, and refuses a pod that names it until the cache has it. */
  async priorityClass(name, value) {
    await this.apply({
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name },
      value,
    });
    const trial = pod('default', 'trial', { priorityClassName: name });
    await waitFor('admission to know the class', () =>
      this.admin.create(PODS, trial, { query: { dryRun: 'All' } }),
    );
  }

  /** A team with a namespace of its name, and a grant that is in force. */
  async team(name, allowances, labels = {}) {
    await this.namespace(name, { team: name, ...labels });
    await this.enforce(grant(name, allowances));
    return name;
  }

  bucket(team, type = 'gpu', kind = 'Team') {
    return this.admin.get(BUCKETS, { name: bucketName(accountOf({ kind, name: team }, type)) });
  }

  used = async (team, type?, kind?) => (await this.bucket(team, type, kind))?.status?.allocated;
  /** For a bucket that no write was admitted into: the leader makes it in its own time. */
  async usedOnceShown(team) {
    await waitFor('the bucket', async () => (await this.used(team)) !== undefined);
    return this.used(team);
  }

  /** The items of a list come without their kind, which the other verbs need. */
  pods = async (ns) =>
    (await this.admin.list(PODS, { namespace: ns })).map((pod) => ({ ...typeMetaOf(PODS), ...pod }));
  claims = (ns) => this.admin.list(QUOTA_CLAIMS, { namespace: ns });
  nodeOf = (pod) =>
    waitFor(`${pod.metadata.name} to be bound`, async () => (await this.get(pod))?.spec.nodeName);

  async events(ns, reason) {
    const events = await this.admin.list(await this.resourceOf({ apiVersion: 'v1', kind: 'Event' }), {
      namespace: ns,
    });
    return events.filter((event) => event.reason === reason);
  }

  /** The sum over the replicas of the samples that start with this text. */
  async metric(prefix) {
    const texts = await Promise.all(
      this.sandbox.replicas
        .filter((one) => one.ready)
        .map(async (one) => (await fetch(one.metricsUrl)).text()),
    );
    const lines = texts
      .join('')
      .split('\n')
      .filter((line) => line.startsWith(prefix));
    return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  resolutions = (resolution) =>
    this.metric(`berth_existing_claim_resolutions_total{resolution="${resolution}"}`);

  kubectl(args, object?) {
    const { plane, processes } = this.sandbox;
    const own = [`--kubeconfig=${plane.kubeconfig}`, `--cache-dir=${processes.folder}/kubectl`];
    return run([this.binary('kubectl'), ...own, ...args], { input: object ? stringify(object) : '' });
  }

  berth(args, options?) {
    return run([...BERTH, ...args, `--kubeconfig=${this.sandbox.plane.kubeconfig}`], options);
  }
}

export const tally = (values) =>
  values.reduce((counts, value) => ({ ...counts, [value]: (counts[value] ?? 0) + 1 }), {});
