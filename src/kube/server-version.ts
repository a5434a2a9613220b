import { z } from 'zod';
import type { KubeClient } from './client.ts';

/** The minor versions of Kubernetes 1 that the tests run on. */
const SUPPORTED = { oldest: 33, newest: 34 };
export const SUPPORTED_RANGE = `1.${SUPPORTED.oldest} to 1.${SUPPORTED.newest}`;

const part = z.string().optional();
const versionInfo = z.object({
  gitVersion: part,
  major: part,
  minor: part,
  emulationMajor: part,
  emulationMinor: part,
  minCompatibilityMajor: part,
  minCompatibilityMinor: part,
});

/** A version that the server does not report is absent. */
export interface ServerVersion {
  binary?: string;
  emulation?: string;
  minCompatibility?: string;
  /** What the server behaves as: the emulated version, where there is one. */
  effective?: string;
  skew: 'supported' | 'older' | 'newer' | 'unknown';
}

/** Managed clusters report minor versions such as `34+`. */
function release(major: string | undefined, minor: string | undefined): string | undefined {
  const numbers = [major, minor].map((text) => parseInt(text ?? ''));
  return numbers.some(Number.isNaN) ? undefined : numbers.join('.');
}

export function parseServerVersion(body: unknown): ServerVersion {
  const info = versionInfo.parse(body);
  const [, taggedMajor, taggedMinor] = /^v?(\d+)\.(\d+)/.exec(info.gitVersion ?? '') ?? [];
  const binary = release(info.major, info.minor) ?? release(taggedMajor, taggedMinor);
  const emulation = release(info.emulationMajor, info.emulationMinor);
  const minCompatibility = release(info.minCompatibilityMajor ?? info.major, info.minCompatibilityMinor);
  const effective = emulation ?? binary;
  const [major = 0, minor = 0] = effective?.split('.').map(Number) ?? [];
  const known =
    major > 1 || minor > SUPPORTED.newest ? 'newer' : minor < SUPPORTED.oldest ? 'older' : 'supported';
  return {
    binary,
    emulation,
    minCompatibility,
    effective,
    skew: effective === undefined ? 'unknown' : known,
  };
}

export const readServerVersion = async (client: KubeClient): Promise<ServerVersion> =>
  parseServerVersion((await client.getPath('/version')) ?? {});

export function describeSkew({ effective, skew }: ServerVersion): string {
  if (effective === undefined) return 'the server does not say which Kubernetes it is';
  return `Kubernetes ${effective} is ${skew === 'supported' ? 'within' : `${skew} than`} the supported range, ${SUPPORTED_RANGE}`;
}
