import type { z } from 'zod';
import { CLAIM_POLICIES, GRANT_POLICIES } from '../api/creation-policy.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { BerthKind, BerthObject } from '../api/kind.ts';
import { LOCALITY_POLICIES } from '../api/locality-policy.ts';
import { formatProblems, metadataOf, valueAt } from '../api/object.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { compareText, suggestion } from '../api/text.ts';
import { WORKLOAD_POLICIES } from '../api/workload-policy.ts';
import {
  compileLocalityPolicy,
  resolveLocality,
  whyNotInForce,
  type ActiveLocalityPolicy,
} from '../locality/policy.ts';
import { createCompilers, type CompiledPolicy, type Compilers } from '../quota/compiled-policy.ts';
import { compileClaimPolicy, compileGrantPolicy } from '../quota/creation-policy.ts';
import { PolicySet } from '../quota/policy-set.ts';
import { compileProfile, compileRegistration } from '../quota/resource-type.ts';
import { compileWorkloadPolicy, type CompiledWorkloadPolicy } from '../terms/workload-policy.ts';
import { PolicyStore, type AnyPolicyStore } from './policy-store.ts';

/** Every stored profile, policy and registration, and which of them are in force. */
export class PolicyCache {
  readonly #compilers = createCompilers();
  /** One store for each policy kind. `#createStore` adds to it. */
  readonly stores: AnyPolicyStore[] = [];
  readonly profiles = this.#createStore(DEVICE_PROFILES, compileProfile);
  readonly registrations = this.#createStore(REGISTRATIONS, compileRegistration);
  readonly claimPolicies = this.#createStore(CLAIM_POLICIES, compileClaimPolicy);
  readonly grantPolicies = this.#createStore(GRANT_POLICIES, compileGrantPolicy);
  readonly localityPolicies = this.#createStore(LOCALITY_POLICIES, compileLocalityPolicy, whyNotInForce);

  readonly workloadPolicies = this.#createStore(WORKLOAD_POLICIES, compileWorkloadPolicy, ({ problems }) =>
    problems.length > 0 ? formatProblems(problems) : undefined,
  );

  policies = this.#combine();
  /** The WorkloadPolicies in force, sorted by name, which is the order in which they are tried. */
  activeWorkloadPolicies: readonly CompiledWorkloadPolicy[] = [];
  /** The LocalityPolicies in force, sorted by name, which is the order in which they are tried. */
  activeLocalityPolicies: readonly ActiveLocalityPolicy[] = [];

  rebuild(): void {
    this.policies = this.#combine();
    this.activeLocalityPolicies = this.localityPolicies.compiledPolicies
      .flatMap((policy) => resolveLocality(policy, this.policies) ?? [])
      .sort((a, b) => compareText(a.name, b.name));
    this.activeWorkloadPolicies = this.workloadPolicies.compiledPolicies
      .filter(({ problems }) => problems.length === 0)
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
  rejection({ kind, name }: CompiledPolicy): string | undefined {
    return this.stores.find((store) => store.kind.kind === kind)?.rejection(name, this.policies);
  }

  /** Why an object of one of these kinds would not be in force if it were stored now. */
  wouldReject(kind: string, object: unknown): string | undefined {
    const policies = this.#combine((store) => (store.kind.key === kind ? store.withObject(object) : store));
    const store = this.stores.find((candidate) => candidate.kind.key === kind);
    return store?.withObject(object).rejection(metadataOf(object).name, policies);
  }

  #combine(substitute = <S extends CompiledPolicy>(store: PolicyStore<S>) => store): PolicySet {
    return new PolicySet({
      profiles: substitute(this.profiles).compiledPolicies,
      registrations: substitute(this.registrations).compiledPolicies,
      claimPolicies: substitute(this.claimPolicies).compiledPolicies,
      grantPolicies: substitute(this.grantPolicies).compiledPolicies,
    });
  }

  #createStore<T extends BerthObject, S extends CompiledPolicy>(
    kind: Omit<BerthKind, 'schema'> & { schema: BerthKind['schema'] & z.ZodType<T> },
    compile: (object: T, compilers: Compilers) => S,
    whyRejected = (policy: S, policies: PolicySet) => policies.rejected.get(policy.key),
  ): PolicyStore<S> {
    const schema: z.ZodType<T> = kind.schema;
    const read = (raw: unknown) => {
      const object = schema.parse(raw);
      return { object, compile: () => compile(object, this.#compilers) };
    };
    const store = new PolicyStore(kind, read, whyRejected);
    this.stores.push(store);
    return store;
  }
}
