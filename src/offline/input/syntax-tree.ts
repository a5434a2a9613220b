// The YAML library finds repeated keys, and resolves aliases, in quadratic time. One pass here does both.
import { isAlias, isMap, isNode, isScalar, isSeq, Pair, YAMLMap, type Document, type Node } from 'yaml';
import { MAX_DEPTH } from '../../server/body.ts';

export interface Fault {
  offset: number;
  cause: string;
}

export const TOO_DEEP = `is nested more than ${MAX_DEPTH} levels deep`;

/** Long text costs as much to search as many values. */
const CHARACTERS_PER_VALUE = 64;

const isMerge = ({ key }: Pair): boolean => isScalar(key) && typeof key.value === 'symbol';

/**
 * In kubectl whatever comes last in a map wins, even a merge (`<<`). In the YAML library a merge overwrites nothing,
 * so each pair becomes a merge, and the last goes first.
 */
function withLastWinning(pairs: Pair[]): Pair[] {
  const merge = pairs.slice(1).find(isMerge);
  if (!merge) return pairs;
  return pairs
    .toReversed()
    .map((pair) =>
      isMerge(pair) ? pair : new Pair(merge.key, Object.assign(new YAMLMap(), { items: [pair] })),
    );
}

function describeRepeat(key: string): string {
  const fix = key === 'kind' ? 'if another object starts here, put --- before it' : 'remove the other';
  return `the key ${JSON.stringify(key)} is already in this map, and only the last counts, as in kubectl; ${fix}`;
}

/** Puts each anchored node in the place of its aliases, without copying it. `growth` is the values that this adds. */
export function resolveTree(document: Document): { faults: Fault[]; repeatedKeys: Fault[]; growth: number } {
  const faults: Fault[] = [];
  const repeatedKeys: Fault[] = [];
  const anchors = new Map<string, Node>();
  /** Of each anchored node that has been walked to its end. */
  const sizes = new Map<Node, number>();
  let [values, growth] = [0, 0];
  const report = ({ range }: Node, cause: string) => faults.push({ offset: range?.[0] ?? 0, cause });

  const resolve = (node: unknown): unknown => {
    if (!isNode(node)) return node;
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      const size = target && sizes.get(target);
      if (size === undefined)
        report(
          node,
          target ? TOO_DEEP : `*${node.source} has no anchor before it; if it is text, put it in quotes`,
        );
      values += size ?? 0;
      growth += size ?? 0;
      return size === undefined ? node : target;
    }
    const before = values++;
    if (node.anchor) anchors.set(node.anchor, node);
    if (isSeq(node)) node.items = node.items.map(resolve);
    else if (isMap(node)) {
      const keys = new Set<string>();
      for (const pair of node.items) {
        const { key } = pair;
        if (isScalar(key) && !isMerge(pair)) {
          const name = String(key.value);
          if (keys.has(name)) repeatedKeys.push({ offset: key.range?.[0] ?? 0, cause: describeRepeat(name) });
          keys.add(name);
        }
        pair.key = resolve(key);
        pair.value = resolve(pair.value);
      }
      node.items = withLastWinning(node.items);
    } else if (typeof node.value === 'string') values += Math.floor(node.value.length / CHARACTERS_PER_VALUE);
    else if (typeof node.value === 'number' && !Number.isFinite(node.value))
      report(node, 'is not a finite number; if it is text, put it in quotes');
    if (node.anchor) sizes.set(node, values - before);
    return node;
  };
  resolve(document.contents);
  return { faults, repeatedKeys, growth };
}
