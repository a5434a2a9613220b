import type { ObjectRef } from '../api/resource.ts';
import type { Demand } from './demand.ts';
import type { Price } from './price.ts';

/** What the view keeps of one object. */
export interface UsageEntry extends ObjectRef {
  uid: string;
  version: number;
  demand: Demand;
  price: Price;
}
