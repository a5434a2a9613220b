import { durationProblem } from '../api/duration.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { WORKLOAD_POLICIES, type WorkloadPolicy } from '../api/workload-policy.ts';
import type { Variables } from '../cel/compiler.ts';
import { catchFieldError, FieldCompiler, FieldError, type Evaluator } from '../cel/fields.ts';
import { compiledPolicyOf, governs, type CompiledPolicy, type Compilers } from '../quota/compiled-policy.ts';
import type { Namespace } from '../quota/namespace.ts';
import { policyPriorityProblems } from './priority.ts';
import { policyRequestProblems } from './topology-request.ts';

export interface CompiledWorkloadPolicy extends CompiledPolicy {
  spec: WorkloadPolicy['spec'];
  matches: Evaluator<boolean>;
  user?: Evaluator<string | undefined>;
  userReadsRequest: boolean;
  /** Whether any of its expressions reads the variable `request`. */
  readsRequest: boolean;
}

function userNamed(text: string): string | undefined {
  if (text.length > 253) throw new RangeError('must give a name of at most 253 characters');
  if (text === EVERYONE) throw new RangeError(`must not give ${EVERYONE}, which stands for every user`);
  return text || undefined;
}

export function compileWorkloadPolicy(
  { metadata, spec }: WorkloadPolicy,
  compilers: Compilers,
): CompiledWorkloadPolicy {
  const fields = new FieldCompiler(compilers.newPod);
  const user = spec.user === undefined ? undefined : fields.template('spec.user', spec.user, userNamed);
  const userReadsRequest = fields.reads.has('request');
  const matches = fields.conditions(spec.matchConditions);
  const durations = (['maxRunTime', 'maxPendingTime', 'maxIncompleteTime'] as const).flatMap((field) => {
    const message = spec[field] === undefined ? undefined : durationProblem(spec[field]);
    return message === undefined ? [] : [{ field: `spec.${field}`, message }];
  });
  const problems = [
    ...fields.problems,
    ...durations,
    ...policyPriorityProblems(spec),
    ...policyRequestProblems(spec.topology),
  ];
  return {
    ...compiledPolicyOf(WORKLOAD_POLICIES.kind, metadata, spec.namespaceSelector, problems),
    spec,
    matches,
    user,
    userReadsRequest,
    readsRequest: fields.reads.has('request'),
  };
}

/** The first policy that matches a pod, and the user that it gives. If an expression fails, that policy is returned with its error. */
export function matchWorkloadPolicy(
  policies: readonly CompiledWorkloadPolicy[],
  namespace: Namespace | undefined,
  variables: () => Variables,
): { policy: CompiledWorkloadPolicy; user?: string; error?: FieldError } | undefined {
  for (const policy of policies.filter((one) => governs(one, namespace))) {
    const result = catchFieldError(() => policy.matches(policy.spec.matchConditions ? variables() : {}));
    if (result instanceof FieldError) return { policy, error: result };
    if (!result) continue;
    const user = catchFieldError(() => policy.user?.(variables()));
    return user instanceof FieldError ? { policy, error: user } : { policy, user };
  }
  return undefined;
}
