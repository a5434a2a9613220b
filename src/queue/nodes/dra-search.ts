// Finds DRA devices for a pod on one node, by the scheduler's rules.
import type { ExactRequest } from '../../api/dra.ts';
import type { Device } from '../../devices/device.ts';
import type { DraAllocation, DraRoom } from '../../devices/dra-room.ts';

/** A constraint of a DRA claim: its devices must all have the same value of an attribute, or each another. */
export interface AttributeRule {
  /** Tells it from the pod's other rules. */
  id: string;
  attribute: string;
  isDistinct: boolean;
}

/** A DRA request, or one of its alternatives. */
export interface DraNeed extends Pick<ExactRequest, 'capacity' | 'tolerations'> {
  className: string;
  expressions: string[];
  /** `All` is every device of the node that matches, and at least one. */
  count: number | 'All';
  rules: AttributeRule[];
}

export const leastCountOf = ({ count }: DraNeed): number => (count === 'All' ? 1 : count);

/** Constraints can make the search exponential, so it tries this many devices for each that it wants. */
const TRIES_PER_DEVICE = 48;

interface Choice {
  need: DraNeed;
  /** The devices that it could have if it were alone. */
  devices: Device[];
  count: number;
}

/** Values of different types never match. A list matches if it has a value in common. */
const valuesOf = (device: Device, attribute: string): string[] =>
  [device.attributes.get(attribute) ?? []].flat().map((value) => `${typeof value} ${String(value)}`);

function meetsRules(device: Device, { rules }: DraNeed, taken: readonly [DraNeed, DraAllocation][]): boolean {
  return rules.every(({ id, attribute, isDistinct }) => {
    const others = taken
      .filter(([need]) => need.rules.some((rule) => rule.id === id))
      .map(([, use]) => valuesOf(use.device, attribute));
    const own = valuesOf(device, attribute);
    return isDistinct
      ? own.length > 0 && !others.some((values) => values.some((value) => own.includes(value)))
      : own.some((value) => others.every((values) => values.includes(value)));
  });
}

/**
 * For each request, the alternatives that have enough devices by themselves. Returns `undefined` if a count shows that
 * they cannot all be met. `candidatesOf` gives a node's matching devices, free or not.
 */
export function choicesFor(
  requests: readonly (readonly DraNeed[])[],
  candidatesOf: (need: DraNeed) => readonly Device[],
  room: DraRoom,
): Choice[][] | undefined {
  const choices: Choice[][] = [];
  for (const alternatives of requests) {
    const possible = alternatives.flatMap((need): Choice[] => {
      const candidates = candidatesOf(need);
      const count = need.count === 'All' ? Math.max(1, candidates.length) : need.count;
      const devices = candidates.filter((device) => room.useOf(device, need));
      return devices.length >= count ? [{ need, devices, count }] : [];
    });
    if (possible.length === 0) return undefined;
    choices.push(possible);
  }
  if (choices.length < 2) return choices;
  const all = new Set(choices.flat().flatMap(({ devices }) => devices));
  return all.size >= leastOf(choices) || [...all].some(({ shareable }) => shareable) ? choices : undefined;
}

const leastOf = (choices: readonly Choice[][]): number =>
  choices.reduce((sum, possible) => sum + Math.min(...possible.map(({ count }) => count)), 0);

/** Picks devices for every request, and leaves `room` as it was. `gaveUp` means that there may yet be a way. */
export function searchDevices(
  choices: readonly Choice[][],
  room: DraRoom,
): DraAllocation[] | 'gaveUp' | undefined {
  const taken: [DraNeed, DraAllocation][] = [];
  let triesLeft = TRIES_PER_DEVICE * (1 + leastOf(choices));
  const meetFrom = (request: number): boolean =>
    choices[request]?.some((choice) => pick(request, choice, 0, choice.count)) ?? true;
  // Each device is taken at once, since partitions overlap.
  function pick(request: number, choice: Choice, from: number, wanted: number): boolean {
    if (wanted === 0) return meetFrom(request + 1);
    const { need, devices } = choice;
    for (let i = from, device; i + wanted <= devices.length && (device = devices[i]); i++) {
      const use = room.useOf(device, need);
      if (!use) continue;
      if (triesLeft-- <= 0) return false;
      if (!meetsRules(device, need, taken)) continue;
      room.change(use, 1);
      taken.push([need, use]);
      if (pick(request, choice, i + 1, wanted - 1)) return true;
      taken.pop();
      room.change(use, -1);
    }
    return false;
  }
  if (!meetFrom(0)) return triesLeft < 0 ? 'gaveUp' : undefined;
  for (const [, use] of taken) room.change(use, -1);
  return taken.map(([, use]) => use);
}
