import { isDeepStrictEqual } from 'node:util';

const includesAll = (whole, part) => part.every((one) => whole?.includes(one));

/** Limits on what a user may write can go or widen, and cannot appear. Any other trait can appear, and cannot go. */
function isKept(trait, was, is) {
  if (trait === 'required') return includesAll(was, is ?? []);
  if (trait === 'choices') return is === undefined || (was !== undefined && includesAll(is, was));
  if (trait.startsWith('max')) return is === undefined || is >= was;
  if (trait.startsWith('min')) return is === undefined || is <= was;
  if (was === undefined) return true;
  return Array.isArray(was) && trait !== 'default' ? includesAll(is, was) : isDeepStrictEqual(is, was);
}

const show = (value) => JSON.stringify(value) ?? 'unset';

/** Each way in which one part of today's surface would fail a program written against a release's. */
export const breaks = (released, today) =>
  Object.entries(released).flatMap(([name, was]) => {
    const is = today[name];
    if (!is) return [`${name} is gone`];
    return Object.keys({ ...was, ...is })
      .filter((trait) => !isKept(trait, was[trait], is[trait]))
      .map((trait) => `${name}: ${trait} was ${show(was[trait])}, and is ${show(is[trait])}`);
  });
