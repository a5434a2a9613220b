import type { ResourceVersion } from '../api/resource-version.ts';
import type { ObjectRef } from '../api/resource.ts';
import type { Demand } from './demand.ts';
import type { Namespace } from './namespace.ts';
import type { Price } from './price.ts';

/** What the view keeps of one object. */
export interface UsageEntry extends ObjectRef {
  uid: string;
  version: ResourceVersion;
  demand: Demand;
  price: Price;
  /** Its namespace as it was when the object was read, since that decides which creation policies were run on it. */
  readIn?: Namespace;
}
