// A leader that books nodes, over a cluster in memory.
import { NODE_RESERVATIONS } from '../../src/api/node-reservation.ts';
import { nodeReservationController } from '../../src/controllers/node-reservations.ts';
import { namespace, pod } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { nodeAt } from '../racked-nodes.ts';
import { AMPLE, at, booking, placingProfile } from './booking-builders.ts';

export const MAINTENANCE = { for: undefined };
export const cordoned = (name, path) => nodeAt(name, path, undefined, { unschedulable: true });
export const only = (...names) => ({
  nodeSelector: { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'In', values: names }] },
});
export const running = (ns, name, nodeName, hours?, more = {}) => ({
  ...pod(ns, name, { gpus: 1, nodeName, activeDeadlineSeconds: hours && hours * 3600, ...more }),
  status: {
    phase: 'Running',
    startTime: at(0),
    conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: at(0) }],
  },
});

export function setUp(...objects) {
  const leader = leaderWith(placingProfile(), AMPLE, namespace('b'), namespace('other', {}), ...objects);
  const statusOf = (name = 'launch') => leader.stored(NODE_RESERVATIONS, name).status;
  const conditionOf = (type, name?) => {
    const { status, reason, message } = statusOf(name).conditions.find((one) => one.type === type);
    return `${status} ${reason}: ${message}`;
  };
  const controller = nodeReservationController(leader, {});
  /** Given rights, it is a new leader's. */
  const book = (rights?) => leader.reconcile(rights ? nodeReservationController(leader, rights) : controller);
  const nodesAfter = async (...changed) => {
    for (const object of changed) leader.cluster.store(object);
    await book();
    return statusOf().nodes.join(' ');
  };
  const edited = (spec) => ({ ...booking(spec), status: statusOf() });
  return { ...leader, statusOf, conditionOf, book, nodesAfter, edited };
}
