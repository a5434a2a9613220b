import { lazy } from '../api/collections.ts';
import { draClaim, ownerPodOf, type DeviceRequest } from '../api/dra.ts';
import { agentOf, usernameOf } from '../api/names.ts';
import { metadataOf, type Metadata } from '../api/object.ts';
import { pod, type Pod } from '../api/pod.ts';
import { PODS, type ObjectRef } from '../api/resource.ts';
import { draRequestsOf, type PodDeviceRequests } from '../devices/pod-device-requests.ts';
import type { Ledger } from '../ledger/ledger.ts';
import type { Account } from '../quota/account.ts';
import type { Demand } from '../quota/demand.ts';
import { extendedRequestsOf } from '../quota/pod-demand.ts';
import { podRequests } from '../quota/pod-requests.ts';
import type { PricingContext } from '../quota/price.ts';
import { chargeKeyOf, type ChargeKey } from '../quota/tally.ts';
import type { PoliciesInForce } from '../state/policy-cache.ts';
import type { View } from '../state/view.ts';
import type { ApiReader } from './api-reader.ts';
import { readDeviceRequests } from './device-requests.ts';
import type { AdmissionResponse } from './response.ts';
import type { Review } from './review.ts';
import { evaluateSelectors } from './selectors.ts';

export interface AdmissionDeps {
  view: View;
  ledger: Pick<Ledger, 'hold' | 'room' | 'isHeld'>;
  apiReader: ApiReader;
  /** Why the API server would refuse the webhook configurations that these policies need. */
  whyUnregistrable?: (next: PoliciesInForce) => string | undefined;
}

export type Rule = (request: AdmissionRequest) => AdmissionResponse | Promise<AdmissionResponse>;

/**
 * One AdmissionReview being handled. Its lazy members parse or fetch something once, however many rules need
 * it.
 */
export class AdmissionRequest {
  readonly view: View;
  readonly ledger: AdmissionDeps['ledger'];
  readonly apiReader: ApiReader;
  readonly whyUnregistrable: NonNullable<AdmissionDeps['whyUnregistrable']>;
  readonly meta: Metadata;
  /** Set if Berth gave up waiting for some DRA selectors, so that a price or a shortage may be too high. */
  hasUnevaluatedSelectors = false;

  constructor(
    readonly review: Review,
    deps: AdmissionDeps,
    readonly context: PricingContext,
    /** When the response is due, on the view's monotonic clock. */
    readonly deadline: number,
  ) {
    ({ view: this.view, ledger: this.ledger, apiReader: this.apiReader } = deps);
    this.whyUnregistrable = deps.whyUnregistrable ?? (() => undefined);
    this.meta = metadataOf(review.object);
  }

  get ref(): ObjectRef {
    return { kind: this.review.key, namespace: this.review.namespace, name: this.meta.name };
  }

  get fromBerth(): boolean {
    return this.review.userInfo.username === usernameOf(this.view.installation);
  }

  get fromAgent(): boolean {
    return this.review.userInfo.username === usernameOf(agentOf(this.view.installation));
  }

  readonly pod = lazy(() => pod.parse(this.review.object));
  readonly podRequests = lazy(() => podRequests(this.pod()));
  readonly extendedRequests = lazy(() => extendedRequestsOf(this.pod(), this.podRequests()));
  readonly oldPod = lazy(() => this.review.oldObject && pod.parse(this.review.oldObject));
  readonly draClaim = lazy(() => draClaim.parse(this.review.object));
  readonly oldDraClaim = lazy(() => this.review.oldObject && draClaim.parse(this.review.oldObject));
  readonly deviceRequests = lazy(() => this.deviceRequestsOf(this.pod(), this.extendedRequests()));

  /**
   * The pod whose template the DRA claim under review was made from. It is read live, because it may be
   * milliseconds old.
   */
  readonly ownerPod = lazy(async () => {
    const owner = ownerPodOf(this.meta);
    const object =
      owner && (await this.apiReader.get(PODS, { namespace: this.review.namespace, name: owner.name }));
    const parsed = object && pod.parse(object);
    return object && parsed?.metadata.uid === owner.uid
      ? { object, pod: parsed, entry: owner.entry }
      : undefined;
  });

  async deviceRequestsOf(parsed: Pod, extended = extendedRequestsOf(parsed)): Promise<PodDeviceRequests> {
    const found = await readDeviceRequests(this, this.review.namespace, parsed, extended);
    await this.evaluateSelectors(draRequestsOf(found));
    return found;
  }

  /**
   * Waits for the results of these selectors. Once one wait has timed out it waits no more, so that the
   * review is answered in time.
   */
  async evaluateSelectors(requests: readonly DeviceRequest[]): Promise<void> {
    this.hasUnevaluatedSelectors ||= !(await evaluateSelectors(this.view, this.review.namespace, requests));
  }

  /** Whether a shortage in an account may be only the worst case of DRA selectors that have no result yet. */
  mayBeOverpriced(account: Account): boolean {
    return this.hasUnevaluatedSelectors || this.view.unallocated.isProvisional(account);
  }

  /** Identifies the charge of the object under review. */
  chargeKey(countsWith: Demand['countsWith']): ChargeKey {
    return chargeKeyOf(this.ref, countsWith, this.view.installation);
  }
}
