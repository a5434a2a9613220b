import type { z } from 'zod';
import { ANNOTATIONS, QUOTA_GATE } from '../../api/keys.ts';
import { DEFAULT_INSTALLATION, usernameOf } from '../../api/names.ts';
import { metadataOf, type JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { gatesOf, pod as podSchema, REQUIRED_TERMS } from '../../api/pod.ts';
import { grantedCondition, QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { DRA_TEMPLATES, kindKey, POD, typeMetaOf } from '../../api/resource.ts';
import { desiredGrants } from '../../controllers/generated-grants.ts';
import { systemClock } from '../../kube/clock.ts';
import { QueuePass } from '../../queue/queue-pass.ts';
import { podsOf, WORKLOADS } from '../../quota/workload.ts';
import { queueSnapshotOf } from '../../state/queue-snapshot.ts';
import { errorsAsWarnings, type Warn } from '../../telemetry/logger.ts';
import { OfflineCluster, refOf, type ApplyResult } from '../cluster.ts';
import { claimFrom, withAllPodDefaults, type limitRange } from './defaults.ts';

export interface Result {
  kind: string;
  namespace: string;
  name: string;
  verdict: 'admitted' | 'queued' | 'refused';
  code?: number;
  message?: string;
  warnings: string[];
  charges: { consumer: { kind: string; name: string }; resourceType: string; amount: string }[];
  changes: ApplyResult['patch'];
}

const AS_BERTH = { userInfo: { username: usernameOf(DEFAULT_INSTALLATION) } };

/** Admits objects in order, and does what Kubernetes' controllers and Berth's would do next. No scheduler runs. */
export class CheckRun {
  readonly cluster: OfflineCluster;
  readonly #queue: QueuePass;

  constructor(
    private readonly ranges: readonly z.infer<typeof limitRange>[],
    warn: Warn,
  ) {
    this.cluster = new OfflineCluster(DEFAULT_INSTALLATION, systemClock, errorsAsWarnings(warn));
    this.#queue = new QueuePass(queueSnapshotOf(this.cluster.view));
  }

  async admit(object: JsonObject): Promise<Result[]> {
    for (const grant of desiredGrants(this.cluster.view))
      this.cluster.store({ ...typeMetaOf(GRANTS), ...grant });
    const { kind, name } = refOf(object);
    if (kind === POD) return this.#admitPod(object);
    const outcome = await this.cluster.apply(object);
    if (kind === QUOTA_CLAIMS.key && !outcome.refusal) {
      const status = { conditions: [grantedCondition('reserved')] };
      const reserved = await this.cluster.apply(
        { ...outcome.object, status },
        { ...AS_BERTH, subResource: 'status' },
      );
      return [this.#resultOf(outcome, reserved)];
    }
    const results = [this.#resultOf(outcome)];
    const workload = WORKLOADS.get(kind);
    const pods = workload && !outcome.refusal ? podsOf(workload, object) : undefined;
    for (let i = 0; pods && i < pods.count; i++) {
      results.push(...(await this.#admitPod(withValue(pods.pod, ['metadata', 'name'], `${name}-${i}`))));
    }
    return results;
  }

  async #admitPod(given: JsonObject): Promise<Result[]> {
    const { cluster } = this;
    const created = await cluster.apply(withAllPodDefaults(given, this.ranges));
    if (created.refusal) return [this.#resultOf(created)];
    const {
      metadata: { namespace },
      spec,
    } = podSchema.parse(created.object);
    const draClaims: ApplyResult[] = [];
    for (const { name: entry, resourceClaimTemplateName: name } of spec.resourceClaims ?? []) {
      const template = name !== undefined && cluster.get({ kind: kindKey(DRA_TEMPLATES), namespace, name });
      if (template) draClaims.push(await cluster.apply(claimFrom(template, created.object, entry)));
      else if (name !== undefined)
        created.warnings?.push(
          `the ResourceClaimTemplate ${name} is not among the inputs, so it was not charged`,
        );
    }

    const entry = cluster.view.usage.get(refOf(created.object));
    const context = cluster.view.context(namespace);
    const decision =
      entry?.demand.queued && context
        ? (this.#queue.decide(entry, context) ?? { topic: '', message: 'waiting for its DRA claims' })
        : undefined;
    if (!decision || 'topic' in decision) {
      const result = {
        ...this.#resultOf(created),
        ...(decision && { verdict: 'queued' as const, message: decision.message }),
      };
      return [result, ...draClaims.map((claim) => this.#resultOf(claim))];
    }
    const charged: Result[] = [];
    for (const claim of draClaims) {
      charged.push(
        this.#resultOf(
          claim,
          await cluster.apply(
            withValue(claim.object, ['metadata', 'annotations', ANNOTATIONS.deferred], undefined),
            AS_BERTH,
          ),
        ),
      );
    }
    const gates = gatesOf(podSchema.parse(created.object))
      .filter((name) => name !== QUOTA_GATE)
      .map((name) => ({ name }));
    const ungated = withValue(created.object, ['spec', 'schedulingGates'], gates);
    const released = await cluster.apply(
      decision.terms ? withValue(ungated, REQUIRED_TERMS, decision.terms) : ungated,
      AS_BERTH,
    );
    if (decision.terms)
      released.patch.push({ op: 'add', path: `/${REQUIRED_TERMS.join('/')}`, value: decision.terms });
    return [this.#resultOf(created, released), ...charged];
  }

  /**
   * `first` is the user's create. `then` is Berth's follow-up write, such as a release, and decides the
   * verdict if there is one.
   */
  #resultOf(first: ApplyResult, then?: ApplyResult): Result {
    const { refusal, lineItems } = then ?? first;
    const { namespace, name } = metadataOf(first.object);
    return {
      kind: refOf(first.object).kind,
      namespace,
      name,
      verdict: refusal ? 'refused' : 'admitted',
      code: refusal?.status.code,
      message: refusal?.status.message,
      warnings: [...(first.warnings ?? []), ...(then?.warnings ?? [])],
      charges: lineItems
        .flatMap(({ charges }) => charges)
        .map(({ account: { consumer, type }, amount }) => ({
          consumer,
          resourceType: type,
          amount: this.cluster.view.policies.format(type, amount),
        })),
      changes: refusal ? [] : [...first.patch, ...(then?.patch ?? [])],
    };
  }
}
