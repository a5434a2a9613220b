import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Server, TLSSocket } from 'node:tls';
import { splitPem } from './x509.ts';

export interface CallerTrust {
  ca?: string;
  requestCert?: true;
  rejectUnauthorized?: true;
}

/**
 * TLS options for `--client-ca`: only a caller with a certificate from that authority completes the
 * handshake.
 */
export function callerTrust(file: string | undefined): CallerTrust {
  if (file === undefined) return {};
  const ca = readFileSync(file, 'utf8');
  if (splitPem(ca).length === 0) throw new Error(`--client-ca: ${file} holds no PEM certificate`);
  // TLS would pass over a certificate that it cannot parse, and then trust nobody.
  for (const pem of splitPem(ca)) new X509Certificate(pem);
  return { ca, requestCert: true, rejectUnauthorized: true };
}

/**
 * Drops connections whose client certificate has none of these common names. The cluster's CA also signs
 * kubelets' certificates, so the CA alone does not identify the API server.
 */
export function allowOnly(server: Server, commonNames: readonly string[]): void {
  server.prependListener('secureConnection', (socket: TLSSocket) => {
    const names = socket.getPeerX509Certificate()?.subject.split('\n') ?? [];
    if (!commonNames.some((name) => names.includes(`CN=${name}`))) socket.destroy();
  });
}
