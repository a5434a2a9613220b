import { ANNOTATIONS } from '../api/keys.ts';
import { isObject } from '../api/object.ts';
import { keysOf } from '../api/patch.ts';
import { parseKindKey } from '../api/resource.ts';
import { parseTerms, type Terms } from '../api/terms.ts';
import { pluralize, printable } from '../api/text.ts';
import { evaluate } from '../offline/check/evaluation.ts';
import { namespaceFault } from '../offline/check/names.ts';
import type { Result } from '../offline/check/result.ts';
import { InputError, Mistakes } from '../offline/input/input-error.ts';
import { readInputs } from '../offline/input/manifests.ts';
import { describeGroup } from '../queue/groups.ts';
import type { ReservationReport } from '../reports/reservations.ts';
import { describeTopologyTerms } from '../terms/topology-request.ts';
import { printData, type OutputOptions } from './output.ts';
import { describeBooking } from './reservation-text.ts';
import { note, paint, print, warn } from './terminal.ts';

export type CheckOptions = OutputOptions & {
  filename: string[];
  namespace: string;
  recursive?: boolean;
  strict?: boolean;
  as?: string;
  asGroup?: string[];
};

function describeTerms({
  group,
  prepaidAs,
  maxRunTime,
  maxPendingTime,
  maxIncompleteTime,
  preemptible,
  whenExhausted,
  placedByPodGroup,
  topology,
  user,
}: Terms): string {
  const prepaid = prepaidAs && `prepaid as ${parseKindKey(prepaidAs.kind).kind} ${prepaidAs.name}`;
  return [
    group ? `member of ${describeGroup(group)}` : prepaid,
    group?.minSize && `minimum size ${group.minSize}`,
    user && `user ${user}`,
    preemptible && 'preemptible',
    whenExhausted && 'gated only to be placed, or to take back what is lent',
    placedByPodGroup && "placed by its PodGroup's topology",
    topology && describeTopologyTerms(topology),
    maxRunTime && `maxRunTime ${maxRunTime}`,
    maxPendingTime && `maxPendingTime ${maxPendingTime}`,
    maxIncompleteTime && `maxIncompleteTime ${maxIncompleteTime}`,
  ]
    .filter(Boolean)
    .join(', ');
}

function describeChange(change: Result['changes'][number]): string[] {
  const field = keysOf(change.path.replace(/\/-$/, '')).join('.');
  if (field.endsWith(ANNOTATIONS.submittedSpec)) return [];
  if (change.op === 'remove') return [`removes ${field}`];
  // The first annotation of an object comes as a whole map.
  if (field === 'metadata.annotations' && isObject(change.value))
    return Object.entries(change.value).flatMap(([key, value]) =>
      describeChange({ op: 'add', path: `${change.path}/${key.replace('/', '~1')}`, value }),
    );
  const terms = field.endsWith(ANNOTATIONS.workload) && parseTerms(String(change.value));
  if (terms) return [`terms: ${describeTerms(terms)}`];
  return [`${change.path.endsWith('/-') ? 'adds to' : 'sets'} ${field}: ${JSON.stringify(change.value)}`];
}

function describeChosen({ node, topology = {} }: Result): string[] {
  const domain = Object.entries(topology).map(([level, value]) => `${level} ${value}`);
  return node === undefined ? [] : [`node: ${node}${domain.length > 0 ? ` (${domain.join(', ')})` : ''}`];
}

function describeBackfill({ backfill }: Result): string[] {
  if (!backfill) return [];
  const terms = [
    backfill.endsBy !== undefined && `it must have gone by ${backfill.endsBy}`,
    backfill.yields && 'pods that it passed may evict it once it has had its minRunTime',
  ];
  return [`backfilled: ${terms.filter(Boolean).join('; ')}`];
}

const describeBookedNode = ({ name, phase, start, end }: ReservationReport): string =>
  phase === 'Active'
    ? `booked node: NodeReservation ${name} has it until ${end}`
    : `draining node: NodeReservation ${name} has it from ${start}`;

const renderReservation = (reservation: ReservationReport): string =>
  [
    `NodeReservation ${reservation.name}: ${pluralize(reservation.nodes.length, 'node')} ${describeBooking(reservation)}`,
    `  nodes: ${reservation.nodes.join(', ')}`,
  ]
    .map(printable)
    .join('\n');

const COLOURS = { admitted: 'green', queued: 'yellow', refused: 'red' } as const;

function render(result: Result, reservations: readonly ReservationReport[]): string {
  const { kind, namespace, name, source, verdict, message, position, warnings, charges, changes } = result;
  const details = [
    ...(verdict === 'refused' || warnings.length > 0 ? [`from: ${source}`] : []),
    ...(position === undefined ? [] : [`position: ${position}`]),
    ...(result.expectedWaitMinutes === undefined
      ? []
      : [`expected wait: ${pluralize(result.expectedWaitMinutes, 'minute')}`]),
    ...describeChosen(result),
    ...describeBackfill(result),
    ...reservations.filter((one) => result.reservations?.includes(one.name)).map(describeBookedNode),
    ...warnings.map((text) => `warning: ${text}`),
    ...charges.map(
      ({ consumer, resourceType, amount, defaultLimit }) =>
        `charged: ${consumer.kind} ${consumer.name}, ${resourceType}: ${amount}${defaultLimit ? ` (of a default of ${defaultLimit})` : ''}`,
    ),
    ...changes.flatMap(describeChange),
  ];
  const head = `${printable(`${kind} ${namespace ? `${namespace}/` : ''}${name}`)}: ${paint(COLOURS[verdict], verdict)}`;
  return [
    head + (message ? `: ${printable(message)}` : ''),
    ...details.map((line) => `  ${printable(line)}`),
  ].join('\n');
}

export async function check(options: CheckOptions): Promise<void> {
  const { filename, namespace, recursive, as: username, asGroup = [] } = options;
  const warnings: string[] = [];
  const keepWarning = (text: string) => {
    warnings.push(text);
    warn(text);
  };
  if (username === undefined && asGroup.length > 0) throw new InputError('--as-group', 'needs --as');
  const fault = namespaceFault(namespace);
  if (fault !== undefined) throw new InputError('--namespace', fault);
  const creator =
    username === undefined ? undefined : { username, groups: [...asGroup, 'system:authenticated'] };
  const mistakes = new Mistakes();
  const inputs = await readInputs(filename, keepWarning, { recursive, mistakes, note });
  const { results, reservations } = await evaluate(inputs, namespace, keepWarning, { mistakes, creator });

  if (results.length === 0) note('there is no workload among the inputs, so only the policies were checked');
  const warningCount = results.reduce((sum, result) => sum + result.warnings.length, warnings.length);
  const count = (verdict: Result['verdict']) => results.filter((result) => result.verdict === verdict).length;
  if (options.output) printData({ results, reservations, warnings }, options.output);
  else
    print(
      [
        ...reservations.map(renderReservation),
        ...results.map((result) => render(result, reservations)),
        `${count('admitted')} admitted, ${count('queued')} queued, ${count('refused')} refused${warningCount > 0 ? `, ${pluralize(warningCount, 'warning')}` : ''}`,
      ].join('\n'),
    );
  if (count('refused') > 0 || (options.strict && warningCount > 0)) process.exitCode = 1;
}
