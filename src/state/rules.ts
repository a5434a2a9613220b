import type { z } from 'zod';
import { CLAIM_POLICIES, GRANT_POLICIES } from '../api/creation-policy.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { Kind, Stored } from '../api/kind.ts';
import { LOCALITY_POLICIES } from '../api/locality-policy.ts';
import { valueAt } from '../api/object.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { compareText, suggestion } from '../api/text.ts';
import { compileLocalityPolicy, resolveLocality, whyNotInForce, type Locality } from '../locality/policy.ts';
import { compileClaimPolicy, compileGrantPolicy } from '../quota/creation-policy.ts';
import { Policies } from '../quota/policies.ts';
import { compileProfile, compileRegistration } from '../quota/resource-type.ts';
import { createCompilers, revisionOf, type Compilers, type Source } from '../quota/source.ts';
import { feedOf, type Feed } from './feed.ts';

/** The objects of one policy kind, each compiled once a generation. */
export class Shelf<S extends Source = Source> {
  readonly items = new Map<string, { object: Stored; source: S }>();

  constructor(
    readonly kind: Kind,
    readonly read: (object: unknown) => { object: Stored; compile: () => S },
  ) {}

  get sources(): S[] {
    return [...this.items.values()].map(({ source }) => source);
  }

  feed(onChange: () => void): Feed {
    return feedOf(
      this.read,
      () => this.items.keys(),
      (name, next) => {
        const old = this.items.get(name);
        const same = old && next && revisionOf(old.object.metadata) === revisionOf(next.object.metadata);
        if (next) this.items.set(name, { object: next.object, source: same ? old.source : next.compile() });
        else this.items.delete(name);
        if (!same) onChange();
      },
    );
  }
}

/** Profiles, policies and registrations as stored, and the rules in force that follow from them. */
export class Rules {
  readonly #compilers = createCompilers();
  readonly profiles = this.#shelf(DEVICE_PROFILES, compileProfile);
  readonly registrations = this.#shelf(REGISTRATIONS, compileRegistration);
  readonly claimPolicies = this.#shelf(CLAIM_POLICIES, compileClaimPolicy);
  readonly grantPolicies = this.#shelf(GRANT_POLICIES, compileGrantPolicy);
  readonly localityPolicies = this.#shelf(LOCALITY_POLICIES, compileLocalityPolicy);
  readonly shelves: readonly Shelf[] = [
    this.profiles,
    this.registrations,
    this.claimPolicies,
    this.grantPolicies,
    this.localityPolicies,
  ];

  policies = this.#combine();
  /** In the order in which they are tried. */
  localities: readonly Locality[] = [];

  rebuild(): void {
    this.policies = this.#combine();
    this.localities = this.localityPolicies.sources
      .flatMap((source) => resolveLocality(source, this.policies) ?? [])
      .sort((a, b) => compareText(a.name, b.name));
  }

  /** Says so where a consumer's kind is a slip of one that something charges. Any other may be for a policy still to come. */
  misspeltKind(kind: string): string | undefined {
    const specs = this.shelves.flatMap(({ items }) => [...items.values()].map(({ object }) => object.spec));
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

  /** Why a stored source is not in force. */
  rejection(source: Source): string | undefined {
    const locality = this.localityPolicies.items.get(source.name)?.source;
    return source === locality
      ? whyNotInForce(locality, this.policies)
      : this.policies.rejected.get(source.key);
  }

  /** Why an object of one of these kinds would not be in force if it were stored now. */
  wouldReject(kind: string, object: unknown): string | undefined {
    if (kind === LOCALITY_POLICIES.key)
      return whyNotInForce(this.localityPolicies.read(object).compile(), this.policies);
    let key = '';
    const withObject = <S extends Source>(shelf: Shelf<S>): S[] => {
      if (shelf.kind.key !== kind) return shelf.sources;
      const source = shelf.read(object).compile();
      key = source.key;
      return [...shelf.sources.filter((other) => other.key !== key), source];
    };
    return this.#combine(withObject).rejected.get(key);
  }

  #combine(sourcesOf = <S extends Source>(shelf: Shelf<S>): S[] => shelf.sources): Policies {
    return new Policies({
      profiles: sourcesOf(this.profiles),
      registrations: sourcesOf(this.registrations),
      claimPolicies: sourcesOf(this.claimPolicies),
      grantPolicies: sourcesOf(this.grantPolicies),
    });
  }

  #shelf<T extends Stored, S extends Source>(
    kind: Omit<Kind, 'schema'> & { schema: Kind['schema'] & z.ZodType<T> },
    compile: (object: T, compilers: Compilers) => S,
  ): Shelf<S> {
    const schema: z.ZodType<T> = kind.schema;
    return new Shelf(kind, (raw) => {
      const object = schema.parse(raw);
      return { object, compile: () => compile(object, this.#compilers) };
    });
  }
}
