import { readFileSync } from 'node:fs';
import type { Server, TLSSocket } from 'node:tls';
import { splitPem } from './x509.ts';

/**
 * TLS options for `--client-ca`: only a caller with a certificate from that authority completes the
 * handshake.
 */
export function callerTrust(file: string | undefined) {
  if (file === undefined) return {};
  const ca = readFileSync(file, 'utf8');
  if (splitPem(ca).length === 0) throw new Error(`--client-ca: ${file} holds no PEM certificate`);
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
