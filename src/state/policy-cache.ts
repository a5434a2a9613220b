import type { z } from 'zod';
import { CLAIM_POLICIES, GRANT_POLICIES } from '../api/creation-policy.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { BerthKind, BerthObject } from '../api/kind.ts';
import { LOCALITY_POLICIES } from '../api/locality-policy.ts';
import { valueAt } from '../api/object.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { compareText, suggestion } from '../api/text.ts';
import {
  compileLocalityPolicy,
  resolveLocality,
  whyNotInForce,
  type ActiveLocalityPolicy,
} from '../locality/policy.ts';
import { compileClaimPolicy, compileGrantPolicy } from '../quota/creation-policy.ts';
import { PolicySet } from '../quota/policy-set.ts';
import { compileProfile, compileRegistration } from '../quota/resource-type.ts';
import {
  createCompilers,
  revisionOf,
  type Compilers,
  type CompiledPolicy,
} from '../quota/compiled-policy.ts';
import { indexerByName, type Indexer } from './indexer.ts';

/** The stored objects of one policy kind. Each is compiled once per generation. */
export class PolicyStore<S extends CompiledPolicy = CompiledPolicy> {
  readonly items = new Map<string, { object: BerthObject; policy: S }>();

  constructor(
    readonly kind: BerthKind,
    readonly read: (object: unknown) => { object: BerthObject; compile: () => S },
  ) {}

  get compiledPolicies(): S[] {
    return [...this.items.values()].map(({ policy }) => policy);
  }

  indexer(onChange: () => void): Indexer {
    return indexerByName(
      this.read,
      () => this.items.keys(),
      (name, next) => {
        const old = this.items.get(name);
        const same = old && next && revisionOf(old.object.metadata) === revisionOf(next.object.metadata);
        if (next) this.items.set(name, { object: next.object, policy: same ? old.policy : next.compile() });
        else this.items.delete(name);
        if (!same) onChange();
      },
    );
  }
}

/** Every stored profile, policy and registration, and which of them are in force. */
export class PolicyCache {
  readonly #compilers = createCompilers();
  readonly profiles = this.#createStore(DEVICE_PROFILES, compileProfile);
  readonly registrations = this.#createStore(REGISTRATIONS, compileRegistration);
  readonly claimPolicies = this.#createStore(CLAIM_POLICIES, compileClaimPolicy);
  readonly grantPolicies = this.#createStore(GRANT_POLICIES, compileGrantPolicy);
  readonly localityPolicies = this.#createStore(LOCALITY_POLICIES, compileLocalityPolicy);
  readonly stores: readonly PolicyStore[] = [
    this.profiles,
    this.registrations,
    this.claimPolicies,
    this.grantPolicies,
    this.localityPolicies,
  ];

  policies = this.#combine();
  /** The LocalityPolicies in force, sorted by name, which is the order in which they are tried. */
  activeLocalityPolicies: readonly ActiveLocalityPolicy[] = [];

  rebuild(): void {
    this.policies = this.#combine();
    this.activeLocalityPolicies = this.localityPolicies.compiledPolicies
      .flatMap((policy) => resolveLocality(policy, this.policies) ?? [])
      .sort((a, b) => compareText(a.name, b.name));
  }

  /**
   * Returns a warning if a grant's consumer kind looks like a misspelling of one that policies charge. An
   * unrelated kind gets none, because its policy may be applied later.
   */
  misspeltKind(kind: string): string | undefined {
    const specs = this.stores.flatMap(({ items }) => [...items.values()].map(({ object }) => object.spec));
    const consumers = specs.flatMap((spec) =>
      [valueAt(spec, ['consumers']), valueAt(spec, ['claim', 'consumer'])].flat(),
    );
    const known = [
      'Namespace',
      ...consumers.map((one) => valueAt(one, ['kind'])).filter((one) => typeof one === 'string'),
    ];
    const hint = known.includes(kind) ? '' : suggestion(kind, known);
    return hint ? `nothing charges a consumer of the kind "${kind}"${hint}` : undefined;
  }

  /** Why a stored policy is not in force, or `undefined` if it is. */
  rejection(policy: CompiledPolicy): string | undefined {
    const locality = this.localityPolicies.items.get(policy.name)?.policy;
    return policy === locality
      ? whyNotInForce(locality, this.policies)
      : this.policies.rejected.get(policy.key);
  }

  /** Why an object of one of these kinds would not be in force if it were stored now. */
  wouldReject(kind: string, object: unknown): string | undefined {
    if (kind === LOCALITY_POLICIES.key)
      return whyNotInForce(this.localityPolicies.read(object).compile(), this.policies);
    let key = '';
    const withObject = <S extends CompiledPolicy>(store: PolicyStore<S>): S[] => {
      if (store.kind.key !== kind) return store.compiledPolicies;
      const policy = store.read(object).compile();
      key = policy.key;
      return [...store.compiledPolicies.filter((other) => other.key !== key), policy];
    };
    return this.#combine(withObject).rejected.get(key);
  }

  #combine(
    sourcesOf = <S extends CompiledPolicy>(store: PolicyStore<S>): S[] => store.compiledPolicies,
  ): PolicySet {
    return new PolicySet({
      profiles: sourcesOf(this.profiles),
      registrations: sourcesOf(this.registrations),
      claimPolicies: sourcesOf(this.claimPolicies),
      grantPolicies: sourcesOf(this.grantPolicies),
    });
  }

  #createStore<T extends BerthObject, S extends CompiledPolicy>(
    kind: Omit<BerthKind, 'schema'> & { schema: BerthKind['schema'] & z.ZodType<T> },
    compile: (object: T, compilers: Compilers) => S,
  ): PolicyStore<S> {
    const schema: z.ZodType<T> = kind.schema;
    return new PolicyStore(kind, (raw) => {
      const object = schema.parse(raw);
      return { object, compile: () => compile(object, this.#compilers) };
    });
  }
}
