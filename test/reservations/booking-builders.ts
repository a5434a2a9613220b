import { berth, grant, plainProfile } from '../builders.ts';
import { LEVELS, nodeAt } from '../racked-nodes.ts';

export const HOUR = 3_600_000;

/** So many hours after the tests' clocks start. */
export const at = (hours) =>
  new Date(Date.parse('2030-01-01T00:00:00Z') + hours * HOUR).toISOString().replace('.000', '');

/** For Team a, from hour 10 to hour 20. */
export const booking = (spec = {}, name = 'launch') =>
  berth('NodeReservation', name, {
    profile: 'gpu',
    start: at(10),
    end: at(20),
    for: { kind: 'Team', name: 'a' },
    ...spec,
  });

export const placingProfile = (spec = {}) =>
  plainProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', topology: LEVELS, ...spec });

/** `{ 'b1/r1': 2 }` gives the nodes `r1-0` and `r1-1`, of 8 GPUs each. */
export const racks = (sizes) =>
  Object.entries(sizes).flatMap(([path, size]) =>
    Array.from({ length: size }, (_, i) => nodeAt(`${path.split('/')[1]}-${i}`, path)),
  );

export const AMPLE = grant('a', { gpu: 1000 });
