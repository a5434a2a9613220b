import { z } from 'zod';
import { consumer } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { labelSelector } from './selector.ts';
import { baseStatus } from './status.ts';

const time = z.iso.datetime({
  offset: true,
  error: 'must be a time with its zone, such as 2027-02-16T08:00:00Z or 2027-02-16T09:00:00+01:00',
});

const phase = z.enum(['Scheduled', 'Draining', 'Active', 'Ended']);
export type ReservationPhase = z.infer<typeof phase>;

export const NODE_RESERVATIONS = defineKind({
  kind: 'NodeReservation',
  plural: 'nodereservations',
  shortNames: ['nres'],
  description: 'Books nodes for a time, for one consumer or for maintenance. It gives no quota.',
  spec: z.object({
    profile: z.string().min(1).max(253).describe('The DeviceProfile whose nodes are booked.'),
    start: time.describe('When the nodes must be free. A time has its zone, as in `2027-02-16T08:00:00Z`.'),
    end: time.describe('When they are open to everybody again.'),
    drainFrom: time
      .optional()
      .describe(
        'From then on, the nodes take only what will end by `start`, or is preemptible. By default, at once.',
      ),
    nodeSelector: labelSelector
      .optional()
      .describe("Which of the profile's nodes may be booked; all by default."),
    nodes: z.int().min(1).optional().describe('How many nodes; by default, all that match.'),
    within: z
      .string()
      .min(1)
      .max(63)
      .optional()
      .describe("A level of the profile's `topology`. The nodes are all in one domain of it."),
    for: consumer
      .optional()
      .describe('Whose pods may use the nodes. Without it, they are booked for maintenance.'),
  }),
  status: baseStatus.extend({
    for: z.string().optional().describe('The name in `spec.for`, or `(maintenance)`, for `kubectl get`.'),
    phase: phase.optional().describe('It changes at `drainFrom`, `start` and `end`.'),
    nodes: z.array(z.string()).optional().describe('The nodes that are booked, or were when it ended.'),
    nodeCount: z.int().optional().describe('How many those are.'),
    failedNodes: z
      .array(z.object({ name: z.string(), since: time }))
      .optional()
      .describe('Those of them that are out of service, and when the leader first saw that.'),
  }),
  columns: [
    { name: 'Profile', jsonPath: '.spec.profile', priority: 1 },
    { name: 'For', jsonPath: '.status.for' },
    { name: 'Start', jsonPath: '.spec.start' },
    { name: 'End', jsonPath: '.spec.end' },
    { name: 'Phase', jsonPath: '.status.phase' },
    { name: 'Nodes', jsonPath: '.status.nodeCount', type: 'integer' },
    { name: 'Clear', jsonPath: '.status.conditions[?(@.type=="Clear")].status' },
    ...conditionColumns('Booked'),
  ],
});

export type NodeReservation = z.infer<typeof NODE_RESERVATIONS.schema>;

/** In milliseconds since the epoch. */
export interface ReservationTimes {
  drainFrom: number;
  start: number;
  end: number;
}

export function timesOf({ metadata, spec }: NodeReservation): ReservationTimes {
  const start = Date.parse(spec.start);
  const drainFrom = spec.drainFrom ?? metadata.creationTimestamp;
  return {
    drainFrom: Math.min(start, drainFrom ? Date.parse(drainFrom) : 0),
    start,
    end: Date.parse(spec.end),
  };
}

/** `now` is in milliseconds since the epoch. */
export function phaseOf(reservation: NodeReservation, now: number): ReservationPhase {
  const { drainFrom, start, end } = timesOf(reservation);
  if (now >= end) return 'Ended';
  if (now >= start) return 'Active';
  return now >= drainFrom ? 'Draining' : 'Scheduled';
}
