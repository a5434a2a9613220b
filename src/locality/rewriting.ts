import type { DeviceClaim, DeviceRequest } from '../api/dra.ts';
import type { Level } from '../api/locality-policy.ts';
import { ALTERNATIVES } from './constraints.ts';
import type { Shape } from './grouping.ts';

/** Some or all of the devices of one request. */
export interface Piece {
  from: DeviceRequest;
  name: string;
  count: number;
}

export const countOf = ({ exactly }: DeviceRequest): number => exactly?.count ?? 1;

const MAX_NAME = 63;

/** Deals a side's devices out to the groups, in order. A request that stays whole keeps its name. */
function deal(requests: readonly DeviceRequest[], sizes: readonly number[]): Piece[][] {
  const devices = requests.flatMap((request) => Array.from({ length: countOf(request) }, () => request));
  return sizes.map((size, group) => {
    const hand = devices.splice(0, size);
    return [...new Set(hand)].map((from) => {
      const count = hand.filter((request) => request === from).length;
      const suffix = `-${group}`;
      return {
        from,
        count,
        name: count === countOf(from) ? from.name : from.name.slice(0, MAX_NAME - suffix.length) + suffix,
      };
    });
  });
}

/** Each group's pieces. The side with several devices goes first. */
export function groupsOf(sides: readonly DeviceRequest[][], { major, sizes, paired }: Shape): Piece[][] {
  const minors = paired
    ? deal(
        sides[1 - major] ?? [],
        sizes.map(() => 1),
      )
    : [];
  return deal(sides[major] ?? [], sizes).map((pieces, i) => [...pieces, ...(minors[i] ?? [])]);
}

export interface Wish {
  level: Level;
  attribute: string;
}

function writeGroup([first, ...rest]: Piece[], wishes: readonly Wish[], orAny: boolean) {
  if (!first) return { requests: [], constraints: [] };
  const exactly = ({ from, count }: Piece) => ({ deviceClassName: '', ...from.exactly, count });
  const plain = (piece: Piece): DeviceRequest => ({
    ...piece.from,
    name: piece.name,
    exactly: exactly(piece),
  });
  const hard = wishes.length === 1 && !orAny;
  const constraints = wishes.map(({ level, attribute }) => ({
    requests: [hard ? first.name : `${first.name}/${ALTERNATIVES[level]}`, ...rest.map(({ name }) => name)],
    matchAttribute: attribute,
  }));
  if (hard) return { requests: [first, ...rest].map(plain), constraints };

  // `matchAttribute` is hard, so a preference is a list of alternatives. On both requests, the scheduler would lose it.
  const shared = exactly(first);
  delete shared.adminAccess;
  const names = [...wishes.map(({ level }) => ALTERNATIVES[level]), ...(orAny ? [ALTERNATIVES.any] : [])];
  const choice = { name: first.name, firstAvailable: names.map((name) => ({ name, ...shared })) };
  return { requests: [choice, ...rest.map(plain)], constraints };
}

/** The claim with its groups written out, each under its own constraints. What named a split request names its pieces. */
export function rewrite(
  claim: DeviceClaim,
  groups: readonly Piece[][],
  wishes: readonly Wish[],
  orAny: boolean,
): DeviceClaim {
  const pieces = groups.flat();
  const piecesOf = (name: string) =>
    pieces.filter(({ from }) => from.name === name).map((piece) => piece.name);
  const renamed = <T extends { requests?: string[] }>(entry: T): T =>
    entry.requests
      ? {
          ...entry,
          requests: entry.requests.flatMap((name) => (piecesOf(name).length > 0 ? piecesOf(name) : [name])),
        }
      : entry;
  const written = groups.map((group) => writeGroup(group, wishes, orAny));
  return {
    requests: [
      ...written.flatMap(({ requests }) => requests),
      ...claim.requests.filter(({ name }) => piecesOf(name).length === 0),
    ],
    constraints: [
      ...(claim.constraints ?? []).map(renamed),
      ...written.flatMap(({ constraints }) => constraints),
    ],
    config: claim.config?.map(renamed),
  };
}
