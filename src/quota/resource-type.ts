import { LRUCache } from 'lru-cache';
import { getOrCreate, lazy } from '../api/collections.ts';
import { DEVICE_PROFILES, type DeviceProfile } from '../api/device-profile.ts';
import type { Consumer } from '../api/fields.ts';
import type { DisplayUnit } from '../api/quantity.ts';
import { REGISTRATIONS, type ResourceRegistration } from '../api/resource-registration.ts';
import { FieldCompiler, FieldError } from '../cel/fields.ts';
import { Profile } from '../devices/profile.ts';
import { accountOf, type Account, type Payer } from './account.ts';
import {
  compiledPolicyOf,
  type ChargingPolicy,
  type CompiledPolicy,
  type Compilers,
} from './compiled-policy.ts';
import { compileConsumer } from './consumers.ts';
import type { Namespace } from './namespace.ts';
import { profileProblems } from './profile-problems.ts';
import { asCaps, sharingOf, splitAtPool, type Sharing } from './sharing.ts';

export interface ResourceType {
  name: string;
  unit: DisplayUnit;
  owner: CompiledPolicy;
  /** Who pays for it in a namespace. Throws a FieldError where a template fails. */
  accounts(namespace: Namespace | undefined, payer?: Payer): Account[];
}

/** A policy that registers resource types: a DeviceProfile or a ResourceRegistration. */
export interface TypeOwner extends CompiledPolicy {
  types: ResourceType[];
}

export interface CompiledProfile extends TypeOwner, ChargingPolicy {
  profile: Profile;
  sharing?: Sharing;
  /** The kinds of its consumers that are made from a pod's user. */
  userKinds: string[];
}

const USERS_CACHED = 1000;

/**
 * Compiles a policy's consumers. Returns `makeType`, which makes a resource type that they pay for, and the indexes of
 * those whose templates read `user`.
 */
function typeFactory(fields: FieldCompiler, templates: Consumer[] | undefined) {
  const compiled = templates?.map((template, i) => {
    fields.reads.delete('user');
    const render = compileConsumer(fields, `spec.consumers[${i}]`, template);
    return { render, ofUser: fields.reads.has('user') };
  });
  const userPositions = (compiled ?? []).flatMap(({ ofUser }, i) => (ofUser ? [i] : []));
  const makeType = (owner: CompiledPolicy, name: string, unit: DisplayUnit): ResourceType => {
    const accountsOf = (namespace: Namespace | undefined, user: string | undefined): Account[] => {
      if (!compiled && namespace) return [accountOf({ kind: 'Namespace', name: namespace.name }, name)];
      if (!compiled)
        throw new FieldError(
          'spec.consumers',
          'a cluster-scoped object has no namespace to pay; set spec.claim.consumer',
        );
      const variables = { namespaceObject: namespace?.cel() ?? null, user };
      const all = compiled
        .filter(({ ofUser }) => !ofUser || user !== undefined)
        .map(({ render, ofUser }): Account => {
          const account = accountOf(render(variables), name);
          return ofUser ? { ofUser, ...account } : account;
        });
      return [...new Map(all.map((account) => [account.key, account])).values()];
    };
    const known = new WeakMap<object, Account[]>();
    // Tenants choose users' names, so only the most recent users' accounts are cached.
    const ofUsers = lazy(
      () => new LRUCache<string, { common: Account[]; all: Account[] }>({ max: USERS_CACHED }),
    );
    const accounts: ResourceType['accounts'] = (namespace, { user } = {}) => {
      const common = getOrCreate(known, namespace ?? owner, () => accountsOf(namespace, undefined));
      if (user === undefined || userPositions.length === 0) return common;
      const key = `${namespace?.name ?? ''}/${user}`;
      const cached = ofUsers().get(key);
      if (cached?.common === common) return cached.all;
      const all = accountsOf(namespace, user).map(
        (account) => common.find((one) => one.key === account.key) ?? account,
      );
      ofUsers().set(key, { common, all });
      return all;
    };
    return { name, unit, owner, accounts };
  };
  return { makeType, userPositions };
}

/**
 * Under `sharing`, a preemptible object pays the consumers before the pool only in `PROFILE/preemptible`, for which
 * `isCap` is set. In the other types it pays only the pool and those after it.
 */
function sharedType(type: ResourceType, sharing: Sharing, isCap: boolean): ResourceType {
  const known = new WeakMap<Account[], Record<'firm' | 'preemptible', Account[]>>();
  const accounts: ResourceType['accounts'] = (namespace, payer) => {
    const all = type.accounts(namespace, payer);
    const { firm, preemptible } = getOrCreate(known, all, () => {
      const { own, shared } = splitAtPool(all, sharing);
      if (!isCap) return { firm: [...own, ...shared], preemptible: shared };
      const caps = asCaps(own, sharing);
      return { firm: caps, preemptible: caps };
    });
    return payer?.preemptible ? preemptible : firm;
  };
  return { ...type, accounts };
}

/** No object is charged hours. Its accounts are those whose budgets the object's use will come out of. */
const budgetType = (type: ResourceType, kind: string): ResourceType => ({
  ...type,
  accounts: (namespace, payer) =>
    type.accounts(namespace, payer).filter(({ consumer }) => consumer.kind === kind),
});

export function compileProfile(object: DeviceProfile, compilers: Compilers): CompiledProfile {
  const { metadata, spec } = object;
  const fields = new FieldCompiler(compilers.deviceConsumers);
  const { makeType, userPositions } = typeFactory(fields, spec.consumers);
  const problems = [...fields.problems, ...profileProblems(object, userPositions)];
  const policy = compiledPolicyOf(DEVICE_PROFILES.kind, metadata, spec.namespaceSelector, problems);
  const profile = new Profile(object);
  const [{ quota, whenExhausted }, sharing] = [spec, sharingOf(object)];
  const names = quota === 'Enforced' ? [...profile.types, ...(sharing ? [profile.preemptibleType] : [])] : [];
  const types = names.map((name) => {
    const type = makeType(policy, name, name === profile.memoryType ? 'Bytes' : 'Count');
    return sharing ? sharedType(type, sharing, name === profile.preemptibleType) : type;
  });
  const budget = quota === 'Enforced' ? spec.metering?.budget : undefined;
  if (budget) types.push(budgetType(makeType(policy, profile.hoursType, 'Count'), budget.consumer));
  const userKinds = userPositions.flatMap((i) => spec.consumers?.[i]?.kind ?? []);
  return { ...policy, profile, types, whenExhausted, userKinds, sharing };
}

export function compileRegistration(
  { metadata, spec }: ResourceRegistration,
  compilers: Compilers,
): TypeOwner {
  const fields = new FieldCompiler(compilers.consumers);
  const { makeType } = typeFactory(fields, spec.consumers);
  const policy = compiledPolicyOf(REGISTRATIONS.kind, metadata, undefined, fields.problems);
  return { ...policy, types: [makeType(policy, metadata.name, spec.unit)] };
}
