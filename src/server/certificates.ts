import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Installation } from '../api/names.ts';
import { metadata, stringMap, type JsonObject } from '../api/object.ts';
import { certificateSecretName } from '../api/permissions.ts';
import { SECRETS } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { renew, type Credentials, type RenewalOptions } from './renewal.ts';
import type { KeyPair } from './x509.ts';

/** Where the serving certificate comes from. `load` is called once a `period`, and throws if it has no usable pair. */
export interface CertificateSource {
  period: number;
  load(): Promise<KeyPair>;
  /**
   * Writes the caBundle into the webhook configurations, if this source manages it. Returns false if it
   * should be called again soon.
   */
  publish(): Promise<boolean>;
}

/**
 * Reads a mounted Secret. It polls, because the kubelet updates a Secret by swapping a symlink, which a file
 * watch would miss.
 */
export function fromDirectory(directory: string): CertificateSource {
  const read = (name: string) => readFile(join(directory, name), 'utf8');
  let usable: KeyPair | undefined;
  return {
    period: 1000,
    async load() {
      const pair = { cert: await read('tls.crt'), key: await read('tls.key') };
      if (pair.cert === usable?.cert && pair.key === usable.key) return usable;
      createSecureContext(pair);
      return (usable = pair);
    },
    publish: () => Promise.resolve(true),
  };
}

/** One load may renew the authority, then the serving certificate, then the bundle, and lose a race for each. */
const MAX_WRITES = 6;

/** Checking keys and signatures takes milliseconds, so an unchanged Secret is checked no more often than this. */
const LONGEST_UNCHECKED = 600_000;

const secret = z.object({ metadata, data: stringMap.default({}) });
const encode = (text: string) => Buffer.from(text).toString('base64');

function readSecret(object: JsonObject): Credentials {
  const { data } = secret.parse(object);
  const field = (key: string) => Buffer.from(data[key] ?? '', 'base64').toString();
  return {
    bundle: field('ca.crt'),
    authorityKey: field('ca.key'),
    serving: { cert: field('tls.crt'), key: field('tls.key') },
  };
}

/**
 * Berth's own CA and serving certificate, kept in a Secret. Any replica may renew them; a conflict means that
 * another just did.
 */
export function selfManaged(
  client: KubeClient,
  clock: Clock,
  installation: Installation,
  options: RenewalOptions,
  inject: (bundle: string) => Promise<boolean>,
): CertificateSource {
  const target = { namespace: installation.namespace, name: certificateSecretName(installation.name) };
  // Each step of a rotation has a sixth of the lifetime or more in which to happen.
  const checkPeriod = Math.min(options.lifetime / 60, LONGEST_UNCHECKED);
  let checked: { credentials: Credentials; at: number } | undefined;

  const load = async (writes = 0): Promise<KeyPair> => {
    const stored = await client.get(SECRETS, target);
    const current = stored && readSecret(stored);
    const now = clock.now();
    if (
      checked &&
      isDeepStrictEqual(current, checked.credentials) &&
      Math.abs(now - checked.at) < checkPeriod
    )
      return checked.credentials.serving;
    const next = await renew(current, options, now);
    if (!next && current) {
      checked = { credentials: current, at: now };
      return current.serving;
    }
    if (writes === MAX_WRITES)
      throw new Error(
        `Secret ${target.namespace}/${target.name} still needs renewal after ${writes} writes; something else may be changing it`,
      );
    const fields = {
      'ca.crt': next?.bundle,
      'ca.key': next?.authorityKey,
      'tls.crt': next?.serving.cert,
      'tls.key': next?.serving.key,
    };
    const data = Object.fromEntries(Object.entries(fields).map(([key, text]) => [key, encode(text ?? '')]));
    const resourceVersion = stored && secret.parse(stored).metadata.resourceVersion;
    const object = { metadata: { ...target, resourceVersion }, type: 'kubernetes.io/tls', data };
    await ignoreCodes(stored ? client.update(SECRETS, object) : client.create(SECRETS, object), 409);
    return load(writes + 1);
  };
  return {
    period: Math.min(checkPeriod, 5000),
    load: () => load(),
    publish: () => inject(checked?.credentials.bundle ?? ''),
  };
}
