// The certificate Secret less its keys, and a Secret of that shape with new ones. No code of Berth's takes part.
import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { Extension, X509Certificate, X509CertificateGenerator } from '@peculiar/x509';

const KEY_ENCODINGS = { 'PRIVATE KEY': 'pkcs8', 'EC PRIVATE KEY': 'sec1' };
const base64 = (data) => Buffer.from(data).toString('base64');

function shapeOfPem(pem) {
  const labels = [...pem.matchAll(/-----BEGIN (.+)-----/g)].map(([, label]) => label);
  if (labels.length !== 1) throw new Error(`expected one PEM block, and found ${labels.length}`);
  if (labels[0] !== 'CERTIFICATE') return { encoding: KEY_ENCODINGS[labels[0]] };
  const { subject, issuer, notBefore, notAfter, publicKey, signatureAlgorithm, extensions } =
    new X509Certificate(pem);
  return {
    subject,
    issuer,
    notBefore,
    notAfter,
    algorithm: { ...publicKey.algorithm, hash: signatureAlgorithm.hash.name },
    extensions: extensions.map(({ type, critical, value }) => ({ type, critical, der: base64(value) })),
  };
}

export function shapeOfSecret({ metadata: { namespace, name }, type, data }) {
  const pems = Object.entries(data).map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]);
  const shapes = pems.map(([key, pem]) => [key, shapeOfPem(pem)]);
  return { namespace, name, type, data: Object.fromEntries(shapes) };
}

async function makePair({ algorithm, extensions, notBefore, notAfter, ...names }, { encoding }, signer?) {
  const { publicKey, privateKey } = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const certificate = await X509CertificateGenerator.create({
    ...names,
    notBefore: new Date(notBefore),
    notAfter: new Date(notAfter),
    publicKey,
    signingKey: signer ?? privateKey,
    signingAlgorithm: algorithm,
    extensions: extensions.map(
      ({ type, critical, der }) => new Extension(type, critical, Buffer.from(der, 'base64')),
    ),
  });
  const key = KeyObject.from(privateKey).export({ type: encoding, format: 'pem' });
  return { cert: `${certificate.toString('pem')}\n`, key, privateKey };
}

export async function secretOfShape({ namespace, name, type, data }) {
  const authority = await makePair(data['ca.crt'], data['ca.key']);
  const serving = await makePair(data['tls.crt'], data['tls.key'], authority.privateKey);
  return {
    metadata: { namespace, name, resourceVersion: '1' },
    type,
    data: {
      'ca.crt': base64(authority.cert),
      'ca.key': base64(authority.key),
      'tls.crt': base64(serving.cert),
      'tls.key': base64(serving.key),
    },
  };
}
