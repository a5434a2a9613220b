// Required pod anti-affinity, in both directions: a pod avoids those that its terms select, and those whose terms select it.
import { getOrCreate } from '../../api/collections.ts';
import type { StringMap } from '../../api/object.ts';
import type { Pausable } from '../../api/pausable.ts';
import { matchesSelector } from '../../api/selector.ts';
import { digest } from '../../api/text.ts';
import { reachesOtherNamespaces, type AntiAffinityTerm, type Footprint } from '../../devices/footprint.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { AntiAffinity, Term } from './need.ts';

/**
 * Every pod is checked against the terms that may select it, so these bound what one namespace adds to that work: its
 * different terms that reach other namespaces, and its own that ask for the same label, or for none.
 */
export const TERM_LIMITS = { acrossNamespaces: 16, onOneLabel: 16 };
/** On more nodes than this, a pod's own terms are not checked against the running pods of other namespaces. */
const NODES_READ_WHOLE = 500;

/** Terms by a label that a pod must have for them to select it, as `KEY=VALUE`. Those that ask for none are under `''`. */
type TermsByLabel = Map<string, Term[]>;

const ANY_NAMESPACE = '*';
const DIGESTS = new WeakMap<AntiAffinityTerm, string>();

/** The labels to file a term under: the values of its `In` requirement that the fewest others ask for. */
function labelsToFileUnder({ selector }: AntiAffinityTerm, filed: TermsByLabel) {
  const choices = selector
    .filter(({ operator }) => operator === 'In')
    .map(({ key, values = [] }) => [...new Set(values)].map((value) => `${key}=${value}`));
  return (choices.length > 0 ? choices : [['']])
    .map((labels) => ({ labels, others: Math.max(0, ...labels.map((one) => filed.get(one)?.length ?? 0)) }))
    .reduce((best, one) => (one.others < best.others ? one : best));
}

/**
 * For the pod that it is placing, the scheduler of Kubernetes 1.34 takes a selector with only `NotIn` and `DoesNotExist`
 * to select the namespaces that it excludes, too. Other releases may not.
 */
const onlyExcludesNamespaces = ({ namespaceSelector: matchExpressions = [] }: AntiAffinityTerm): boolean =>
  matchExpressions.length > 0 && matchesSelector({ matchExpressions }, {});

/** The terms of the pods that run or wait, as one plan finds them. */
export class AntiAffinityTerms {
  /** By `id`. */
  readonly #terms = new Map<string, Term>();
  /** By the namespace whose pods they select, or `ANY_NAMESPACE`. */
  readonly #filed = new Map<string, TermsByLabel>();
  readonly #acrossNamespaces = new Map<string, number>();
  /** The namespaces whose pods a released pod may keep away by terms that are past a limit. */
  readonly #unread = new Set<string>();
  readonly #ofPods = new Map<string, Map<Footprint, AntiAffinity | null>>();

  private constructor(
    private readonly labelsOf: (namespace: string) => StringMap | undefined,
    readonly readsAllPods: boolean,
  ) {}

  /** The terms of released pods come first, so that those of waiting ones never take their place. */
  static *of(snapshot: QueueSnapshot): Pausable<AntiAffinityTerms> {
    const terms = new AntiAffinityTerms(
      (namespace) => snapshot.context(namespace)?.namespace?.labels,
      (snapshot.nodes?.inventory.nodes.size ?? 0) <= NODES_READ_WHOLE,
    );
    for (const { namespace, footprint } of [...(snapshot.nodes?.withAntiAffinity ?? [])])
      yield* terms.#add(namespace, footprint, true);
    for (const { namespace, demand } of [...snapshot.pods.unbound, ...snapshot.pods.queued]) {
      const footprint = demand.unbound?.footprint;
      if (footprint && (footprint.antiAffinity ?? footprint.unreadAntiAffinity))
        yield* terms.#add(namespace, footprint, !demand.queued);
    }
    return terms;
  }

  /**
   * Whether terms that were not read may select a pod of any namespace. A release then says that it is unjudged. Nothing
   * else changes for other namespaces, or one tenant could cost them their packing and their reclaims.
   */
  get mayRepelAnyPod(): boolean {
    return this.#unread.has(ANY_NAMESPACE);
  }

  /** It is `undefined` for a pod that no term concerns, which is most. */
  of(namespace: string, footprint: Footprint): AntiAffinity | undefined {
    const isUnread = this.#unread.has(namespace);
    const hasOwn = footprint.antiAffinity ?? footprint.unreadAntiAffinity;
    if (!isUnread && !hasOwn && !this.#filed.has(namespace) && !this.#filed.has(ANY_NAMESPACE))
      return undefined;
    const known = getOrCreate(this.#ofPods, namespace, () => new Map<Footprint, AntiAffinity | null>());
    const compute = (): AntiAffinity | null => {
      const own = footprint.antiAffinity ?? [];
      const holds = own.flatMap((term) => this.#terms.get(idOf(namespace, term)) ?? []);
      const selectedBy = this.#selecting(namespace, footprint);
      const isRead = holds.length === own.length && (this.readsAllPods || !own.some(reachesOtherNamespaces));
      const isJudged =
        isRead && !isUnread && !footprint.unreadAntiAffinity && !own.some(onlyExcludesNamespaces);
      return isJudged && holds.length + selectedBy.length === 0 ? null : { holds, selectedBy, isJudged };
    };
    return getOrCreate(known, footprint, compute) ?? undefined;
  }

  *#add(namespace: string, footprint: Footprint, isReleased: boolean): Pausable<void> {
    const { antiAffinity = [], unreadAntiAffinity: unread } = footprint;
    if (unread && isReleased)
      this.#unread.add(namespace).add(unread === 'anyNamespace' ? ANY_NAMESPACE : namespace);
    for (const term of antiAffinity) {
      const scope = reachesOtherNamespaces(term) ? ANY_NAMESPACE : namespace;
      if (!this.#file(term, namespace, scope) && isReleased) this.#unread.add(namespace).add(scope);
    }
    yield;
  }

  /** Returns false if that would pass a limit. */
  #file(read: AntiAffinityTerm, namespace: string, scope: string): boolean {
    const id = idOf(namespace, read);
    if (this.#terms.has(id)) return true;
    const filed = getOrCreate(this.#filed, scope, (): TermsByLabel => new Map());
    const { labels, others } = labelsToFileUnder(read, filed);
    const across = this.#acrossNamespaces.get(namespace) ?? 0;
    if (scope === ANY_NAMESPACE ? across >= TERM_LIMITS.acrossNamespaces : others >= TERM_LIMITS.onOneLabel)
      return false;
    if (scope === ANY_NAMESPACE) this.#acrossNamespaces.set(namespace, across + 1);
    const term = { ...read, id, namespace };
    this.#terms.set(id, term);
    for (const label of labels) getOrCreate(filed, label, (): Term[] => []).push(term);
    return true;
  }

  #selecting(namespace: string, footprint: Footprint): Term[] {
    const { labels = {} } = footprint;
    const keys =
      labels === 'tooMany' ? undefined : ['', ...Object.entries(labels).map((one) => one.join('='))];
    const candidates = [namespace, ANY_NAMESPACE].flatMap((scope) => {
      const filed = this.#filed.get(scope);
      return filed ? (keys ?? [...filed.keys()]).flatMap((key) => filed.get(key) ?? []) : [];
    });
    return [...new Set(candidates)].filter((term) => this.selects(term, namespace, footprint));
  }

  selects(term: Term, namespace: string, { labels }: Footprint): boolean {
    const hasLabels = labels === 'tooMany' || matchesSelector({ matchExpressions: term.selector }, labels);
    return hasLabels && this.#reaches(term, namespace);
  }

  #reaches(term: Term, namespace: string): boolean {
    const { namespaces = [], namespaceSelector: matchExpressions } = term;
    if (!reachesOtherNamespaces(term)) return namespace === term.namespace;
    if (namespaces.includes(namespace)) return true;
    return matchExpressions !== undefined && matchesSelector({ matchExpressions }, this.labelsOf(namespace));
  }
}

const idOf = (namespace: string, term: AntiAffinityTerm): string =>
  `${namespace}/${getOrCreate(DIGESTS, term, () => digest(term, 16))}`;
