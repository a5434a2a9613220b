import type { User } from '../../admission/review.ts';
import { DEFAULT_INSTALLATION } from '../../api/names.ts';
import { systemClock } from '../../kube/clock.ts';
import { errorsAsWarnings, type Warn } from '../../telemetry/logger.ts';
import { OfflineCluster } from '../cluster.ts';
import { Mistakes } from '../input/input-error.ts';
import type { Input } from '../input/manifests.ts';
import { asCreated, withoutDerived } from './as-created.ts';
import type { Result } from './result.ts';
import { CheckRun } from './run.ts';
import {
  addMissingNamespaces,
  isPolicyOrGrant,
  replacementWarnings,
  setUp,
  setUpWarnings,
} from './set-up.ts';
import { CLUSTER_SETUP, validInputs } from './validation.ts';

export interface EvaluationOptions {
  /** Those that were found while the inputs were read. */
  mistakes?: Mistakes;
  /** Who applies the inputs. */
  creator?: User;
}

/** Returns the verdict on each workload among the inputs. Throws an InputError that has every mistake in them. */
export async function evaluate(
  given: readonly Input[],
  namespace: string,
  warn: Warn,
  { mistakes = new Mistakes(), creator }: EvaluationOptions = {},
): Promise<Result[]> {
  const inputs = validInputs(asCreated(withoutDerived(given), namespace), mistakes);
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, errorsAsWarnings(warn));
  await setUp(cluster, inputs, mistakes);
  mistakes.throwIfAny();
  for (const text of [...replacementWarnings(cluster, inputs), ...setUpWarnings(cluster, inputs)]) warn(text);
  addMissingNamespaces(cluster, inputs, warn);

  const run = new CheckRun(cluster, inputs, creator);
  for (const input of inputs)
    if (!CLUSTER_SETUP.has(input.kind) && !isPolicyOrGrant(input)) await run.admit(input);
  return run.results();
}
