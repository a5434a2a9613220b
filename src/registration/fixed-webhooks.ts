import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import { KINDS } from '../api/kinds.ts';
import { GROUP } from '../api/names.ts';
import type { JsonObject } from '../api/object.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { NAMESPACES } from '../api/resource.ts';
import { JOBS } from '../api/workload-marks.ts';
import { quote } from '../cel/compiler.ts';
import { anyOf, IS_CREATE, LABELS_CHANGE, onSubresource, SPEC_CHANGES } from './match-conditions.ts';
import { atPath, COMMON, probeWebhook, ruleOn, type ClientConfig } from './webhook-configuration.ts';

/** The label value that reaches the fixed mutating configuration's probe. */
export const FIXED_PROBE = 'fixed';

/** The webhooks that the chart ships and the sandbox installs. They do not depend on any policy. */
export function fixedWebhooks(
  target: ClientConfig,
  username: string,
): Record<'mutating' | 'validating', JsonObject[]> {
  const label = (side: string, key: string = LABELS.autoCreated) =>
    `${side}.metadata.?labels[?${quote(key)}]`;
  const groupState = (side: string) => `${side}.metadata.?annotations[?${quote(ANNOTATIONS.groupState)}]`;
  const ownClaim = `request.userInfo.username == ${quote(username)} && request.kind.kind == "${QUOTA_CLAIMS.kind}" && ${label('object')}.hasValue()`;
  const matters = anyOf([
    IS_CREATE,
    onSubresource('status'),
    SPEC_CHANGES,
    ...[LABELS.autoCreated, LABELS.groupClaim].map(
      (key) => `${label('object', key)} != ${label('oldObject', key)}`,
    ),
    `${groupState('object')} != ${groupState('oldObject')}`,
  ]);
  const validated = KINDS.filter(({ isDerived }) => !isDerived);
  // These only warn, so they must hold up nobody while Berth is down.
  const advisory = {
    ...COMMON,
    clientConfig: atPath(target, '/advise'),
    failurePolicy: 'Ignore',
    timeoutSeconds: 1,
  };
  return {
    mutating: [
      probeWebhook(target, FIXED_PROBE, FIXED_PROBE),
      {
        ...COMMON,
        name: `deadlines.${GROUP}`,
        clientConfig: atPath(target, '/mutate'),
        rules: [ruleOn(JOBS, [''], ['UPDATE'])],
        objectSelector: { matchExpressions: [{ key: LABELS.marked, operator: 'Exists' }] },
        matchConditions: [
          { name: 'not-berth', expression: `request.userInfo.username != ${quote(username)}` },
          {
            name: 'deadline-changes',
            expression: 'object.spec.?activeDeadlineSeconds != oldObject.spec.?activeDeadlineSeconds',
          },
        ],
        failurePolicy: 'Ignore',
        timeoutSeconds: 3,
      },
    ],
    validating: [
      {
        ...COMMON,
        name: `objects.${GROUP}`,
        clientConfig: atPath(target, '/validate'),
        rules: validated.map((kind) => ruleOn(kind, kind.key === QUOTA_CLAIMS.key ? ['', 'status'] : [''])),
        matchConditions: [
          { name: 'not-berths-own-claim', expression: `!(${ownClaim})` },
          { name: 'spec-or-status-changes', expression: matters },
        ],
        failurePolicy: 'Fail',
      },
      {
        ...advisory,
        name: `deletions.${GROUP}`,
        rules: [DEVICE_PROFILES, REGISTRATIONS, GRANTS].map((kind) => ruleOn(kind, [''], ['DELETE'])),
        matchConditions: [
          { name: 'not-berth', expression: `request.userInfo.username != ${quote(username)}` },
        ],
      },
      {
        ...advisory,
        name: `namespace-labels.${GROUP}`,
        rules: [ruleOn(NAMESPACES, [''], ['UPDATE'])],
        matchConditions: [{ name: 'labels-change', expression: LABELS_CHANGE }],
      },
    ],
  };
}
