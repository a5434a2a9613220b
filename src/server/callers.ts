import { readFileSync } from 'node:fs';
import type { Server, TLSSocket } from 'node:tls';
import { splitPem } from './x509.ts';

/** With an authority, only a caller that has a certificate from it gets past the TLS handshake. */
export function callerTrust(file: string | undefined) {
  if (file === undefined) return {};
  const ca = readFileSync(file, 'utf8');
  if (splitPem(ca).length === 0) throw new Error(`--client-ca: ${file} holds no PEM certificate`);
  return { ca, requestCert: true, rejectUnauthorized: true };
}

/** A cluster's own authority also signs every kubelet's certificate, so the API server is told by its common name. */
export function allowOnly(server: Server, commonNames: readonly string[]): void {
  server.prependListener('secureConnection', (socket: TLSSocket) => {
    const names = socket.getPeerX509Certificate()?.subject.split('\n') ?? [];
    if (!commonNames.some((name) => names.includes(`CN=${name}`))) socket.destroy();
  });
}
