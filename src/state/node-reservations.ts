import { isDeepStrictEqual } from 'node:util';
import { NODE_RESERVATIONS, timesOf, type NodeReservation } from '../api/node-reservation.ts';
import { compareText } from '../api/text.ts';
import type { BookedNodes } from '../queue/snapshot.ts';
import { indexerByName, type Indexer } from './indexer.ts';

function bookedNodesOf(reservation: NodeReservation): BookedNodes | undefined {
  const { metadata, spec, status } = reservation;
  if (!status?.nodes?.length) return undefined;
  return {
    name: metadata.name,
    created: metadata.creationTimestamp ?? '',
    profile: spec.profile,
    nodes: new Set(status.nodes),
    ...timesOf(reservation),
    ...(spec.for && { for: spec.for }),
  };
}

/** NodeReservations, and the nodes that their statuses say are booked. */
export class NodeReservationIndex {
  /** Goes up when a reservation's nodes, times or consumer change, and not for its conditions. */
  revision = 0;
  readonly #byName = new Map<string, NodeReservation>();
  readonly #booked = new Map<string, BookedNodes>();

  readonly indexer: Indexer = indexerByName(
    (object) => NODE_RESERVATIONS.schema.parse(object),
    () => this.#byName.keys(),
    (name, reservation) => {
      if (reservation) this.#byName.set(name, reservation);
      else this.#byName.delete(name);
      const booked = reservation && bookedNodesOf(reservation);
      if (isDeepStrictEqual(booked, this.#booked.get(name))) return;
      if (booked) this.#booked.set(name, booked);
      else this.#booked.delete(name);
      this.revision++;
    },
  );

  all(): NodeReservation[] {
    return [...this.#byName.values()];
  }

  /** Those that have nodes and end after this time, by their start. Each is the same object until it changes. */
  bookedAfter(time: number): BookedNodes[] {
    return [...this.#booked.values()]
      .filter(({ end }) => end > time)
      .sort((a, b) => a.start - b.start || compareText(a.name, b.name));
  }
}
