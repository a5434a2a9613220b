// The checks of `berth doctor` that ask whether Berth is installed and running.
import { z } from 'zod';
import { crdOf } from '../api/crd.ts';
import { CLAIM_POLICIES, GRANT_POLICIES } from '../api/creation-policy.ts';
import { KINDS } from '../api/kinds.ts';
import { metadataOf, valueAt } from '../api/object.ts';
import { certificateSecretName, generatedName } from '../api/permissions.ts';
import {
  CRDS,
  LEASES,
  MUTATING_CONFIGURATIONS,
  parseTypeMeta,
  resourceName,
  SECRETS,
  VALIDATING_CONFIGURATIONS,
} from '../api/resource.ts';
import { canonicalJson } from '../api/text.ts';
import { actionsOf, deniedActions, serviceAccountUser } from '../kube/access.ts';
import { describeAction, ignoreCodes, ruleFor } from '../kube/api-error.ts';
import { METADATA_LIST } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import { listIfServed } from '../kube/list.ts';
import { describeSkew, readServerVersion, SUPPORTED_RANGE } from '../kube/server-version.ts';
import { CONTESTED } from '../registration/contest.ts';
import { configuration } from '../registration/webhook-configuration.ts';
import { expiryOf } from '../server/renewal.ts';
import { neededActions } from '../server/self-check.ts';
import { splitPem } from '../server/x509.ts';
import { fail, ok, orOk, type Check, type Finding } from './finding.ts';

const REINSTALL = "run helm upgrade with this release's chart";

export const checkVersion: Check = async (client) => {
  const server = await readServerVersion(client);
  const message = describeSkew(server);
  if (server.skew === 'supported') return [ok(message)];
  if (server.skew === 'older') return [fail(message, `upgrade the cluster to Kubernetes ${SUPPORTED_RANGE}`)];
  return [
    {
      status: 'warn',
      message,
      remedy: 'Berth is untested there; run the scenarios in e2e/ on it, or upgrade Berth',
    },
  ];
};

export const checkCrds: Check = async (client) => {
  const schemaOf = (crd: unknown) => canonicalJson(valueAt(crd, ['spec', 'versions', 0, 'schema']));
  const findings: Finding[] = [];
  for (const kind of KINDS) {
    const name = resourceName(kind);
    const stored = await client.get(CRDS, { name });
    if (!stored) findings.push(fail(`${name} is not installed`, REINSTALL));
    else if (schemaOf(stored) !== schemaOf(crdOf(kind)))
      findings.push(fail(`${name} is not this release's`, REINSTALL));
  }
  return orOk(findings, `all ${KINDS.length} are installed and current`);
};

export const checkPermissions: Check = async (client, installation) => {
  const withTrigger = z.object({ spec: CLAIM_POLICIES.spec.pick({ trigger: true, disabled: true }) });
  const actions = neededActions(installation);
  for (const kind of [CLAIM_POLICIES, GRANT_POLICIES]) {
    for (const { spec } of await listIfServed(client, kind, withTrigger)) {
      const served = !spec.disabled && (await discover(client, parseTypeMeta(spec.trigger)));
      if (served)
        actions.push(
          ...actionsOf([
            { apiGroups: [served.group], resources: [served.plural], verbs: ['get', 'list', 'watch'] },
          ]),
        );
    }
  }
  const user = serviceAccountUser(installation);
  const denied = await deniedActions(client, actions, user);
  const findings = denied.map((action) =>
    fail(
      `${user.username} may not ${describeAction(action)}`,
      `add the rule ${ruleFor(action)} to its ${action.namespace ? 'Role' : 'ClusterRole'}`,
    ),
  );
  return orOk(findings, `${user.username} has all that it needs`);
};

const WEEK = 7 * 86_400_000;

function judgeExpiry(what: string, base64: unknown, remedy: string): Finding {
  const pems = splitPem(Buffer.from(typeof base64 === 'string' ? base64 : '', 'base64').toString());
  if (pems.length === 0) return fail(`${what} holds no certificate`, remedy);
  const expiry = Math.max(...pems.map(expiryOf));
  const message = `${what} ${expiry < Date.now() ? 'expired at' : 'is valid until'} ${new Date(expiry).toISOString()}`;
  if (expiry < Date.now()) return fail(message, remedy);
  return expiry - Date.now() < WEEK ? { status: 'warn', message, remedy } : ok(message);
}

export const checkCertificates: Check = async (client, { name, namespace }) => {
  const remedy =
    "see Berth's log, or cert-manager's, for why it was not written or renewed, or what keeps overwriting it";
  const findings: Finding[] = [];
  for (const kind of [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS]) {
    const stored = await client.get(kind, { name });
    const bundle = stored && configuration.parse(stored).webhooks[0]?.clientConfig.caBundle;
    findings.push(
      stored
        ? judgeExpiry(`the caBundle of ${kind.kind} ${name}`, bundle, remedy)
        : fail(`there is no ${kind.kind} ${name}`, REINSTALL),
    );
  }
  const secret = await ignoreCodes(
    client.get(SECRETS, { namespace, name: certificateSecretName(name) }),
    403,
  );
  return secret
    ? [...findings, judgeExpiry('the serving certificate', valueAt(secret, ['data', 'tls.crt']), remedy)]
    : findings;
};

export const checkConfigurations: Check = async (client, { name, namespace }) => {
  const remedy = `make it leave Berth's webhook configurations alone, then run kubectl rollout restart -n ${namespace} deployment/${name}`;
  const findings: Finding[] = [];
  for (const kind of [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS]) {
    const editors = valueAt(await client.get(kind, { name }), ['metadata', 'annotations', CONTESTED]);
    if (typeof editors === 'string')
      findings.push(
        fail(
          `${editors} keeps editing ${kind.kind} ${generatedName(kind, name)}, and Berth has backed off`,
          remedy,
        ),
      );
  }
  return orOk(findings, 'nothing keeps editing the generated ones');
};

export const checkWebhookOrder: Check = async (client, { name }) => {
  const own = generatedName(MUTATING_CONFIGURATIONS, name);
  const findings = (await client.list(MUTATING_CONFIGURATIONS, { accept: METADATA_LIST }))
    .map((one) => metadataOf(one).name)
    .filter((other) => other > own)
    .map((other): Finding => ({
      status: 'warn',
      message: `MutatingWebhookConfiguration ${other} runs after Berth's, so a pod to which it adds a device cannot be queued or steered`,
      remedy: `if it adds devices, give it a name that sorts before ${own}`,
    }));
  return orOk(findings, "Berth's mutating webhooks run last");
};

/** Long enough that a difference between this machine's clock and the leader's seldom matters. */
const LEASE_SILENCE = 60_000;

export function isHeld(lease: unknown): boolean {
  const [holder, renewed] = ['holderIdentity', 'renewTime'].map((field) => valueAt(lease, ['spec', field]));
  return (
    typeof holder === 'string' && holder !== '' && Date.now() - Date.parse(String(renewed)) < LEASE_SILENCE
  );
}

export const checkLeader: Check = async (client, installation) => {
  if (isHeld(await client.get(LEASES, installation))) return [ok('a replica is leading')];
  return [
    {
      status: 'warn',
      message: 'no replica is leading, so statuses may be out of date, and queued pods stand still',
      remedy: "if that lasts, see the replicas' logs",
    },
  ];
};
