import { durationProblem } from '../api/duration.ts';
import { WORKLOAD_POLICIES, type WorkloadPolicy } from '../api/workload-policy.ts';
import type { Variables } from '../cel/compiler.ts';
import { catchFieldError, FieldCompiler, FieldError, type Evaluator } from '../cel/fields.ts';
import { compiledPolicyOf, governs, type CompiledPolicy, type Compilers } from '../quota/compiled-policy.ts';
import type { Namespace } from '../quota/namespace.ts';

export interface CompiledWorkloadPolicy extends CompiledPolicy {
  spec: WorkloadPolicy['spec'];
  matches: Evaluator<boolean>;
}

export function compileWorkloadPolicy(
  { metadata, spec }: WorkloadPolicy,
  compilers: Compilers,
): CompiledWorkloadPolicy {
  const fields = new FieldCompiler(compilers.newPod);
  const matches = fields.conditions(spec.matchConditions);
  const durations = (['maxRunTime', 'maxPendingTime'] as const).flatMap((field) => {
    const message = spec[field] === undefined ? undefined : durationProblem(spec[field]);
    return message === undefined ? [] : [{ field: `spec.${field}`, message }];
  });
  const problems = [...fields.problems, ...durations];
  return {
    ...compiledPolicyOf(WORKLOAD_POLICIES.kind, metadata, spec.namespaceSelector, problems),
    spec,
    matches,
  };
}

/** The first policy that matches a pod. If an expression fails, that policy is returned with its error. */
export function matchWorkloadPolicy(
  policies: readonly CompiledWorkloadPolicy[],
  namespace: Namespace | undefined,
  variables: () => Variables,
): { policy: CompiledWorkloadPolicy; error?: FieldError } | undefined {
  for (const policy of policies.filter((one) => governs(one, namespace))) {
    const result = catchFieldError(() => policy.matches(policy.spec.matchConditions ? variables() : {}));
    if (result instanceof FieldError) return { policy, error: result };
    if (result) return { policy };
  }
  return undefined;
}
