import type { Patch } from '../../api/patch.ts';
import type { Answer } from '../answer.ts';
import type { Call } from '../call.ts';

/** Adds its changes to the patch, and none when it is given its own output. It may have a warning to give. */
export type Mutation = (call: Call, patch: Patch) => Answer | undefined | Promise<Answer | undefined>;
