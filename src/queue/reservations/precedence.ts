// A reservation that drains its nodes does not take them from the consumer of an older one that ends first.
import { getOrCreate } from '../../api/collections.ts';
import { oldestFirst } from '../../quota/policy-set.ts';
import type { BookedNodes } from '../snapshot.ts';

type Nodes = ReadonlySet<string>;

const aged = ({ name, created }: BookedNodes) => ({ metadata: { name, creationTimestamp: created } });

export const takesPrecedence = (one: BookedNodes, other: BookedNodes): boolean =>
  one.for !== undefined && one.end <= other.start && oldestFirst(aged(one), aged(other)) < 0;

const SPLITS = new WeakMap<Nodes, WeakMap<Nodes, { shared: Nodes; rest: Nodes }>>();

/** It gives the same sets each time, so that what is known of them is kept. */
export const splitBy = (nodes: Nodes, others: Nodes): { shared: Nodes; rest: Nodes } =>
  getOrCreate(
    getOrCreate(SPLITS, nodes, () => new WeakMap<Nodes, { shared: Nodes; rest: Nodes }>()),
    others,
    () => ({
      shared: new Set([...nodes].filter((node) => others.has(node))),
      rest: new Set([...nodes].filter((node) => !others.has(node))),
    }),
  );
