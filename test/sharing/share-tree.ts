// The departments and divisions of a sharing simulation, and the settings of `sharing` that a run may have.
import { sum } from '../queue/true-usage.ts';
import { generator } from '../../src/api/random.ts';
import { H100S } from './true-holdings.ts';

export const REBALANCE_AFTER = 6000;
export const MAX_PROTECTION_TIME = 6000;
export const DEFAULT_PROTECTION_TIME = 1_800_000;

/** The kinds above a team, lowest first. */
const KINDS = ['Department', 'Division'];
/** For each number of levels above the team: the ways to put three teams into the nodes of those levels. */
const SHAPES = [
  [[]],
  [['xxy'], ['xyx'], ['yxx'], ['xxy'], ['xyx'], ['xxx']],
  [
    ['xxy', 'ppq'],
    ['yxx', 'qpp'],
    ['xyz', 'ppq'],
    ['xyz', 'pqp'],
    ['xyx', 'ppp'],
  ],
];

/** One level, and every setting at its default. */
export const PLAIN_SHARING = {
  shape: [],
  /** How a department's share compares with those of its teams together: `same`, `more` or `less`. */
  departmentShares: 'same',
  departmentCap: 8,
  hasPriorities: false,
  rebalanceAfter: undefined,
  maxProtectionTime: undefined,
  halfLife: undefined,
  /** By type. */
  keepFree: {},
};

/** These have a generator of their own, so that they move nothing else of a seed. */
export function sharingTraitsOf(seed) {
  const random = generator(Math.imul(seed, 0x9e3779b1));
  const pick = (items) => items[Math.floor(random() * items.length)];
  const hasPriorities = pick([true, false]);
  return {
    shape: pick(pick(SHAPES)),
    departmentShares: pick(['same', 'same', 'more', 'more', 'less']),
    departmentCap: pick([6, 8, 8]),
    hasPriorities,
    /** Gives a workload's `berth.dev/priority`, if it is to have one. */
    anyPriority: () => (hasPriorities ? pick([undefined, undefined, -1, 5, 5, 20]) : undefined),
    rebalanceAfter: pick([undefined, undefined, REBALANCE_AFTER]),
    maxProtectionTime: pick([undefined, MAX_PROTECTION_TIME, MAX_PROTECTION_TIME]),
    halfLife: pick([undefined, 0, 20_000]),
    keepFree: pick([{}, {}, {}, {}, {}, { gpu: 1 }, { gpu: 2 }, { [H100S]: 1 }]),
  };
}

/**
 * Every consumer that has a share, level by level from the teams up. Each is a side in a reclaim. With `more`, this
 * takes one GPU from a team's limits, and leaves it to its department.
 */
export function sidesOf({ shape, departmentShares, departmentCap }, teams, types) {
  const names = Object.keys(teams);
  const ofTeams = names.map((name) => ({ kind: 'Team', name, teams: [name], limits: teams[name] }));
  const above = shape.flatMap((row, level) =>
    [...new Set(row)].map((name) => {
      const members = names.filter((_, i) => row[i] === name);
      const limits = Object.fromEntries(types.map((type) => [type, sum(members, (one) => teams[one][type])]));
      if (departmentShares === 'less' && members.length > 1) limits.gpu -= 1;
      limits['gpu/preemptible'] = Math.max(departmentCap, limits.gpu);
      return { kind: KINDS[level], name, teams: members, limits };
    }),
  );
  if (departmentShares === 'more' && shape.length > 0) {
    const smallestFirst = Object.values(teams).toSorted((a, b) => a.gpu - b.gpu);
    smallestFirst.find(({ gpu }) => gpu > 0).gpu -= 1;
  }
  return [...ofTeams, ...above];
}

export const kindsOf = (sides) => [...new Set(sides.map(({ kind }) => kind))];

/** A team, its department and so on. */
export const pathOf = ({ sides }, team) => sides.filter(({ teams }) => teams.includes(team));

/** The sides of two teams just below their lowest common ancestor. Those of one team are both that team. */
export function sidesBetween(world, one, other) {
  const paths = [pathOf(world, one), pathOf(world, other)];
  const level = paths[0].findLastIndex((side) => !paths[1].includes(side));
  return paths.map((path) => path[Math.max(0, level)]);
}

/** Whether, at every level, the shares add up to no more than the one above them. */
export function doSharesFit({ sides, pool, types }) {
  const parentOf = (side) => {
    const path = pathOf({ sides }, side.teams[0]);
    return path[path.indexOf(side) + 1]?.limits ?? pool;
  };
  const siblingsOf = (side) => sides.filter((other) => parentOf(other) === parentOf(side));
  return sides.every((side) =>
    types.every((type) => sum(siblingsOf(side), ({ limits }) => limits[type]) <= parentOf(side)[type]),
  );
}
