// Queues may be at any depth of their tree, but a profile gives every namespace a consumer at every level.
import type { Consumer } from '../../api/fields.ts';
import { listSome } from '../../api/text.ts';
import type { Note } from './conversion.ts';
import { lookupSize, MAX_LOOKUP_SIZE, type Layer } from './layers.ts';
import type { Department, Limit } from './limit.ts';

/** One level of the tree: the department of each limit. */
export type Level = Map<Limit, Department>;

/** A profile has at most 8 consumers, and two are the queue and the pool. */
const MAX_LEVELS = 6;

/** The name of a pool or a department that is made for one queue. No object's name has a slash. */
export const nameAlone = ({ name }: Pick<Consumer, 'name'>): string => `${name.slice(0, 240)}/alone`;

/** A queue that is less deep is its own department, with the same limits, which changes nothing for it. */
function levelAt(depth: number, kind: string, layer: Layer): Level {
  return new Map(
    layer.flatMap((limit) => {
      const { payer, amount, flavors, lending } = limit;
      if (!lending) return [];
      const { share, flavorShares, borrowing, departments } = lending;
      const alone = { name: nameAlone(payer), amount, flavors, share, flavorShares, borrowing };
      return [
        [limit, { ...(departments[depth] ?? alone), kind: depth === 0 ? kind : `${kind}${depth + 1}` }],
      ];
    }),
  );
}

function fitsInExpression(level: Level): boolean {
  const names = new Map(
    [...level].flatMap(([{ payer }, { name }]) =>
      ('key' in payer.namespaces ? payer.namespaces.values : []).map((value) => [value, name] as const),
    ),
  );
  return [...names].reduce((size, [value, name]) => size + lookupSize(value, name), 0) <= MAX_LOOKUP_SIZE;
}

/** The levels between a layer's queues and their pools, in the order of a profile's consumers: the widest last. */
export function levelsOf(layer: Layer, note: Note): Level[] {
  const paths = layer.map(({ lending }) => lending?.departments ?? []);
  const deepest = paths.reduce((longest, path) => (path.length > longest.length ? path : longest));
  const levels: Level[] = [];
  for (const [depth, { kind }] of deepest.slice(0, MAX_LEVELS).entries()) {
    const level = levelAt(depth, kind, layer);
    if (!fitsInExpression(level)) break;
    levels.unshift(level);
  }
  const lost = new Set(paths.flatMap((path) => path.slice(levels.length).map(({ name }) => name)));
  if (lost.size > 0)
    note(
      `the shares and limits of ${listSome([...lost])} were not carried over, as ${levels.length === MAX_LEVELS ? `a profile has at most ${MAX_LEVELS} levels between a queue and its pool` : 'their queues are too many to list in one expression'}`,
    );
  return levels;
}
