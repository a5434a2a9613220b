import { getOrCreate, groupBy } from '../api/collections.ts';
import { formatProblems } from '../api/object.ts';
import { formatAmount } from '../api/quantity.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { DRA_CLAIM, POD, typeMetaOf } from '../api/resource.ts';
import { compareText, suggestion } from '../api/text.ts';
import type { Account } from './account.ts';
import { describePolicy, type CompiledPolicy } from './compiled-policy.ts';
import type { ClaimPolicy, CreationPolicy } from './creation-policy.ts';
import type { CompiledProfile, ResourceType, TypeOwner } from './resource-type.ts';

interface CompiledPolicies {
  profiles: readonly CompiledProfile[];
  registrations: readonly TypeOwner[];
  claimPolicies: readonly ClaimPolicy[];
  grantPolicies: readonly CreationPolicy[];
}

interface Aged {
  metadata: Pick<CompiledPolicy['metadata'], 'name' | 'creationTimestamp'>;
}

/** An object that is not stored yet has no creation time, and `~` sorts it last. */
export const oldestFirst = (a: Aged, b: Aged): number =>
  compareText(a.metadata.creationTimestamp ?? '~', b.metadata.creationTimestamp ?? '~') ||
  compareText(a.metadata.name, b.metadata.name);

/**
 * The policies in force at one moment. If two conflict the older one wins, so a new object never displaces
 * one in use.
 */
export class PolicySet {
  readonly types = new Map<string, ResourceType>();
  /** Why a policy is not in force, by its key. */
  readonly rejected = new Map<string, string>();
  /** Every valid profile, with or without quota. */
  readonly profiles: readonly CompiledProfile[];
  readonly chargingProfiles: readonly CompiledProfile[];
  /** Those that are not in `Warn`. Any of them can have pods in the queue, if only those of a group. */
  readonly enforcingProfiles: readonly CompiledProfile[];
  /** The enforcing ones that have a `topology`. */
  readonly profilesWithLevels: readonly CompiledProfile[];
  readonly meteringProfiles: readonly CompiledProfile[];
  readonly budgetingProfiles: readonly CompiledProfile[];
  /** Whether any profile lends. */
  readonly hasSharing: boolean;
  readonly claimPolicies: ReadonlyMap<string, readonly ClaimPolicy[]>;
  readonly grantPolicies: ReadonlyMap<string, readonly CreationPolicy[]>;
  /** Claim and grant creation policies together, by trigger kind. */
  readonly creationPolicies: ReadonlyMap<string, readonly CreationPolicy[]>;
  /** By trigger kind: a policy in force, whose API version the others must use. */
  readonly #triggers = new Map<string, CreationPolicy>();
  /** By the type that they charge. */
  readonly #charging = new Map<string, ClaimPolicy[]>();

  constructor(readonly compiledPolicies: CompiledPolicies) {
    for (const owner of [...compiledPolicies.profiles, ...compiledPolicies.registrations].sort(oldestFirst)) {
      const taken = this.types.get(owner.types[0]?.name ?? '');
      this.#rejectIfInvalid(
        owner,
        taken && `the type ${taken.name} already belongs to ${describePolicy(taken.owner)}`,
      );
      if (this.#inForce(owner)) for (const type of owner.types) this.types.set(type.name, type);
    }
    this.profiles = compiledPolicies.profiles.filter((profile) => this.#inForce(profile)).sort(oldestFirst);
    this.chargingProfiles = this.profiles.filter((profile) => profile.types.length > 0);
    this.enforcingProfiles = this.chargingProfiles.filter(({ whenExhausted }) => whenExhausted !== 'Warn');
    this.profilesWithLevels = this.enforcingProfiles.filter(({ profile }) => profile.spec.topology?.length);
    this.meteringProfiles = this.chargingProfiles.filter(({ profile }) => profile.spec.metering);
    this.budgetingProfiles = this.meteringProfiles.filter(({ profile }) => profile.spec.metering?.budget);
    this.hasSharing = this.enforcingProfiles.some(({ sharing }) => sharing);

    const enabled = [...compiledPolicies.claimPolicies, ...compiledPolicies.grantPolicies].filter(
      (policy) => !policy.disabled,
    );
    for (const policy of enabled.sort(oldestFirst)) {
      this.#rejectIfInvalid(policy, this.missingType(policy.types) ?? this.#versionConflict(policy));
      if (this.#inForce(policy)) this.#triggers.set(policy.triggerKind, policy);
    }
    const byKind = <P extends CreationPolicy>(policies: readonly P[]) =>
      groupBy(
        policies.filter((policy) => !policy.disabled && this.#inForce(policy)).sort(oldestFirst),
        (policy) => policy.triggerKind,
      );
    this.claimPolicies = byKind(compiledPolicies.claimPolicies);
    this.grantPolicies = byKind(compiledPolicies.grantPolicies);
    this.creationPolicies = byKind(enabled);
    for (const policy of [...this.claimPolicies.values()].flat()) {
      for (const type of policy.types)
        getOrCreate(this.#charging, type, (): ClaimPolicy[] => []).push(policy);
    }
  }

  /**
   * An error message for the first of these types that nothing registers, with the nearest known type as a
   * suggestion.
   */
  missingType(types: readonly string[]): string | undefined {
    const missing = types.find((type) => !this.types.has(type));
    if (missing === undefined) return undefined;
    return `no DeviceProfile or ResourceRegistration registers the type "${missing}"${suggestion(missing, this.types.keys())}`;
  }

  /** Whether a type is `PROFILE/ANYTHING` of a profile that is in force, and does not limit that. */
  isUnlimited(type: string): boolean {
    return !this.types.has(type) && this.profiles.some(({ name }) => type.startsWith(`${name}/`));
  }

  /** Whether going over a limit of this type is refused, or queued, for any object but a reservation. */
  isEnforced(type: string): boolean {
    const charging = [this.profileOwning(type) ?? [], this.policiesCharging(type)].flat();
    return charging.length === 0 || charging.some(({ whenExhausted }) => whenExhausted !== 'Warn');
  }

  policiesCharging(type: string): readonly ClaimPolicy[] {
    return this.#charging.get(type) ?? [];
  }

  profileOwning(type: string): CompiledProfile | undefined {
    const owner = this.types.get(type)?.owner.key;
    return this.chargingProfiles.find((profile) => profile.key === owner);
  }

  /** Whether a type is a profile's total, and not one of its models. */
  isTotal(type: string): boolean {
    return this.profileOwning(type)?.name === type;
  }

  /** Whether an account's consumer is of a kind that is made from a pod's user. */
  isOfUser({ consumer, type }: Pick<Account, 'consumer' | 'type'>): boolean {
    return this.profileOwning(type)?.userKinds.includes(consumer.kind) ?? false;
  }

  /** The kinds whose objects can be charged in a type. */
  kindsCharging(type: string): string[] {
    const profile = this.profileOwning(type)?.profile;
    const kinds = new Set([
      QUOTA_CLAIMS.key,
      ...(profile ? [POD] : []),
      ...(profile?.hasDra ? [DRA_CLAIM] : []),
    ]);
    for (const { triggerKind } of this.policiesCharging(type)) kinds.add(triggerKind);
    return [...kinds];
  }

  format(type: string, amount: bigint): string {
    return formatAmount(amount, this.types.get(type)?.unit);
  }

  #inForce(policy: CompiledPolicy): boolean {
    return !this.rejected.has(policy.key);
  }

  #rejectIfInvalid(policy: CompiledPolicy, conflict: string | undefined): void {
    const reason = policy.problems.length > 0 ? formatProblems(policy.problems) : conflict;
    if (reason !== undefined) this.rejected.set(policy.key, reason);
  }

  /**
   * Refuses a second API version of one trigger kind. A kind is watched in one version, and CEL written for
   * another would read the wrong fields.
   */
  #versionConflict(policy: CreationPolicy): string | undefined {
    const other = this.#triggers.get(policy.triggerKind);
    if (!other || other.trigger.version === policy.trigger.version) return undefined;
    return `${describePolicy(other)} already follows this kind as ${typeMetaOf(other.trigger).apiVersion}; use that version`;
  }
}
