// What the rules on a workload's pod templates have in common: their groups, and which mistakes refuse the workload.
import { groupBy } from '../../api/collections.ts';
import { formatPath, formatProblems, type FieldProblem, type JsonObject } from '../../api/object.ts';
import { kindKey } from '../../api/resource.ts';
import { kueueGroupOf, type GroupRef } from '../../api/terms.ts';
import { canonicalJson } from '../../api/text.ts';
import { annotationOf } from '../../api/workload-fields.ts';
import type { WorkloadKind } from '../../api/workload-kinds.ts';
import { podsOf } from '../../quota/workload.ts';
import type { AdmissionRequest } from '../request.ts';
import type { Findings } from './topology.ts';
import { fieldInWorkload, type PricedPodSet, type TemplateFacts } from './workload-pods.ts';

export type Template = TemplateFacts & Pick<PricedPodSet, 'template'>;

export interface Finding extends FieldProblem {
  member: Template;
  /** Set if it rests on a guess of what the pods will be, and so must refuse nothing. */
  isGuess?: boolean;
}

/** The templates of each group. Each component of an InferenceService is a group of its own. */
export const groupsAmong = <T extends Template>(kind: WorkloadKind, templates: readonly T[]) => [
  ...groupBy(
    templates.filter(({ group }) => group?.isGrouped),
    ({ group, meta, template }) =>
      group?.declaredGroup?.name ?? kueueGroupOf(meta) ?? (kind.groupParts && formatPath(template)),
  ).values(),
];

/** The group whose existing pods those of a template would join. */
export function groupJoinedBy(
  { group }: Template,
  { meta, review }: AdmissionRequest,
  kind: WorkloadKind,
): GroupRef {
  const { name, uid } = meta;
  const workload = { apiVersion: String(review.object.apiVersion), kind: kind.kind, name, uid };
  return group?.declaredGroup ?? { kind: kindKey(kind), name, instance: uid, workload };
}

/** A runtime that is applied later may give the pods their group, their annotations, or another number. */
export const lacksRuntime = (
  kind: WorkloadKind,
  object: JsonObject,
  runtime: JsonObject | undefined,
): boolean => Boolean(kind.runtimes?.(object).length) && !runtime;

/**
 * Sorts the findings on some annotations into refusals and warnings. An update is refused only for a template in which
 * it changes those annotations, so that a workload that exists can always be scaled, suspended and otherwise edited.
 */
export class TemplateReport {
  readonly #problems: FieldProblem[] = [];
  readonly #warnings = new Set<string>();
  readonly #stored: ReadonlySet<string>;

  constructor(
    { review }: AdmissionRequest,
    private readonly kind: WorkloadKind,
    runtime: JsonObject | undefined,
    private readonly keys: readonly string[],
  ) {
    const stored = review.oldObject ? podsOf(kind, review.oldObject, runtime) : [];
    this.#stored = new Set(stored.map(({ pod }) => this.#annotationsIn(pod)));
  }

  get findings(): Findings {
    return { problems: this.#problems, warnings: [...this.#warnings] };
  }

  /** Whether the stored workload already has a template with these annotations. */
  isStored({ meta }: Template): boolean {
    return this.#stored.has(this.#annotationsIn({ metadata: meta }));
  }

  /** `lead` starts the text if this is only a warning. */
  add({ member, field, message, isGuess }: Finding, lead = ''): void {
    const problem = { field: fieldInWorkload(this.kind, member.template, field), message };
    if (isGuess === true || this.isStored(member)) this.warn(lead + formatProblems([problem]));
    else this.#problems.push(problem);
  }

  warn(...texts: readonly string[]): void {
    for (const text of texts) this.#warnings.add(text);
  }

  #annotationsIn(pod: unknown): string {
    return canonicalJson(this.keys.map((key) => annotationOf(pod, key)));
  }
}
