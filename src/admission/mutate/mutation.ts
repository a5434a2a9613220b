import type { Patch } from '../../api/patch.ts';
import type { AdmissionRequest } from '../request.ts';

/**
 * One step of mutation. It must be idempotent, because the API server may reinvoke the webhook on its own
 * output.
 */
export type Mutation = (request: AdmissionRequest, patch: Patch) => void | Promise<void>;
