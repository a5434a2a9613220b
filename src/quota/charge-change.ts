import { isDeepStrictEqual } from 'node:util';
import type { ObjectRef } from '../api/resource.ts';
import type { LineItem } from './price.ts';

/** The start, change or end of what one object is charged. A new object under an old name is an end and a start. */
export interface ChargeChange {
  type: 'started' | 'changed' | 'ended';
  object: ObjectRef & { uid: string };
  before: readonly LineItem[];
  after: readonly LineItem[];
}

const comparable = (lineItems: readonly LineItem[]) =>
  lineItems.map(({ policy, ...item }) => ({ ...item, policy: policy.key }));

/** Returns `undefined` if the object is charged exactly as before, as it is after most updates. */
export function chargeChangeOf(
  { kind, namespace, name, uid }: ChargeChange['object'],
  before: readonly LineItem[],
  after: readonly LineItem[],
): ChargeChange | undefined {
  if (isDeepStrictEqual(comparable(before), comparable(after))) return undefined;
  const type = before.length === 0 ? 'started' : after.length === 0 ? 'ended' : 'changed';
  return { type, object: { kind, namespace, name, uid }, before, after };
}
