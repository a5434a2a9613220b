// Kubeconfig files, read and merged as client-go's clientcmd does.
import { readFileSync } from 'node:fs';
import { dirname, resolve, sep } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { parseDocument, type Document } from 'yaml';
import { z } from 'zod';
import { messageOf, stringMap } from '../api/object.ts';

// Go reads null and empty text as it does a missing field, and tools write all three.
const optional = <T extends z.ZodType>(schema: T) =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional());
export const optionalText = optional(z.string());
const flag = optional(z.union([z.boolean(), z.stringbool()]));
const list = <T extends z.ZodType>(item: T) => optional(z.array(item)).transform((items) => items ?? []);
const base64 = optional(z.string().transform((data) => Buffer.from(data, 'base64').toString()));

/** A relative path starts at the folder of the file that has it. */
const pathFrom = (file: string) => optional(z.string().transform((path) => resolve(dirname(file), path)));

const clusterIn = (file: string) =>
  z.object({
    server: z.string('is required').min(1, 'is required'),
    'certificate-authority': pathFrom(file),
    'certificate-authority-data': base64,
    'insecure-skip-tls-verify': flag,
    'tls-server-name': optionalText,
    'proxy-url': optionalText,
    'disable-compression': flag,
    extensions: list(z.object({ name: z.string(), extension: z.unknown() })),
  });
export type Cluster = z.infer<ReturnType<typeof clusterIn>>;

const execIn = (file: string) =>
  z.object({
    apiVersion: z.enum(['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1']),
    // A bare name is looked up on PATH.
    command: z.string().transform((name) => (name.includes(sep) ? resolve(dirname(file), name) : name)),
    args: list(z.string()),
    env: list(z.object({ name: z.string(), value: optionalText })),
    installHint: optionalText,
    interactiveMode: optional(z.enum(['Never', 'IfAvailable', 'Always'])),
    provideClusterInfo: flag,
  });
export type ExecConfig = z.infer<ReturnType<typeof execIn>>;

const userIn = (file: string) =>
  z
    .object({
      'client-certificate': pathFrom(file),
      'client-certificate-data': base64,
      'client-key': pathFrom(file),
      'client-key-data': base64,
      token: optionalText,
      tokenFile: pathFrom(file),
      username: optionalText,
      password: optionalText,
      as: optionalText,
      'as-uid': optionalText,
      'as-groups': list(z.string()),
      'as-user-extra': optional(z.record(z.string(), z.array(z.string()))),
      exec: optional(execIn(file)),
      'auth-provider': optional(z.object({ name: z.string(), config: optional(stringMap) })),
    })
    .refine(
      (user) =>
        user.as ?? !(user['as-uid'] ?? user['as-groups'][0] ?? Object.keys(user['as-user-extra'] ?? {})[0]),
      { path: ['as'], error: 'is required with as-uid, as-groups or as-user-extra' },
    );
export type User = Partial<z.infer<ReturnType<typeof userIn>>>;

const context = z.object({ cluster: optionalText, user: optionalText, namespace: optionalText });

/** Only the entries that are used are checked, so a mistake in another does no harm. */
const entries = list(z.looseObject({ name: optionalText }));
const contents = z.object({
  'current-context': optionalText,
  clusters: entries,
  contexts: entries,
  users: entries,
});

export interface KubeconfigFile extends z.infer<typeof contents> {
  path: string;
  document: Document;
}

export function readKubeconfig(path: string): KubeconfigFile {
  try {
    const document = parseDocument(legacyHookDecode(readFileSync(path)), { merge: true, uniqueKeys: false });
    // The later lines of a YAML error quote the file, which holds secrets.
    if (document.errors[0]) throw new Error(document.errors[0].message.replace(/:?\n[^]*/, ''));
    return { path, document, ...contents.parse(document.toJS() ?? {}) };
  } catch (error) {
    throw new Error(`cannot read the kubeconfig ${path}: ${messageOf(error)}`, { cause: error });
  }
}

export interface Entry<T> {
  value: T;
  file: KubeconfigFile;
  /** Its place in that file's list. */
  index: number;
}

/** The first file that has an entry of the name gives all of it. */
const finderOf =
  <T>(kind: 'cluster' | 'context' | 'user', schemaIn: (file: string) => z.ZodType<T>) =>
  (files: readonly KubeconfigFile[], name: string | undefined): Entry<T> | undefined => {
    for (const file of files) {
      const index = file[`${kind}s`].findIndex((entry) => entry.name === name);
      if (index < 0) continue;
      const { data, error } = schemaIn(file.path).safeParse(file[`${kind}s`][index]?.[kind] ?? {});
      if (error) throw new Error(`the ${kind} "${name ?? ''}" in ${file.path}: ${messageOf(error)}`);
      return { value: data, file, index };
    }
    return undefined;
  };

export const findContext = finderOf('context', () => context);
export const findCluster = finderOf('cluster', clusterIn);
export const findUser = finderOf('user', userIn);

/** PEM that a kubeconfig gives either in place or as a file. */
export const pemOf = (data: string | undefined, file: string | undefined): string | undefined =>
  data ?? (file === undefined ? undefined : readFileSync(file, 'utf8'));
