// Runs a test in Chainsaw's format against a sandbox.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseAllDocuments } from 'yaml';
import { messageOf } from '../../src/api/object.ts';
import { run, waitFor } from '../world.ts';
import { chainsawTest, TIMEOUTS } from './format.ts';
import { expand, mismatches } from './matching.ts';

/** Tries until `attempt` has nothing to complain of, and throws its last complaints if time runs out. */
async function poll(timeout, attempt) {
  for (const deadline = Date.now() + timeout; ; await sleep(50)) {
    const complaints = await attempt();
    if (complaints.length === 0) return;
    if (Date.now() > deadline) throw new Error(complaints.join('\n'));
  }
}

class Run {
  readonly created = [];

  constructor(
    readonly world,
    readonly folder,
    readonly namespace,
  ) {}

  get variables() {
    return { namespace: this.namespace };
  }

  documents({ file, resource }) {
    return resource
      ? [resource]
      : parseAllDocuments(readFileSync(join(this.folder, file), 'utf8')).map((one) => one.toJS());
  }

  async locate(object) {
    const resource = await this.world.resourceOf(object);
    const metadata = { ...(resource.namespaced && { namespace: this.namespace }), ...object.metadata };
    return { resource, object: { ...object, metadata } };
  }

  /** Sends until the outcome is as expected, or is one that a retry would not change. */
  async write({ expect, timeout }, retries, send) {
    await poll(timeout, async () => {
      const error = await send().then(
        () => null,
        (failure) => failure,
      );
      const variables = { ...this.variables, error: error && (error.detail ?? error.message) };
      const complaints = (expect ?? [{ check: { '($error)': null } }]).flatMap(({ check }) =>
        mismatches(check, null, variables),
      );
      if (complaints.length > 0 && !retries(error))
        throw new Error([...complaints, variables.error].join('\n'));
      return complaints;
    });
  }

  async writeEach(options, retries, send) {
    for (const document of this.documents(options)) {
      const { resource, object } = await this.locate(expand(document, this.variables));
      await this.write(options, retries, () => send(resource, object));
    }
  }

  #create = async (resource, object) =>
    this.created.push({ resource, ...(await this.world.admin.create(resource, object)).metadata });
  #patch = (resource, object) => this.world.admin.patch(resource, object.metadata, object);

  create = (options) => this.writeEach(options, (error) => error?.code === 429, this.#create);
  patch = (options) => this.writeEach(options, (error) => [409, 429].includes(error?.code), this.#patch);
  apply = (options) =>
    this.writeEach(options, Boolean, async (resource, object) =>
      ((await this.world.admin.get(resource, object.metadata)) ? this.#patch : this.#create)(
        resource,
        object,
      ),
    );

  async delete({ ref: { apiVersion, kind, ...metadata }, ...options }) {
    const { resource, object } = await this.locate({ apiVersion, kind, metadata });
    await this.write(
      options,
      () => false,
      () => this.world.admin.delete(resource, object.metadata),
    );
    if (!options.expect) await this.gone({ resource, ...object.metadata }, options.timeout);
  }

  gone = ({ resource, ...target }, timeout) =>
    waitFor(`${target.name} to go`, async () => !(await this.world.admin.get(resource, target)), { timeout });

  /** How each candidate differs from the document. */
  async differences(document) {
    const { apiVersion, kind, metadata = {}, ...rest } = document;
    const { name, namespace, labels } = expand(metadata, this.variables);
    const { resource, object } = await this.locate({
      apiVersion,
      kind,
      metadata: { name, ...(namespace && { namespace }) },
    });
    const labelSelector = Object.entries(labels ?? {})
      .map(([key, value]) => `${key}=${value}`)
      .join();
    const { admin } = this.world;
    const candidates = name
      ? [await admin.get(resource, object.metadata)]
      : await admin.list(resource, { ...object.metadata, query: { labelSelector } });
    return candidates
      .filter(Boolean)
      .map((candidate) => mismatches({ metadata, ...rest }, candidate, this.variables));
  }

  async expectEach(options, complain) {
    for (const document of this.documents(options))
      await poll(options.timeout, async () => complain(await this.differences(document), document));
  }

  assert = (options) =>
    this.expectEach(options, (all, { kind }) =>
      all.length === 0 ? [`no ${kind} was found`] : all.some((one) => one.length === 0) ? [] : all.flat(),
    );
  error = (options) =>
    this.expectEach(options, (all, { kind }) =>
      all.some((one) => one.length === 0) ? [`a ${kind} matches`] : [],
    );

  async wait({ apiVersion, kind, name, namespace, timeout, for: { condition, jsonPath } }) {
    const { resource, object } = await this.locate({
      apiVersion,
      kind,
      metadata: { name, ...(namespace && { namespace }) },
    });
    if (!condition && !jsonPath) return this.gone({ resource, ...object.metadata }, timeout);
    const goal = condition
      ? `condition=${condition.name}=${condition.value}`
      : `jsonpath=${jsonPath.path}=${jsonPath.value}`;
    const target = [resource.plural, resource.group].filter(Boolean).join('.');
    const { code, stderr } = await this.world.kubectl([
      'wait',
      `${target}/${name}`,
      '-n',
      namespace ?? this.namespace,
      `--for=${goal}`,
      `--timeout=${timeout}ms`,
    ]);
    if (code !== 0) throw new Error(stderr);
  }

  sleep = ({ duration }) => sleep(duration);

  async script({ content, check = { '($error)': null }, timeout }) {
    const { plane, processes } = this.world.sandbox;
    const PATH = dirname(this.world.binary('kubectl')) + delimiter + process.env.PATH;
    const env = { PATH, KUBECONFIG: plane.kubeconfig, NAMESPACE: this.namespace, HOME: processes.folder };
    const { code, stdout, stderr } = await run(['timeout', String(timeout / 1000), 'sh', '-c', content], {
      env,
      cwd: this.folder,
    });
    const complaints = mismatches(check, null, {
      ...this.variables,
      stdout,
      stderr,
      error: code === 0 ? null : `exit status ${code}`,
    });
    if (complaints.length > 0) throw new Error([...complaints, stdout, stderr].join('\n'));
  }
}

/** Throws at the first operation that fails. What the test created is deleted in reverse, whatever happens. */
export async function runChainsawTest(world, document, folder) {
  const parsed = chainsawTest.safeParse(document);
  if (!parsed.success) throw new Error(`not in the supported subset: ${messageOf(parsed.error)}`);
  const { steps, namespace = `chainsaw-${randomUUID().slice(0, 8)}` } = parsed.data.spec;
  const current = new Run(world, folder, await world.namespace(namespace, {}));
  try {
    for (const [i, step] of steps.entries()) {
      for (const [name, options] of step.try
        .flatMap(Object.entries)
        .filter(([key]) => key !== 'description')) {
        await current[name]({ ...options, timeout: options.timeout ?? TIMEOUTS[name] }).catch((cause) => {
          throw new Error(`step ${step.name ?? i + 1}, ${name}: ${cause.message}`, { cause });
        });
      }
    }
  } finally {
    for (const created of current.created.reverse()) {
      await world.admin.delete(created.resource, created, { propagationPolicy: 'Background' });
      if (created.resource.kind !== 'Namespace') await current.gone(created, TIMEOUTS.delete);
    }
    await world.remove({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
  }
}
