import { z } from 'zod';
import { duration } from './duration.ts';
import { expression, matchConditions, namespaceSelector } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { baseStatus } from './status.ts';
import { topologyRequest } from './topology.ts';

export const WORKLOAD_POLICIES = defineKind({
  kind: 'WorkloadPolicy',
  plural: 'workloadpolicies',
  shortNames: ['wpol'],
  needsWebhook: true,
  description:
    'How new pods that use devices are treated. The first policy that matches a pod, by name, applies.',
  spec: z.object({
    namespaceSelector,
    matchConditions,
    whenExhausted: z.enum(['Deny', 'Queue']).optional().describe('Replaces that of each enforcing profile.'),
    together: z
      .boolean()
      .default(false)
      .describe(
        'As if the pod had `berth.dev/together`. It does nothing for a pod that has no known workload.',
      ),
    preemptible: z.boolean().default(false).describe('As if the pod had `berth.dev/preemptible`.'),
    user: expression
      .optional()
      .describe(
        "Text with {{ CEL }} templates: the pod's user, for a profile's consumers and for reports. If it is empty, the pod has none.",
      ),
    maxRunTime: duration
      .optional()
      .describe("A duration. It sets or lowers the pod's activeDeadlineSeconds."),
    maxPendingTime: duration
      .optional()
      .describe('A duration. A pod that has held quota this long without a node is evicted, with its group.'),
    maxIncompleteTime: duration
      .optional()
      .describe(
        'A duration. A started group that has had too few running pods for this long is evicted, and queues again.',
      ),
    priority: z
      .int32()
      .optional()
      .describe(
        "For a pod that has no `berth.dev/priority`. Within its team it replaces the PriorityClass's.",
      ),
    maxPriority: z
      .int32()
      .optional()
      .describe("The most that a pod's `berth.dev/priority` counts as. It does not cap a PriorityClass."),
    topology: topologyRequest
      .optional()
      .describe('For a pod of a group that has none of the annotations on topology.'),
  }),
  status: baseStatus,
  columns: [
    { name: 'When-Exhausted', jsonPath: '.spec.whenExhausted' },
    { name: 'Together', jsonPath: '.spec.together' },
    { name: 'Preemptible', jsonPath: '.spec.preemptible' },
    { name: 'Max-Run-Time', jsonPath: '.spec.maxRunTime' },
    { name: 'Max-Pending-Time', jsonPath: '.spec.maxPendingTime' },
    { name: 'Max-Incomplete-Time', jsonPath: '.spec.maxIncompleteTime' },
    ...conditionColumns('Ready'),
    { name: 'Priority', type: 'integer', jsonPath: '.spec.priority', priority: 1 },
    { name: 'Max-Priority', type: 'integer', jsonPath: '.spec.maxPriority', priority: 1 },
  ],
});

export type WorkloadPolicy = z.infer<typeof WORKLOAD_POLICIES.schema>;
