import type { Installation } from '../api/names.ts';
import type { KubeClient } from '../kube/client.ts';

/** One line of `berth doctor`. */
export interface Finding {
  status: 'ok' | 'warn' | 'fail';
  message: string;
  remedy?: string;
}

export type Check = (client: KubeClient, installation: Installation) => Promise<Finding[]>;

/** For one check. A cluster can have thousands of objects with one fault. */
export const MAX_FINDINGS = 20;

export const ok = (message: string): Finding => ({ status: 'ok', message });

export const fail = (message: string, remedy: string): Finding => ({ status: 'fail', message, remedy });

/** The findings, or if there are none, one that says all is well. */
export const orOk = (findings: Finding[], message: string): Finding[] =>
  findings.length > 0 ? findings : [ok(message)];
