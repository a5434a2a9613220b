import { z } from 'zod';
import { duration } from './duration.ts';
import { amount, consumers, namespaceSelector, resourceType } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { LABEL_KEY, LABEL_VALUE } from './selector.ts';
import { policyStatus } from './status.ts';
import { topologyLevels } from './topology.ts';

const names = (item: z.ZodString) => z.array(item.max(253)).max(32);
const DOMAIN = '[a-z0-9][-a-z0-9.]*';
const attributeName = z.string().regex(new RegExp(`^${DOMAIN}/[A-Za-z_][A-Za-z0-9_]*$`));

export const toleration = z.object({
  key: z.string().regex(LABEL_KEY).optional(),
  operator: z.enum(['Exists', 'Equal']).optional(),
  value: z.string().regex(LABEL_VALUE).optional(),
  effect: z.enum(['NoSchedule', 'PreferNoSchedule', 'NoExecute']).optional(),
  tolerationSeconds: z.int().optional(),
});

const price = z
  .string({ error: 'must be a number in quotes, such as "2.50"' })
  .regex(
    /^[0-9]{1,12}(\.[0-9]{1,9})?$/,
    'must be a number in quotes, such as "2.50", with no sign or currency',
  );

const model = z.object({
  name: z.string().regex(/^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/),
  limited: z.boolean().default(false).describe('Registers the type PROFILE/NAME, which then needs a grant.'),
  weight: amount
    .optional()
    .describe(
      "What one device counts as in the profile's total, such as 250m; 1 if unset. With a weight, a DRA share counts as its part of that.",
    ),
  memory: amount
    .optional()
    .describe('The memory of one device, as pods ask for it: of one slice, for a sliced GPU.'),
  hourlyPrice: price
    .optional()
    .describe('With metering: the price of one device for an hour, such as "2.50".'),
  labelValues: names(z.string().regex(LABEL_VALUE)).optional().describe('Values of modelLabel on its nodes.'),
  extendedResource: z.string().max(253).optional().describe('The resource name that means this model.'),
  attributes: z
    .record(z.string(), z.union([z.string(), z.int()]))
    .optional()
    .describe("DRA attributes, as DOMAIN/NAME, compared with the value's string form."),
});

export const isAttributeName = (name: string): boolean => attributeName.safeParse(name).success;

/** The type of a profile's condition that says whether its models cover all its hardware. */
export const MODELS_LISTED = 'ModelsListed';

/** The type of a sharing profile's condition that says whether every share can be honoured at once, now and later, and the rest lent. */
export const SHARES_FIT = 'SharesFit';
/** Why it is false. The two that name a pool are given for a department too. */
export type SharesFitReason =
  'SharesNotATree' | 'SharesExceedPool' | 'SharesWillExceedPool' | 'NoPreemptibleGrant' | 'NothingToLend';

const sharing = z.object({
  pool: z.string().max(63).describe('The kind of the consumer that lends.'),
  shares: z
    .array(z.string().max(63))
    .min(1)
    .max(7)
    .optional()
    .describe(
      'The kinds of the consumers just before the pool, in their order, whose limits are their shares. The first is the team. By default, only the last of them.',
    ),
  minRunTime: duration
    .default('10m')
    .describe('A duration. No pod is evicted until it has had a node for this long.'),
  maxGracePeriod: duration.default('2m').describe('A duration. The most that an evicted pod gets to end.'),
  halfLife: duration
    .default('168h')
    .describe('A duration. How fast past use, which orders borrowers, is forgotten. 0s remembers none.'),
  rebalanceAfter: duration
    .optional()
    .describe(
      'A duration. A loan that is older may be evicted for a borrower that has less for its share. If unset, none is.',
    ),
  maxProtectionTime: duration
    .default('30m')
    .describe(
      'A duration. Once a PodDisruptionBudget has kept a team from its share for this long, the preemptible pods that it protects are deleted.',
    ),
  keepFree: z
    .array(z.object({ resourceType, amount }), {
      error: ({ input }) =>
        Array.isArray(input) ? undefined : 'must be a list such as [{ resourceType: gpu, amount: 2 }]',
    })
    .max(64)
    .optional()
    .describe('What a loan must leave free in the pool, so that firm pods start at once.'),
});

const metering = z.object({
  timeZone: z
    .string()
    .max(64)
    .default('UTC')
    .describe('An IANA name. It decides where days and periods begin.'),
  currency: z.string().max(16).optional().describe('A label for prices.'),
  hourlyPrice: price.optional().describe('For a model that has no price of its own.'),
  budget: z
    .object({
      consumer: z.string().max(63).describe('The kind of the consumer that has the budget.'),
      period: z
        .enum(['Week', 'Month', 'Quarter', 'Year'])
        .describe('How often it renews. A week starts on Monday.'),
    })
    .optional()
    .describe('Registers the type PROFILE/hours. A grant of it gives that many in each period.'),
});

const ungoverned = z.object({
  amount: amount.describe("What they hold together, as the profile's total would count it."),
  namespaceCount: z.int(),
  namespaces: z.array(z.object({ name: z.string(), amount })).describe('The 100 that hold most.'),
});
export type Ungoverned = z.infer<typeof ungoverned>;

const nodePoolStatus = z.object({
  inEffect: z
    .enum(['Fixed', 'Autoscaled', 'Unknown'])
    .describe('Under Unknown, as under Autoscaled, the queue does not wait for nodes.'),
  reason: z.enum(['Stated', 'NoAutoscalerSeen', 'AutoscalerSeen', 'CannotLook']),
  message: z.string(),
});
export type NodePoolStatus = z.infer<typeof nodePoolStatus>;

export const profileStatus = policyStatus.extend({
  nodePool: nodePoolStatus.optional().describe('What an enforcing profile takes its nodes to be, and why.'),
  ungoverned: ungoverned
    .optional()
    .describe(
      'The namespaces that hold its devices and that it does not govern, so that nobody pays. Amounts can be a minute old.',
    ),
});

export const DEVICE_PROFILES = defineKind({
  kind: 'DeviceProfile',
  plural: 'deviceprofiles',
  shortNames: ['dprof'],
  isInput: true,
  needsWebhook: true,
  description: 'What one kind of device is, and who pays for it. Its name is the resource type.',
  spec: z.object({
    namespaceSelector,
    extendedResources: names(z.string().regex(new RegExp(`^${DOMAIN}/([-A-Za-z0-9_.]+\\*?|\\*)$`)))
      .optional()
      .describe(
        'Resource names in pods. A trailing * matches a prefix, except for names that are known not to be devices.',
      ),
    deviceClasses: names(z.string().min(1))
      .optional()
      .describe("DRA requests for these classes are charged from the DRA claim's creation."),
    drivers: names(z.string().min(1))
      .optional()
      .describe('DRA allocations from these drivers are charged, through whichever class.'),
    quota: z.enum(['Enforced', 'None']).default('Enforced').describe('None is a profile for locality alone.'),
    consumers,
    whenExhausted: z
      .enum(['Deny', 'Queue', 'Warn'])
      .default('Deny')
      .describe('Refuse the pod, gate it until it fits, or admit it with a warning.'),
    nodePool: z
      .enum(['Fixed', 'Autoscaled'])
      .optional()
      .describe(
        "Fixed: the queue releases a pod only when a node can take it, and pods pass through it even under Deny. Autoscaled: nothing is concluded from today's nodes. Unset: Fixed for the pods that are queued anyway, unless Berth sees a node autoscaler or cannot look for one.",
      ),
    topology: topologyLevels
      .optional()
      .describe(
        'The levels of the network, the widest first, such as block and rack. A group is placed in the fewest domains of each. The node itself is the last level, and is not listed.',
      ),
    sharing: sharing
      .optional()
      .describe(
        'Lends idle quota to preemptible pods, and takes it back. Registers the type PROFILE/preemptible.',
      ),
    metering: metering.optional().describe('Records who used how many hours. By itself it limits nothing.'),
    limitMemory: z.boolean().default(false).describe('Registers the type PROFILE/memory.'),
    tolerations: z.array(toleration).max(32).optional().describe('Added to pods that use these devices.'),
    numaAttribute: attributeName
      .default('resource.kubernetes.io/numaNode')
      .describe("The DRA attribute that holds a device's NUMA node."),
    modelLabel: z.string().regex(LABEL_KEY).optional().describe("The node label that names a node's model."),
    models: z.array(model).max(24).optional().describe("A device's model is the first entry that matches."),
  }),
  status: profileStatus,
  columns: [
    { name: 'Quota', jsonPath: '.spec.quota' },
    { name: 'When-Exhausted', jsonPath: '.spec.whenExhausted' },
    ...conditionColumns('Ready'),
  ],
});

export type DeviceProfile = z.infer<typeof DEVICE_PROFILES.schema>;
