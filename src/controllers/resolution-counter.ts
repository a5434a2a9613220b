import { objectKey, type ObjectRef } from '../api/resource.ts';
import type { UsageIndex } from '../state/usage.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { RESOLUTIONS, type Resolution } from './quota-claim-plan.ts';

/**
 * Keeps `berth_existing_claim_resolutions_total`. However often its quota claims are retried, an object counts
 * once for its outcome, and once for each kind of failure.
 */
export class ResolutionCounter {
  /** What has been counted for each object, by object key. */
  readonly #counted = new Map<string, { uid: string; categories: string[] }>();

  constructor(
    private readonly usage: UsageIndex,
    private readonly metrics: Pick<Metrics, 'resolutions'>,
  ) {
    // A counter that first appears at 1 shows no increase.
    for (const resolution of RESOLUTIONS) metrics.resolutions.inc({ resolution }, 0);
  }

  count(object: ObjectRef, resolution: Resolution | undefined): void {
    const uid = this.usage.get(object)?.uid;
    if (!resolution || uid === undefined) return;
    const known = this.#counted.get(objectKey(object));
    const categories = known?.uid === uid ? known.categories : [];
    const category = resolution.endsWith('_failed') ? resolution : 'outcome';
    if (categories.includes(category)) return;
    this.#counted.set(objectKey(object), { uid, categories: [...categories, category] });
    this.metrics.resolutions.inc({ resolution });
  }

  async countIfFails<T>(object: ObjectRef, failure: Resolution, request: Promise<T>): Promise<T> {
    try {
      return await request;
    } catch (error) {
      this.count(object, failure);
      throw error;
    }
  }

  forget(object: ObjectRef): void {
    this.#counted.delete(objectKey(object));
  }
}
