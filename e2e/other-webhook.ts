import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { createAuthority, issue } from '../src/server/x509.ts';
import { pod } from '../test/builders.ts';
import { waitFor } from './world.ts';

/** Registers somebody else's webhook on the pods, or another `resource`, of namespaces with these labels. `respond` gives the fields of its response, or a promise of them. */
export async function addWebhook(
  t,
  world,
  phase: 'Mutating' | 'Validating',
  matchLabels,
  respond,
  {
    operations = ['CREATE'],
    resource = { apiGroups: [''], resources: ['pods'] },
    name = `zzzz-${Object.values(matchLabels).join('-')}`,
  } = {},
) {
  const validity = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 3_600_000) };
  const authority = await createAuthority('other', validity);
  const server = createServer(
    await issue(authority, 'CN=other', ['127.0.0.1'], validity),
    async (incoming, outgoing) => {
      const { request, ...review } = await json(incoming);
      const { patch, ...fields } = (await respond(request)) ?? {};
      const patched = patch && {
        patchType: 'JSONPatch',
        patch: Buffer.from(JSON.stringify(patch)).toString('base64'),
      };
      const response = {
        uid: request.uid,
        allowed: true,
        warnings: ['other webhook'],
        ...fields,
        ...patched,
      };
      outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...review, response }));
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());
  await world.apply({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${phase}WebhookConfiguration`,
    metadata: { name },
    webhooks: [
      {
        name: 'other.example.com',
        clientConfig: {
          url: `https://127.0.0.1:${server.address().port}`,
          caBundle: Buffer.from(authority.cert).toString('base64'),
        },
        rules: [{ ...resource, apiVersions: ['v1'], operations }],
        namespaceSelector: { matchLabels },
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
      },
    ],
  });
}

/** Registers a mutating webhook that sees each removal of a pod's last gate in a team, and waits until it is called. */
export async function interceptReleases(t, world, team, respond) {
  const isRelease = ({ object, oldObject }) =>
    oldObject?.spec.schedulingGates && !object.spec.schedulingGates;
  const onRequest = (request) => (isRelease(request) ? respond(request) : undefined);
  await addWebhook(t, world, 'Mutating', { team }, onRequest, { operations: ['CREATE', 'UPDATE'] });
  await waitFor('the other webhook', async () => {
    const { warnings } = await world.create(pod(team, 'probe'), { query: { dryRun: 'All' } });
    return warnings.includes('other webhook');
  });
}
