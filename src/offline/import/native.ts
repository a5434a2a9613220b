import { z } from 'zod';
import { groupBy } from '../../api/collections.ts';
import { CLAIM_POLICIES } from '../../api/creation-policy.ts';
import { DEVICE_PROFILES } from '../../api/device-profile.ts';
import { metadata, type JsonObject } from '../../api/object.ts';
import { resourceList } from '../../api/pod.ts';
import { formatAmount, parseAmount, smaller, type DisplayUnit } from '../../api/quantity.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { REGISTRATIONS } from '../../api/resource-registration.ts';
import { resourceName, typeMetaOf, type TypeMeta } from '../../api/resource.ts';
import { BUILT_IN_WORKLOADS } from '../../api/workload-kinds.ts';
import { quote } from '../../cel/compiler.ts';
import { manifestOf, typeName, type Conversion } from './conversion.ts';

export const resourceQuota = z.object({
  metadata,
  spec: z
    .object({
      hard: resourceList.default({}),
      scopes: z.array(z.string()).optional(),
      scopeSelector: z.unknown().optional(),
    })
    .prefault({}),
});

/** How one native quota key is charged: by a profile, or by a policy. */
type Translation = { type: string; unit?: DisplayUnit } & (
  { devices: JsonObject } | { trigger: TypeMeta; amount: string | number; condition?: string }
);

const core = (kind: string) => ({ apiVersion: 'v1', kind });
const COUNTABLE = new Map<string, TypeMeta>([
  ...[
    'Pod',
    'Service',
    'ConfigMap',
    'Secret',
    'PersistentVolumeClaim',
    'ServiceAccount',
    'ResourceQuota',
  ].map((kind) => [`${kind.toLowerCase()}s`, core(kind)] as const),
  ...BUILT_IN_WORKLOADS.map((kind) => [resourceName(kind), typeMetaOf(kind)] as const),
  ['ingresses.networking.k8s.io', { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' }],
  ['endpointslices.discovery.k8s.io', { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' }],
]);

/** Translates one ResourceQuota key. If it cannot, it returns the reason as a string. */
function translate(key: string): Translation | string {
  const type = typeName(key);
  const requested = key.replace(/^requests\./, '');
  const [, storageClass, storage] =
    /^(?:(.+)\.storageclass\.storage\.k8s\.io\/)?(requests\.storage|persistentvolumeclaims)$/.exec(key) ?? [];
  const deviceClass = /^(.+)\.deviceclass\.resource\.k8s\.io\/devices$/.exec(key)?.[1];
  if (storage) {
    const condition = storageClass && `trigger.spec.?storageClassName.orValue('') == ${quote(storageClass)}`;
    const size = storage === 'requests.storage' && {
      unit: 'Bytes' as const,
      amount: '{{ trigger.spec.resources.requests.storage }}',
    };
    return { type, trigger: core('PersistentVolumeClaim'), amount: 1, condition, ...size };
  }
  if (deviceClass) return { type: typeName(deviceClass), devices: { deviceClasses: [deviceClass] } };
  if (/^(cpu|memory|ephemeral-storage|hugepages-.*)$/.test(requested)) {
    const amount = `{{ podRequests[?${quote(requested)}].orValue(quantity('0')) }}`;
    return {
      type: typeName(requested),
      unit: requested === 'cpu' ? 'Count' : 'Bytes',
      trigger: core('Pod'),
      amount,
    };
  }
  if (requested !== key && requested.includes('/'))
    return { type: typeName(requested), devices: { extendedResources: [requested] } };
  if (key === 'pods')
    return {
      type,
      trigger: core('Pod'),
      amount: 1,
      condition: "!(trigger.?status.?phase.orValue('') in ['Succeeded', 'Failed'])",
    };
  if (key === 'services.loadbalancers')
    return {
      type,
      trigger: core('Service'),
      amount: 1,
      condition: "trigger.spec.?type.orValue('') == 'LoadBalancer'",
    };
  const trigger = COUNTABLE.get(key.replace(/^count\//, ''));
  if (trigger) return { type, trigger, amount: 1 };
  return key.startsWith('limits.')
    ? 'Berth charges requests, not limits'
    : 'it needs a ClaimCreationPolicy written by hand';
}

function definitionOf(translation: Translation, namespaces: string[]): JsonObject[] {
  // No grant means 0, so each type governs only the namespaces that had a quota on it.
  const namespaceSelector = {
    matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: namespaces }],
  };
  if ('devices' in translation)
    return [manifestOf(DEVICE_PROFILES, translation.type, { namespaceSelector, ...translation.devices })];
  const matchConditions = translation.condition
    ? [{ name: 'counted', expression: translation.condition }]
    : undefined;
  const claim = { requests: [{ resourceType: translation.type, amount: translation.amount }] };
  return [
    manifestOf(REGISTRATIONS, translation.type, { unit: translation.unit ?? 'Count' }),
    manifestOf(CLAIM_POLICIES, translation.type, {
      trigger: translation.trigger,
      namespaceSelector,
      matchConditions,
      claim,
    }),
  ];
}

export function convertNative(
  quotas: readonly z.infer<typeof resourceQuota>[],
  defaultNamespace: string,
): Conversion {
  const notes: string[] = [];
  const limits = quotas.flatMap(({ metadata: meta, spec }) => {
    const namespace = meta.namespace || defaultNamespace;
    const scoped = Boolean(spec.scopes?.length) || spec.scopeSelector !== undefined;
    const whySkipped = scoped
      ? 'scopes need matchConditions written by hand'
      : namespace === 'kube-system'
        ? 'Berth never governs kube-system'
        : undefined;
    return Object.entries(spec.hard).flatMap(([key, amount]) => {
      const translation = whySkipped ?? translate(key);
      if (typeof translation !== 'string') return [{ namespace, translation, amount: parseAmount(amount) }];
      notes.push(`ResourceQuota ${namespace}/${meta.name}: ${key} was not carried over: ${translation}`);
      return [];
    });
  });
  const definitions = [...groupBy(limits, ({ translation }) => translation.type).values()].flatMap((same) =>
    definitionOf(same[0].translation, [...new Set(same.map(({ namespace }) => namespace))]),
  );
  const grants = [...groupBy(limits, ({ namespace }) => namespace)].map(([name, own]) => {
    // Each ResourceQuota in a namespace applies by itself, but grants add up. So write one grant, with the
    // smallest limit of each type.
    const allowances = [...groupBy(own, ({ translation }) => translation.type)].map(
      ([resourceType, same]) => {
        if (same.length > 1)
          notes.push(`namespace ${name} limits ${resourceType} more than once; the least was taken`);
        const text = formatAmount(same.map(({ amount }) => amount).reduce(smaller), same[0].translation.unit);
        return { resourceType, amount: /^\d{1,15}$/.test(text) ? Number(text) : text };
      },
    );
    return manifestOf(GRANTS, `imported-${name}`, { consumer: { kind: 'Namespace', name }, allowances });
  });
  const kinds = new Set(
    limits.flatMap(({ translation }) =>
      'trigger' in translation && translation.trigger.kind !== 'Pod' ? [translation.trigger.kind] : [],
    ),
  );
  if (kinds.size > 0)
    notes.push(
      `Berth must be allowed to read ${[...kinds].join(', ')}: add them to the chart's rbac.governedKinds`,
    );
  return { manifests: [...definitions, ...grants], notes };
}
