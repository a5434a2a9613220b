// Kubernetes' protocol for credential plugins, `client.authentication.k8s.io`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { z } from 'zod';
import { jsonObject, messageOf, parseJson } from '../api/object.ts';
import { optionalText, type Cluster, type ExecConfig } from './kubeconfig.ts';

const KIND = 'ExecCredential';

/** The cluster's extension of this name is for the plugin. */
const EXTENSION = 'client.authentication.k8s.io/exec';

const status = z
  .object({
    token: optionalText,
    clientCertificateData: optionalText,
    clientKeyData: optionalText,
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  })
  .refine((one) => one.token ?? one.clientCertificateData, 'has neither a token nor a certificate')
  .refine((one) => !one.clientCertificateData === !one.clientKeyData, 'needs both a certificate and its key');

interface PluginContext {
  cluster: Cluster;
  /** The cluster's authority, as PEM. */
  ca?: string;
  env: NodeJS.ProcessEnv;
}

const clusterInfoOf = ({ cluster, ca }: PluginContext) => ({
  server: cluster.server,
  'tls-server-name': cluster['tls-server-name'],
  'insecure-skip-tls-verify': cluster['insecure-skip-tls-verify'],
  'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
  'proxy-url': cluster['proxy-url'],
  'disable-compression': cluster['disable-compression'],
  config: cluster.extensions.find(({ name }) => name === EXTENSION)?.extension ?? null,
});

/** The plugin shares standard error, for its prompts, and standard input if that is a terminal. */
async function outputOf(exec: ExecConfig, context: PluginContext): Promise<string> {
  const { apiVersion, command, args, interactiveMode, provideClusterInfo, installHint } = exec;
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive)
    throw new Error('its interactiveMode is Always, and standard input is not a terminal');
  const spec = { cluster: provideClusterInfo ? clusterInfoOf(context) : undefined, interactive };
  const env = {
    ...context.env,
    ...Object.fromEntries(exec.env.map(({ name, value = '' }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ kind: KIND, apiVersion, spec }),
  };
  const child = spawn(command, args, { env, stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'] });
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((cause: unknown) => {
    if (!messageOf(cause).endsWith('ENOENT')) throw cause;
    throw new Error(`it was not found; ${installHint?.trim().replace(/\s+/g, ' ') ?? 'install it'}`, {
      cause,
    });
  });
  if (child.exitCode !== 0)
    throw new Error(`it ended with ${child.signalCode ?? `exit code ${String(child.exitCode)}`}`);
  return output;
}

export async function runExecPlugin(
  exec: ExecConfig,
  context: PluginContext,
): Promise<z.infer<typeof status>> {
  try {
    // The output is never quoted in an error, as it may hold a secret.
    const output = parseJson(jsonObject, await outputOf(exec, context));
    if (!output) throw new Error(`it did not print an ${KIND} as JSON`);
    return z.object({ apiVersion: z.literal(exec.apiVersion), status }).parse(output).status;
  } catch (cause) {
    throw new Error(`the credential plugin ${exec.command} failed: ${messageOf(cause)}`, { cause });
  }
}
