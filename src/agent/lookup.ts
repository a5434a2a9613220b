import { messageOf, valueAt } from '../api/object.ts';
import { nameKey, type NamespacedName } from '../api/resource.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Kubelet, PodResources } from './pod-resources.ts';

const UNIMPLEMENTED = 12;
/**
 * The gRPC codes DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED and UNAVAILABLE. They mean a busy or restarting
 * kubelet, not that Get is broken.
 */
const TRANSIENT_CODES: unknown[] = [4, 8, 14];
const MAX_GET_FAILURES = 3;

/**
 * Looks pods up with the PodResources Get call, and falls back to List. If Get is disabled or keeps failing,
 * it uses only List from then on.
 */
export class PodResourcesLookup {
  usesGet = true;
  #getFailures = 0;

  constructor(
    private readonly kubelet: Kubelet,
    private readonly log: Logger,
  ) {}

  /**
   * Returns the kubelet's entries for these pods, and the result of the one List call that covers whatever
   * Get missed.
   */
  async find(pods: readonly NamespacedName[]) {
    const found = new Map<string, PodResources>();
    const suspects: NamespacedName[] = [];
    for (const pod of pods) {
      const result = await this.#get(pod);
      if (result === 'failed') suspects.push(pod);
      else if (result) found.set(nameKey(pod), result);
    }
    const listed = await this.kubelet.list();
    const byName = new Map(listed.map((pod) => [nameKey(pod), pod]));
    // The pod may have arrived between the two calls, so only a second failure counts against Get.
    const suspect = suspects.find((pod) => byName.has(nameKey(pod)));
    if (suspect && (await this.#get(suspect)) === 'failed' && ++this.#getFailures >= MAX_GET_FAILURES) {
      this.#giveUp('it keeps failing for pods that List has');
    }
    return { found: new Map([...byName, ...found]), listed };
  }

  async #get(pod: NamespacedName): Promise<PodResources | 'failed' | undefined> {
    if (!this.usesGet) return undefined;
    try {
      const found = await this.kubelet.get(pod);
      this.#getFailures = 0;
      return found;
    } catch (error) {
      const code = valueAt(error, ['code']);
      // With the feature gate off, the kubelet answers UNKNOWN with this text. A pod's name cannot imitate
      // it, as names have no spaces.
      if (code === UNIMPLEMENTED || /method disabled/i.test(messageOf(error))) this.#giveUp(messageOf(error));
      return TRANSIENT_CODES.includes(code) ? undefined : 'failed';
    }
  }

  #giveUp(cause: string): void {
    this.usesGet = false;
    this.log.info(
      { cause },
      "the kubelet's PodResources Get is disabled or unusable; using List from now on",
    );
  }
}
