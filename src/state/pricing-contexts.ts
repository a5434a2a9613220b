import type { Namespace } from '../quota/namespace.ts';
import type { PricingContext } from '../quota/price.ts';

/** What `priceOf` needs for an object, by the object's namespace. */
export class PricingContexts {
  /** A plan asks for that of each pod. */
  readonly #known = new WeakMap<Namespace, PricingContext>();

  constructor(
    private readonly namespaces: ReadonlyMap<string, Namespace>,
    /** The part that every namespace has in common. */
    readonly base: () => PricingContext,
  ) {}

  /** It is `undefined` if the namespace is not in the view yet. A cluster-scoped object's namespace is `''`. */
  of(name: string): PricingContext | undefined {
    const namespace = this.namespaces.get(name);
    if (!namespace) return name === '' ? { ...this.base(), namespace } : undefined;
    const [base, known] = [this.base(), this.#known.get(namespace)];
    if (known?.policies === base.policies) return known;
    const context = { ...base, namespace };
    this.#known.set(namespace, context);
    return context;
  }

  all(): PricingContext[] {
    return [...this.namespaces.values()].map((namespace) => ({ ...this.base(), namespace }));
  }
}
