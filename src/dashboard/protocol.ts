// What the server sends and the page reads. It imports nothing else of Berth's, as it is bundled into the page.
import * as z from 'zod/mini';

const text = z.string();
const optionalText = z.optional(text);

/** `value` is to sort and draw by, and `text` to show. */
const amount = z.object({ value: z.number(), text });
export type Amount = z.infer<typeof amount>;

const account = z.object({
  kind: text,
  name: text,
  type: text,
  used: amount,
  limit: amount,
  queued: amount,
  isDefault: z.boolean(),
  /** Under sharing, `used` has the preemptible pods too, and `limit` is the share. */
  borrowed: z.optional(amount),
  renews: optionalText,
  state: z.enum(['Over limit', 'Waiting', 'Borrowing', 'Full', 'Has room', 'Idle']),
});
export type AccountRow = z.infer<typeof account>;

const problem = z.object({ message: text, remedy: optionalText });
const placement = z.object({ pod: text, node: text, alignment: text, devices: text });
export type PlacementRow = z.infer<typeof placement>;
const count = z.object({ name: text, free: z.number(), total: z.number() });
const owned = { namespace: text, kind: text, name: text, amount: text, size: z.number() };
const incomplete = z.object({
  namespace: text,
  kind: text,
  name: text,
  reason: text,
  since: text,
  takenBackFrom: optionalText,
});
export type IncompleteRow = z.infer<typeof incomplete>;
/** How current and complete the queue is. */
const notes = z.array(text);

export const VIEWS = {
  overview: z.object({
    /** For each profile, its pool, or else all its teams together. */
    totals: z.array(z.object({ title: text, type: text, used: amount, limit: amount, queued: amount })),
    accounts: z.array(account),
    incomplete: z.array(incomplete),
    /** The kind and type of the accounts to show first. */
    first: z.optional(z.object({ kind: text, type: text })),
    /** What namespaces hold that nobody pays for. Empty for someone who may not read policies. */
    unpaid: z.array(z.object({ namespace: text, type: text, amount, reason: text })),
    /** Absent for someone who may not read policies. */
    problems: z.optional(z.array(problem)),
    notes,
  }),
  team: z.object({
    accounts: z.array(account),
    holders: z.array(z.object({ ...owned, phase: optionalText, created: optionalText, user: optionalText })),
    incomplete: z.array(incomplete),
    /** One whose cost is not published has no position. */
    waiting: z.array(
      z.object({
        ...owned,
        pods: z.number(),
        position: z.optional(z.number()),
        code: optionalText,
        reason: text,
        expectedStart: optionalText,
        /** Set if that time has passed. */
        isDue: z.optional(z.boolean()),
      }),
    ),
    notes,
    /** Set if the lists have only this namespace's objects. */
    namespace: optionalText,
  }),
  nodes: z.object({
    /** Absent for someone who may not read nodes. */
    nodes: z.optional(z.array(z.object({ name: text, counts: z.array(count) }))),
    placements: z.array(placement),
  }),
  node: z.object({
    counts: z.array(count),
    devices: z.array(
      z.object({ name: text, model: text, numaNode: text, pcieRoot: text, state: text, heldBy: text }),
    ),
    placements: z.array(placement),
  }),
  hours: z.object({
    budgets: z.array(account),
    /** Why there is no report. */
    unavailable: optionalText,
    report: z.optional(
      z.object({
        month: text,
        by: text,
        choices: z.array(text),
        rows: z.array(
          z.object({
            name: text,
            type: text,
            hours: z.number(),
            cost: z.optional(z.number()),
            currency: text,
          }),
        ),
        days: z.array(text),
        /** The hours of each day, for the largest few of the type with most, and then for the rest. */
        chart: z.object({
          type: text,
          series: z.array(z.object({ name: text, hours: z.array(z.number()) })),
        }),
        estimate: z.optional(text),
        gaps: z.array(text),
      }),
    ),
  }),
};
export type ViewName = keyof typeof VIEWS;
export type ViewData<Name extends ViewName> = z.infer<(typeof VIEWS)[Name]>;

export const connection = z.object({
  context: text,
  namespace: optionalText,
  /** Set while what is shown may be out of date. */
  lost: z.optional(z.object({ since: text, cause: text })),
});
export type Connection = z.infer<typeof connection>;

/** While the cluster is lost, a view comes with the time at which it was read. */
export const READ_AT = 'berth-read-at';

export const failure = z.object({ message: text });
