// What can be wrong in a profile's `sharing` that its schema cannot say.
import type { DeviceProfile } from '../api/device-profile.ts';
import { durationProblem, parseDuration } from '../api/duration.ts';
import type { FieldProblem } from '../api/object.ts';
import { firstDuplicate, suggestion } from '../api/text.ts';
import { Profile } from '../devices/profile.ts';
import { duplicateTypeProblems } from './compiled-policy.ts';

type SharingSpec = NonNullable<DeviceProfile['spec']['sharing']>;

function poolProblem(pool: string, kinds: readonly string[]): string | undefined {
  const named = JSON.stringify(pool);
  if (kinds.length < 2) return 'needs at least two spec.consumers: the team, and then the pool';
  if (!kinds.includes(pool))
    return `no consumer has the kind ${named}${suggestion(pool, kinds) || `; choose from ${kinds.slice(1).join(', ')}`}`;
  if (kinds[0] === pool)
    return `${named} is the first consumer, and the pool must come after the team that borrows from it`;
  return kinds.indexOf(pool) === kinds.lastIndexOf(pool)
    ? undefined
    : `more than one consumer has the kind ${named}`;
}

/** `kinds` are those of all the consumers, among which the pool is known to be. */
function sharesProblem({ pool, shares = [] }: SharingSpec, kinds: readonly string[]): string | undefined {
  const beforePool = kinds.slice(0, kinds.indexOf(pool));
  for (const kind of shares) {
    const named = JSON.stringify(kind);
    if (kind === pool) return `${named} is the pool, which lends and has no share; remove it from this list`;
    if (!kinds.includes(kind))
      return `no consumer has the kind ${named}${suggestion(kind, beforePool) || `; choose from ${beforePool.join(', ')}`}`;
    if (!beforePool.includes(kind))
      return `${named} comes after the pool in spec.consumers; move it before ${pool}, or remove it from this list`;
    if (kinds.indexOf(kind) !== kinds.lastIndexOf(kind))
      return `more than one consumer has the kind ${named}; give each level a kind of its own`;
  }
  const twice = firstDuplicate(shares);
  if (twice !== undefined) return `names ${twice} twice; list each level once`;
  const expected = beforePool.slice(Math.min(...shares.map((kind) => kinds.indexOf(kind))));
  const [missing, remedy] = [expected.filter((kind) => !shares.includes(kind)), `[${expected.join(', ')}]`];
  if (missing.length > 0)
    return `leaves out ${missing.join(', ')}, and every consumer from the team to the pool has a share; write ${remedy}, or reorder spec.consumers`;
  return expected.every((kind, i) => kind === shares[i])
    ? undefined
    : `must be in the order of spec.consumers, with the team first; write ${remedy}, or reorder spec.consumers`;
}

/** The first fault in the places of the pool, the shares and the users among the consumers. Each rests on the one before. */
function treeProblem(
  sharing: SharingSpec,
  kinds: readonly string[],
  userPositions: readonly number[],
): FieldProblem | undefined {
  const ofPool = poolProblem(sharing.pool, kinds);
  if (ofPool !== undefined) return { field: 'spec.sharing.pool', message: ofPool };
  const ofShares = sharesProblem(sharing, kinds);
  if (ofShares !== undefined) return { field: 'spec.sharing.shares', message: ofShares };
  // A pod may have no user, and must still have a team and a pool.
  const team = kinds.indexOf(sharing.pool) - (sharing.shares?.length ?? 1);
  const misplaced = userPositions.findLast((position) => position >= team);
  if (misplaced === undefined) return undefined;
  return {
    field: `spec.consumers[${misplaced}]`,
    message: `with spec.sharing, a consumer that reads user must come before the team, which is ${sharing.shares ? 'the first of spec.sharing.shares' : 'just before the pool'}`,
  };
}

function* durationProblems(sharing: SharingSpec): Generator<FieldProblem> {
  // 0s turns these off, which an admin may want.
  const mayBeZero = ['minRunTime', 'halfLife', 'maxProtectionTime'] as const;
  const checked = mayBeZero.filter((field) => parseDuration(sharing[field]) !== 0);
  for (const field of [...checked, 'maxGracePeriod', 'rebalanceAfter'] as const) {
    const text = sharing[field];
    const message = text === undefined ? undefined : durationProblem(text);
    if (message === undefined) continue;
    const isMeantAsNever = field === 'rebalanceAfter' && parseDuration(text ?? '') === 0;
    yield {
      field: `spec.sharing.${field}`,
      message: isMeantAsNever ? `${message}; to move no loan, remove the field` : message,
    };
  }
}

function whyNotKeptFree(type: string, profile: Profile): string {
  const { types, spec, name, memoryType } = profile;
  const model = spec.models?.find((one) => `${name}/${one.name}` === type);
  if (model) return `the pool has no limit on ${type}; set limited: true on the model ${model.name}`;
  if (type === memoryType) return `the pool has no limit on ${type}; set spec.limitMemory`;
  return `${JSON.stringify(type)} is not a type that this profile lends${suggestion(type, types) || `; choose from ${types.join(', ')}`}`;
}

function* keepFreeProblems({ keepFree = [] }: SharingSpec, profile: Profile): Generator<FieldProblem> {
  yield* duplicateTypeProblems('spec.sharing.keepFree', keepFree);
  for (const [i, { resourceType }] of keepFree.entries())
    if (!profile.types.includes(resourceType))
      yield {
        field: `spec.sharing.keepFree[${i}].resourceType`,
        message: whyNotKeptFree(resourceType, profile),
      };
}

/** `userPositions` are the indexes of the consumers whose templates read `user`. */
export function* sharingProblems(
  object: DeviceProfile,
  userPositions: readonly number[],
): Generator<FieldProblem> {
  const { sharing, quota, consumers = [], models = [] } = object.spec;
  if (!sharing) return;
  const kinds = consumers.map(({ kind }) => kind);
  const ofTree = treeProblem(sharing, kinds, userPositions);
  if (ofTree) yield ofTree;
  yield* durationProblems(sharing);
  yield* keepFreeProblems(sharing, new Profile(object));
  if (quota === 'None')
    yield { field: 'spec.sharing', message: 'needs quota to lend, and spec.quota is None' };
  const reserved = models.findIndex(({ name }) => name === 'preemptible');
  if (reserved >= 0)
    yield {
      field: `spec.models[${reserved}].name`,
      message: 'with spec.sharing, preemptible is reserved for the cap on borrowing; rename the model',
    };
}

/** What is valid, and does not do what it seems to. */
export function sharingWarnings({ spec: { sharing } }: Pick<DeviceProfile, 'spec'>): string[] {
  if (sharing?.rebalanceAfter === undefined) return [];
  const { rebalanceAfter, minRunTime } = sharing;
  return (parseDuration(rebalanceAfter) ?? 0) < (parseDuration(minRunTime) ?? 0)
    ? [
        `spec.sharing.rebalanceAfter is ${rebalanceAfter}, but no loan is moved before its minRunTime of ${minRunTime}; raise the one, or lower the other`,
      ]
    : [];
}
