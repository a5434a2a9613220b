import { lazy } from '../api/collections.ts';
import { draClaim, draTemplate, isSchedulersClaim, ownerPodOf } from '../api/dra.ts';
import { agentOf, usernameOf } from '../api/names.ts';
import { metadataOf, type JsonObject, type Metadata } from '../api/object.ts';
import { pod, type Pod } from '../api/pod.ts';
import {
  DRA_CLAIM,
  DRA_CLAIMS,
  DRA_TEMPLATES,
  PODS,
  type ObjectRef,
  type Resource,
} from '../api/resource.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import type { PodUse } from '../devices/pod-use.ts';
import type { Target } from '../kube/paths.ts';
import type { Ledger } from '../ledger/ledger.ts';
import { devicesOfPod } from '../quota/demand.ts';
import { podRequests } from '../quota/pod-requests.ts';
import type { Context } from '../quota/price.ts';
import type { View } from '../state/view.ts';
import type { Answer } from './answer.ts';
import type { Review, User } from './review.ts';

/** The questions that admission asks the API server itself. */
export interface Cluster {
  get(resource: Resource, target: Target): Promise<JsonObject | undefined>;
  replicasPath(resource: Resource): Promise<string[]>;
  mayBindPods(user: User, namespace: string): Promise<boolean>;
}

export interface Services {
  view: View;
  ledger: Pick<Ledger, 'hold' | 'room' | 'isHeld'>;
  cluster: Cluster;
}

export type Rule = (call: Call) => Answer | Promise<Answer>;

/** One review in progress. What several rules need is read once, when the first of them asks. */
export class Call {
  readonly view: View;
  readonly ledger: Services['ledger'];
  readonly cluster: Cluster;
  readonly meta: Metadata;

  constructor(
    readonly review: Review,
    services: Services,
    readonly context: Context,
    /** On the view's monotonic clock. */
    readonly deadline: number,
  ) {
    ({ view: this.view, ledger: this.ledger, cluster: this.cluster } = services);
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
  readonly requests = lazy(() => podRequests(this.pod()));
  readonly devices = lazy(() => devicesOfPod(this.pod(), this.requests()));
  readonly oldPod = lazy(() => this.review.oldObject && pod.parse(this.review.oldObject));
  readonly claim = lazy(() => draClaim.parse(this.review.object));
  readonly oldClaim = lazy(() => this.review.oldObject && draClaim.parse(this.review.oldObject));
  readonly use = lazy(() => this.useOf(this.pod(), this.devices()));

  /** The pod that the DRA claim under review was made for. It is read live: it may be milliseconds old. */
  readonly ownerPod = lazy(async () => {
    const owner = ownerPodOf(this.meta);
    const object =
      owner && (await this.cluster.get(PODS, { namespace: this.review.namespace, name: owner.name }));
    const parsed = object && pod.parse(object);
    return object && parsed?.metadata.uid === owner.uid
      ? { object, pod: parsed, entry: owner.entry }
      : undefined;
  });

  /** What a pod asks for. Its templates and DRA claims are read live, as they are often applied along with it. */
  async useOf(parsed: Pod, extended = devicesOfPod(parsed)): Promise<PodUse> {
    const { namespace } = this.review;
    const entries = this.view.kinds.get(DRA_CLAIM)?.served ? (parsed.spec.resourceClaims ?? []) : [];
    const claims = entries.map(async ({ name: entry, resourceClaimName, resourceClaimTemplateName }) => {
      const fromTemplate = resourceClaimTemplateName !== undefined;
      const name = resourceClaimTemplateName ?? resourceClaimName ?? '';
      const found =
        DNS_SUBDOMAIN.test(name) &&
        (await this.cluster.get(fromTemplate ? DRA_TEMPLATES : DRA_CLAIMS, { namespace, name }));
      if (!found) return { entry, fromTemplate, name };
      if (fromTemplate)
        return { entry, fromTemplate, name, devices: draTemplate.parse(found).spec.spec.devices };
      const claim = draClaim.parse(found);
      return { entry, fromTemplate, name, devices: claim.spec.devices, schedulers: isSchedulersClaim(claim) };
    });
    return { extended, claims: await Promise.all(claims) };
  }
}
