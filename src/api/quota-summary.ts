import { z } from 'zod';
import { amount, consumer, resourceType } from './fields.ts';
import { datedJobRow } from './job-row.ts';
import { defineKind } from './kind.ts';

const usage = z.object({
  consumer: consumer.describe('Who pays. The name `*` stands for any user who has no grant of their own.'),
  resourceType,
  used: amount.describe('By the consumer, in every namespace.'),
  limit: amount,
  isDefault: z.boolean().optional().describe('Whether the limit comes from default grants alone.'),
  use: amount
    .optional()
    .describe('For a team or department under `sharing`: what its firm and preemptible pods hold together.'),
  pastHours: z
    .number()
    .optional()
    .describe("For those, in the profile's total: their past use at `asOf`, in device hours."),
  renews: z.iso.datetime().optional().describe('For a budget of hours: when its next period begins.'),
});
export type SummaryUsage = z.infer<typeof usage>;

const sharing = z.object({
  pool: z.string().describe('The kind of the consumer that lends.'),
  shares: z.array(z.string()).describe("The kinds of the consumers that have a share, the team's first."),
  halfLife: z.string().describe('As in the profile.'),
  minRunTime: z.string().describe('As in the profile.'),
  keepFree: z.array(z.object({ resourceType, amount })).optional().describe('As in the profile.'),
});

const cost = z
  .array(
    z.object({
      consumers: z.array(consumer),
      amounts: z.record(resourceType, amount).describe('What each of them pays, by resource type.'),
    }),
  )
  .describe('The most that it will cost, in every bucket.');
export type PublishedCost = z.infer<typeof cost>;

/** Also the value of `berth.dev/place` on an Event. */
export const waitingPlace = z.object({
  kind: z.string(),
  name: z.string(),
  pods: z.int(),
  position: z.int().describe("Its place, from 1, in its team's line."),
  line: z.object({ consumer, resourceType }).optional().describe('The bucket whose line that is.'),
  cost,
  expectedStart: z.iso
    .datetime()
    .optional()
    .describe(
      'When it is expected to be released, by the time limits of other pods. A time that has passed means that it is due.',
    ),
  noEstimate: z
    .string()
    .optional()
    .describe(
      'Why one that waits for room has no `expectedStart`: `NoTimeLimit` or `NotAtFront`. A later release may add codes.',
    ),
});
export type WaitingPlace = z.infer<typeof waitingPlace>;

const causeDigest = z
  .string()
  .describe('A digest that changes when the cause does, and not when only its figures do.');

/** A leader of f309f1c writes no `line`, `cost`, `code`, `cause` or estimate. */
const waiting = waitingPlace.extend({
  cost: cost.optional(),
  amount: amount.describe("The most that it will cost in the profile's total."),
  users: z.array(consumer).optional().describe('The consumers that it will pay into as its user.'),
  code: z
    .string()
    .optional()
    .describe('Why it waits, for programs, such as `LacksQuota`. A later release may add codes.'),
  obstacle: z
    .string()
    .optional()
    .describe('Why nothing is evicted for it, for programs, such as `MinRunTime`.'),
  cause: causeDigest.optional(),
  reason: z.string().describe('Why it waits, for people.'),
});
export type SummaryWaiting = z.infer<typeof waiting>;

const incomplete = z.object({
  kind: z.string(),
  name: z.string(),
  running: z.int().describe('How many of its pods are running or have succeeded.'),
  minimum: z.int().describe('How many it needs.'),
  consumers: z.array(consumer).describe('Whose quota it holds.'),
  code: z
    .string()
    .describe('What is wrong, for programs, such as `PodFailing`. A later release may add codes.'),
  cause: causeDigest,
  pod: z.string().optional().describe('A pod that does not run, if that pod exists.'),
  reason: z.string().describe('What is wrong, for people.'),
  since: z.iso.datetime().describe('When it became incomplete.'),
  takenBackFrom: z.iso.datetime().optional().describe('The earliest that Berth may take it back, if it may.'),
});
export type SummaryIncomplete = z.infer<typeof incomplete>;

const names = z.array(z.string()).optional().describe('As in the profile.');
const devices = z.object({ extendedResources: names, deviceClasses: names, drivers: names });
export type SummaryDevices = z.infer<typeof devices>;

export const QUOTA_SUMMARIES = defineKind({
  kind: 'QuotaSummary',
  plural: 'quotasummaries',
  shortNames: ['qsummary'],
  namespaced: true,
  isDerived: true,
  isWrittenWhole: true,
  extraVerbs: ['create', 'update', 'delete'],
  description:
    "A namespace's limits, waiting pods, incomplete groups and recent jobs under the DeviceProfile of this name, for the `view` role to read. Written by Berth alone.",
  spec: z.object({}),
  status: z.object({
    asOf: z.iso.datetime().describe('When it was written.'),
    brief: z.string().describe('The usage in one line, for kubectl.'),
    usage: z.array(usage),
    sharing: sharing.optional().describe('Set if the profile lends.'),
    waitingCount: z.int().describe('How many pods and groups wait.'),
    waiting: z.array(waiting).describe('The first 50.'),
    // A leader of f309f1c writes neither of these.
    incompleteCount: z
      .int()
      .optional()
      .describe('How many started groups have fewer running pods than they need.'),
    incomplete: z.array(incomplete).optional().describe('The 50 that have been so for longest.'),
    devices: devices.optional().describe("Which devices are the profile's, for `berth jobs`."),
    recent: z
      .array(datedJobRow)
      .optional()
      .describe('The last 50 pods and groups to end, newest first, as `berth jobs -o json` has them.'),
  }),
  columns: [
    { name: 'Usage', jsonPath: '.status.brief' },
    { name: 'Waiting', jsonPath: '.status.waitingCount', type: 'integer' },
    { name: 'Incomplete', jsonPath: '.status.incompleteCount', type: 'integer' },
    { name: 'Updated', jsonPath: '.status.asOf', type: 'date' },
  ],
});

export type QuotaSummary = z.infer<typeof QUOTA_SUMMARIES.schema>;
export type SummaryStatus = z.infer<typeof QUOTA_SUMMARIES.status>;
