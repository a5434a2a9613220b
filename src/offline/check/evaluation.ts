import type { User } from '../../admission/review.ts';
import { DEFAULT_INSTALLATION } from '../../api/names.ts';
import { systemClock } from '../../kube/clock.ts';
import { reservationReports, type ReservationReport } from '../../reports/reservations.ts';
import { errorsAsWarnings, type Warn } from '../../telemetry/logger.ts';
import { OfflineCluster } from '../cluster.ts';
import { Mistakes } from '../input/input-error.ts';
import type { Input } from '../input/manifests.ts';
import { asCreated, withoutDerived } from './as-created.ts';
import { checkNames, checkNamespaces } from './names.ts';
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

export interface Evaluation {
  /** The verdict on each workload among the inputs. */
  results: Result[];
  reservations: ReservationReport[];
}

/** Stores the policies, nodes and namespaces among the inputs. Returns every input as it would be created, or throws an InputError that has every mistake. */
export async function loadInto(
  cluster: OfflineCluster,
  given: readonly Input[],
  namespace: string,
  warn: Warn,
  mistakes = new Mistakes(),
): Promise<Input[]> {
  const written = withoutDerived(given);
  const created = asCreated(written, namespace);
  checkNames(written, mistakes);
  checkNamespaces(created, mistakes);
  const inputs = validInputs(created, mistakes);
  await setUp(cluster, inputs, mistakes);
  mistakes.throwIfAny();
  for (const text of [...replacementWarnings(cluster, inputs), ...setUpWarnings(cluster, inputs)]) warn(text);
  return inputs;
}

export const describesCluster = (input: Input): boolean =>
  CLUSTER_SETUP.has(input.kind) || isPolicyOrGrant(input);

/** Throws an InputError that has every mistake in the inputs. */
export async function evaluate(
  given: readonly Input[],
  namespace: string,
  warn: Warn,
  { mistakes, creator }: EvaluationOptions = {},
): Promise<Evaluation> {
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, errorsAsWarnings(warn));
  const inputs = await loadInto(cluster, given, namespace, warn, mistakes);
  addMissingNamespaces(cluster, inputs, warn);

  const run = new CheckRun(cluster, inputs, creator);
  for (const input of inputs) if (!describesCluster(input)) await run.admit(input);
  const reservations = reservationReports(cluster.view.nodeReservations.all(), cluster.view.clock.now());
  return { results: await run.results(reservations), reservations };
}
