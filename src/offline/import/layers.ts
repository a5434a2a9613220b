// A policy or profile has one selector and one template for who pays. A layer is the limits that can share those.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import type { Consumer } from '../../api/fields.ts';
import type { LabelSelector } from '../../api/selector.ts';
import { quote } from '../../cel/compiler.ts';
import { consumerKey } from '../../quota/account.ts';
import { NAME_LABEL, type KeyedNamespaces, type Limit, type Payer } from './limit.ts';
import type { MatchCondition } from './measure.ts';

export type Layer = [Limit, ...Limit[]];

/** Leaves room within the limits of an expression, which are 10,240 characters and 2,000 nodes. */
export const MAX_LOOKUP_SIZE = 8000;

/** What one entry adds to a template that looks a consumer up by a namespace's label. */
export const lookupSize = (value: string, name: string): number => quote(value).length + name.length + 10;

const keyedOf = ({ namespaces }: Payer): KeyedNamespaces | undefined =>
  'key' in namespaces ? namespaces : undefined;

interface OpenLayer {
  key: string;
  values: Set<string>;
  size: number;
  /** Whether each consumer is named by a label's value, so that no lookup is written, whatever the size. */
  isNamed: boolean;
  limits: Layer;
}

function openLayerOf(limits: Layer): OpenLayer {
  const [{ payer }] = limits;
  const { field, key, values = [] } = keyedOf(payer) ?? {};
  return {
    key: JSON.stringify(field ? [payer.kind, field, key] : consumerKey(payer)),
    values: new Set(values),
    size: values.reduce((sum, value) => sum + lookupSize(value, payer.name), 0),
    isNamed: field === 'labels' && values.every((value) => value === payer.name),
    limits,
  };
}

const canJoin = (layer: OpenLayer, next: OpenLayer): boolean =>
  ((layer.isNamed && next.isNamed) || layer.size + next.size <= MAX_LOOKUP_SIZE) &&
  ![...next.values].some((value) => layer.values.has(value));

/** Splits limits into layers. No namespace pays two consumers of one layer. */
export function layersOf(limits: readonly Limit[]): Layer[] {
  const layers: OpenLayer[] = [];
  const byKey = new Map<string, OpenLayer[]>();
  for (const own of groupBy(limits, ({ payer }) => consumerKey(payer)).values()) {
    const next = openLayerOf(own);
    const sameKey = getOrCreate(byKey, next.key, () => []);
    const layer = sameKey.find((one) => canJoin(one, next));
    if (layer) {
      for (const value of next.values) layer.values.add(value);
      layer.size += next.size;
      layer.isNamed &&= next.isNamed;
      layer.limits.push(...own);
    } else {
      layers.push(next);
      sameKey.push(next);
    }
  }
  return layers.map((layer) => layer.limits);
}

const valuesOf = (layer: Layer) => [...new Set(layer.flatMap(({ payer }) => keyedOf(payer)?.values ?? []))];

/** No grant means 0, so a layer governs only the namespaces that had one of its limits. */
export function selectorOf(layer: Layer): LabelSelector | undefined {
  const { namespaces } = layer[0].payer;
  if (!('key' in namespaces)) return namespaces.selector;
  if (namespaces.field === 'annotations') return undefined;
  return { matchExpressions: [{ key: namespaces.key, operator: 'In', values: valuesOf(layer) }] };
}

/** What a layer asks of a namespace's annotations, which no selector can read. */
export function conditionsOf(layer: Layer): MatchCondition[] {
  const { namespaces } = layer[0].payer;
  const wanted =
    'key' in namespaces
      ? (namespaces.field === 'annotations' ? [namespaces.key] : []).map((key) => ({
          key,
          values: valuesOf(layer),
        }))
      : Object.entries(namespaces.annotations ?? {}).map(([key, value]) => ({ key, values: [value] }));
  return wanted.map(({ key, values }, i) => ({
    name: `annotation-${i + 1}`,
    expression: `namespaceObject.metadata.?annotations[?${quote(key)}].hasValue() && namespaceObject.metadata.annotations[${quote(key)}] in [${values.map(quote).join(', ')}]`,
  }));
}

/** The template that gives each namespace of a layer its consumer. It is `undefined` for the default, the namespace. */
export function consumerOf(
  layer: Layer,
  pick: (limit: Limit) => Consumer = ({ payer }) => payer,
): Consumer | undefined {
  const [first] = layer;
  const { kind, name } = pick(first);
  if (kind === 'Namespace') return undefined;
  if (first.payer.perNamespace) return { kind, name: '{{ namespaceObject.metadata.name }}' };
  const keyed = keyedOf(first.payer);
  const names = new Map(
    layer.flatMap((limit) => (keyedOf(limit.payer)?.values ?? []).map((value) => [value, pick(limit).name])),
  );
  if (!keyed || new Set(names.values()).size === 1) return { kind, name };

  const read = `namespaceObject.metadata.${keyed.field === 'labels' && keyed.key === NAME_LABEL ? 'name' : `${keyed.field}[${quote(keyed.key)}]`}`;
  if ([...names].every(([value, own]) => value === own)) return { kind, name: `{{ ${read} }}` };
  const entries = [...names].map(([value, own]) => `${quote(value)}: ${quote(own)}`);
  return { kind, name: `{{ {${entries.join(', ')}}[${read}] }}` };
}
