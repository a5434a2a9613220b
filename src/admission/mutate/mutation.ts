import type { Patch } from '../../api/patch.ts';
import type { AdmissionRequest } from '../request.ts';

/** Adds its changes to the patch, and none when it is given its own output. */
export type Mutation = (request: AdmissionRequest, patch: Patch) => void | Promise<void>;
