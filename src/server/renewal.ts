import { createPrivateKey, randomUUID, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { createAuthority, issue, splitPem, type KeyPair, type Validity } from './x509.ts';

/** What the Secret holds. `bundle` has the newest authority first, and `authorityKey` is that one's. */
export interface Credentials {
  bundle: string;
  authorityKey: string;
  serving: KeyPair;
}

export interface RenewalOptions {
  hosts: readonly string[];
  /** The lifetime, in milliseconds, of a CA and of the certificate that it signs. */
  lifetime: number;
}

export const expiryOf = (pem: string): number => Date.parse(new X509Certificate(pem).validTo);

/** Backdated, in case the API server's clock is behind. */
const validUntil = (notAfter: number, now: number): Validity => ({
  notBefore: new Date(now - 5 * 60_000),
  notAfter: new Date(notAfter),
});

const newAuthority = (now: number, lifetime: number) =>
  createAuthority(`berth-ca-${randomUUID().slice(0, 8)}`, validUntil(now + lifetime, now));

const newServing = (authority: KeyPair, hosts: readonly string[], now: number) =>
  issue(authority, 'CN=berth', hosts, validUntil(expiryOf(authority.cert), now));

function hasMatchingKeys({ bundle, authorityKey, serving }: Credentials): boolean {
  try {
    const pairs = [{ cert: bundle, key: authorityKey }, serving];
    return pairs.every(({ cert, key }) => new X509Certificate(cert).checkPrivateKey(createPrivateKey(key)));
  } catch {
    return false;
  }
}

/**
 * Returns the next step of certificate rotation, or `undefined` if none is due. When the CA has a third of
 * its life left, a new CA joins the bundle. The new CA signs the serving certificate only halfway from then
 * to the old one's expiry, so API servers trust it long before any replica presents it.
 */
export async function renew(
  current: Credentials | undefined,
  { hosts, lifetime }: RenewalOptions,
  now: number,
) {
  if (!current || !hasMatchingKeys(current) || expiryOf(current.bundle) <= now) {
    const authority = await newAuthority(now, lifetime);
    return {
      bundle: authority.cert,
      authorityKey: authority.key,
      serving: await newServing(authority, hosts, now),
    };
  }
  const [newest = '', ...older] = splitPem(current.bundle);
  const trusted = [newest, ...older.filter((pem) => expiryOf(pem) > now)].join('');
  if (expiryOf(newest) - now < lifetime / 3) {
    const successor = await newAuthority(now, lifetime);
    return { ...current, bundle: successor.cert + trusted, authorityKey: successor.key };
  }

  const serving = new X509Certificate(current.serving.cert);
  const handover = (expiryOf(newest) - lifetime + expiryOf(current.serving.cert)) / 2;
  const superseded = !serving.verify(new X509Certificate(newest).publicKey) && now >= handover;
  const misnamed = hosts.some((host) => !(isIP(host) ? serving.checkIP(host) : serving.checkHost(host)));
  if (superseded || misnamed) {
    return { ...current, serving: await newServing({ cert: newest, key: current.authorityKey }, hosts, now) };
  }
  return trusted === current.bundle ? undefined : { ...current, bundle: trusted };
}
