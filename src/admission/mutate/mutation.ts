import type { Patch } from '../../api/patch.ts';
import type { Call } from '../call.ts';

/** Adds its changes to the patch, and none when it is given its own output. */
export type Mutation = (call: Call, patch: Patch) => void | Promise<void>;
