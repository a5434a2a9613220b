import { z } from 'zod';
import { PHASES } from '../admission/admit.ts';
import { LABELS } from '../api/keys.ts';
import { exemptNamespaces, GROUP, type Installation } from '../api/names.ts';
import { metadata, type JsonObject } from '../api/object.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { kindKey, POD, PODS, type Resource } from '../api/resource.ts';
import type { LabelSelector } from '../api/selector.ts';
import { canonicalJson, digest } from '../api/text.ts';
import { JOBS } from '../api/workload-marks.ts';
import { fromBerth, UNDOES_JOB_CHANGES } from './match-conditions.ts';
import type { MergedHook } from './merging.ts';

const clientConfig = z.object({
  url: z.string().optional(),
  service: z.object({ name: z.string(), namespace: z.string(), port: z.number().optional() }).optional(),
  caBundle: z.string().optional(),
});
export type ClientConfig = z.infer<typeof clientConfig>;

export const configuration = z.object({
  metadata,
  webhooks: z.array(z.looseObject({ name: z.string(), clientConfig })).default([]),
});

export const atPath = ({ url, service, caBundle }: ClientConfig, path: string): JsonObject => ({
  caBundle,
  ...(url === undefined ? { service: { ...service, path } } : { url: new URL(path, url).href }),
});

export const ruleOn = (
  resource: Resource,
  subresources: readonly string[],
  operations = ['CREATE', 'UPDATE'],
) => ({
  apiGroups: [resource.group],
  apiVersions: [resource.version],
  resources: subresources.map((name) => (name ? `${resource.plural}/${name}` : resource.plural)),
  operations,
});

export const COMMON = { admissionReviewVersions: ['v1'], sideEffects: 'NoneOnDryRun', timeoutSeconds: 10 };

function governedNamespaces(selector: LabelSelector | undefined, installation: Installation): LabelSelector {
  const exempt = {
    key: 'kubernetes.io/metadata.name',
    operator: 'NotIn' as const,
    values: exemptNamespaces(installation),
  };
  return { ...selector, matchExpressions: [...(selector?.matchExpressions ?? []), exempt] };
}

/**
 * A webhook that matches only the dry run from `probe`. Berth answers it with a warning, which shows that
 * this configuration has taken effect.
 */
export const probeWebhook = (target: ClientConfig, name: string, label: string): JsonObject => ({
  ...COMMON,
  name: `probe.${GROUP}`,
  clientConfig: atPath(target, `/probe/${name}`),
  rules: [ruleOn(GRANTS, [''], ['CREATE'])],
  objectSelector: { matchLabels: { [LABELS.probe]: label } },
  failurePolicy: 'Ignore',
});

export function webhooksOf(
  hooks: readonly MergedHook[],
  target: ClientConfig,
  installation: Installation,
): JsonObject[] {
  const names = new Set<string>();
  return hooks.map(({ phase, resource, subresources, selector, condition }) => {
    const namespaceSelector = governedNamespaces(selector, installation);
    // The API server puts the webhook's name in every refusal, so the first webhook for a resource gets a
    // readable name with no hash.
    const plain = phase === 'advise' || phase === 'require' ? `${resource.plural}.${phase}` : resource.plural;
    const name = names.has(plain)
      ? `${plain}.${digest(canonicalJson([phase, kindKey(resource), namespaceSelector]), 8)}`
      : plain;
    names.add(name);
    return {
      ...COMMON,
      name: `${name}.${GROUP}`,
      clientConfig: atPath(target, `/${phase}`),
      rules: [ruleOn(resource, subresources)],
      namespaceSelector,
      matchConditions: [
        { name: 'governed', expression: condition },
        // Before it starts a group, the queue tries each release as a dry run. That asks the other webhooks, not Berth's.
        ...(kindKey(resource) === POD
          ? [
              {
                name: 'not-berths-own-dry-run',
                expression: `!(${fromBerth(installation)} && request.?dryRun.orValue(false))`,
              },
            ]
          : []),
      ],
      failurePolicy: PHASES[phase].failsClosed ? 'Fail' : 'Ignore',
      ...(phase === 'mutate' && { reinvocationPolicy: 'IfNeeded' }),
    };
  });
}

/**
 * A Binding has none of its pod's spec, so this webhook cannot be limited to GPU pods. It therefore has a
 * short timeout, and is registered only while there is a LocalityPolicy, or an enforcing profile with a `topology`.
 */
export const bindingWebhook = (
  target: ClientConfig,
  installation: Installation,
  selector?: LabelSelector,
): JsonObject => ({
  ...COMMON,
  name: `bindings.${GROUP}`,
  clientConfig: atPath(target, '/bind'),
  rules: [ruleOn(PODS, ['binding'], ['CREATE'])],
  namespaceSelector: governedNamespaces(selector, installation),
  failurePolicy: 'Ignore',
  reinvocationPolicy: 'IfNeeded',
  timeoutSeconds: 1,
});

/** Lets the manifest of a Job that Berth changed be applied again. It is there whatever has become of the policies. */
export const changedJobsWebhook = (target: ClientConfig, installation: Installation): JsonObject => ({
  ...COMMON,
  name: `changed-jobs.${GROUP}`,
  clientConfig: atPath(target, '/mutate'),
  rules: [ruleOn(JOBS, [''], ['UPDATE'])],
  namespaceSelector: governedNamespaces(undefined, installation),
  matchConditions: [{ name: 'undoes-berths-change', expression: UNDOES_JOB_CHANGES }],
  failurePolicy: 'Ignore',
  reinvocationPolicy: 'IfNeeded',
});
