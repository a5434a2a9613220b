import { formerMutatingName, generatedName } from '../api/permissions.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import {
  DEVICE_CLASSES,
  DRA_CLAIM,
  kindKey,
  MUTATING_CONFIGURATIONS,
  typeMetaOf,
  VALIDATING_CONFIGURATIONS,
} from '../api/resource.ts';
import { digest } from '../api/text.ts';
import { every, sleep } from '../kube/clock.ts';
import { listAndWatch, type ReflectorStore } from '../kube/reflector.ts';
import { hasWorkloadReservation, hooksOf, type Hook } from '../registration/hooks.ts';
import { mergeHooks, selectorCovering } from '../registration/merging.ts';
import { probe } from '../registration/probe.ts';
import {
  bindingWebhook,
  changedJobsWebhook,
  configuration,
  probeWebhook,
  webhooksOf,
} from '../registration/webhook-configuration.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import type { Controller, LeaderContext, Result } from './controller.ts';
import { GeneratedConfiguration, type SyncOutcome } from './generated-configuration.ts';

/** While an edit is left in place or was lately undone, what to do about it changes with time alone. */
const RECHECK = { requeueAfter: 3000 };
const PROBE_AGAIN = { requeueAfter: 300 };
/**
 * A probe proves only that one API server has the new configuration. This allows time for the others, and for
 * other replicas' views.
 */
const PROPAGATION = 1000;
const FIRST_CALL = 'the API server to start calling Berth';
/** `#publish` relies on this order. */
const KINDS = [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS];

/**
 * Keeps the generated webhook configurations in step with the policies, and probes until they have taken
 * effect.
 */
export class WebhookConfigurationController implements Controller {
  readonly name = 'webhook-rules';
  readonly minInterval = 100;
  /** The revisions of the policies for which the API server is known to call Berth. */
  inForce: ReadonlySet<string> = new Set();
  /** What a policy that is not in `inForce` is waiting for, for its status. */
  waitingFor = FIRST_CALL;

  /** Why the configurations could not be written or probed, until they next are. */
  failure?: unknown;
  #confirmed = '';
  #isFormerDeleted = false;
  readonly #generated: GeneratedConfiguration[];

  constructor(private readonly leader: LeaderContext) {
    this.#generated = KINDS.map((kind) => new GeneratedConfiguration(leader, kind));
  }

  inputs(): unknown[] {
    const { view } = this.leader;
    const served = [DRA_CLAIM, ...view.policies.claimPolicies.keys()].map(
      (kind) => view.kinds.get(kind)?.served,
    );
    return [this.#awaited(), view.policies, hasWorkloadReservation(view), ...served];
  }

  /** An edit or a new caBundle wakes it. RBAC allows a watch of one name only, so each has its own. */
  watch(wake: () => void): void {
    const { view, client, signal } = this.leader;
    const { clock, installation } = view;
    const store: ReflectorStore = {
      beginList: () => ({ add: () => undefined, commit: wake }),
      upsert: wake,
      remove: wake,
      bookmark: () => undefined,
      // A watch that fails may be missing an edit.
      setWatchError(error) {
        if (error) wake();
      },
    };
    for (const kind of KINDS)
      for (const name of [installation.name, generatedName(kind, installation.name)]) {
        const query = { fieldSelector: `metadata.name=${name}` };
        void every(clock, 1000, signal, () => listAndWatch(client, kind, store, { clock, signal, query }));
      }
  }

  async reconcile(): Promise<Result> {
    const awaited = this.#awaited();
    if (awaited !== undefined) {
      this.waitingFor = awaited;
      return {};
    }
    try {
      const isPublished = await this.#publish(hooksOf(this.leader.view));
      this.failure = undefined;
      if (!isPublished) return PROBE_AGAIN;
      return this.#generated.every(({ isSettled }) => isSettled) ? {} : RECHECK;
    } catch (error) {
      this.failure = error;
      throw error;
    }
  }

  /** What the view still lacks. It is not in `needs`, since the statuses of the policies must name it. */
  #awaited(): string | undefined {
    const { view } = this.leader;
    // Configurations built from a partly synced view would leave out policies, and so turn their enforcement
    // off.
    const notSynced = kindsNotSynced(view.kinds, [
      ...view.policyCache.stores.map(({ kind }) => kind.key),
      QUOTA_CLAIMS.key,
      kindKey(DEVICE_CLASSES),
    ]);
    if (notSynced) return `the kinds that the webhooks are made from: ${notSynced.message}`;
    // Do not wait for a trigger kind whose API is down. Nobody can write that kind either, and other policies
    // must still take effect.
    const undiscovered = (kind: string) =>
      view.kinds.get(kind)?.served === undefined && !view.kinds.get(kind)?.watchError;
    const awaited =
      view.kinds.get(DRA_CLAIM)?.served === undefined
        ? DRA_CLAIM
        : [...view.policies.claimPolicies.keys()].find(undiscovered);
    return awaited === undefined ? undefined : `discovery to say whether the cluster serves ${awaited}`;
  }

  /** Writes both configurations, and probes them. Returns false if it should be called again soon. */
  async #publish(hooks: Hook[]): Promise<boolean> {
    const { view, client, signal } = this.leader;
    const { name } = view.installation;
    const fixed = await Promise.all(KINDS.map((kind) => client.get(kind, { name })));
    const owners = fixed.flatMap((object) => (object ? [configuration.parse(object)] : []));
    // The generated webhooks reach Berth in the same way as the fixed validating ones.
    const target = owners[1]?.webhooks[0]?.clientConfig;
    if (!target) {
      this.inForce = new Set();
      this.waitingFor = `the webhook configurations named ${name}, which the chart installs`;
      return true;
    }

    const lists = [true, false].map((mutating) =>
      webhooksOf(
        mergeHooks(hooks.filter(({ phase }) => (phase === 'mutate') === mutating)),
        target,
        view.installation,
      ),
    );
    lists[0]?.push(changedJobsWebhook(target, view.installation));
    const { profilesWithLevels } = view.policies;
    // A LocalityPolicy must also know of the other namespaces' pods, since they take devices of the same NUMA nodes.
    if (view.policyCache.activeLocalityPolicies.length > 0)
      lists[0]?.push(bindingWebhook(target, view.installation));
    else if (profilesWithLevels.length > 0)
      lists[0]?.push(bindingWebhook(target, view.installation, selectorCovering(profilesWithLevels)));
    const label = digest([lists, target, owners.map(({ metadata }) => metadata.uid)], 16);
    const outcomes = new Set<SyncOutcome>();
    const contested: string[] = [];
    for (const [i, generated] of this.#generated.entries()) {
      const { kind } = generated;
      const ownerReferences = [{ ...typeMetaOf(kind), name, uid: owners[i]?.metadata.uid }];
      const webhooks = [...(lists[i] ?? []), probeWebhook(target, kind.plural, label)];
      const outcome = await generated.sync({ label, ownerReferences, webhooks }, fixed[i]);
      if (outcome !== 'intact') this.#confirmed = '';
      if (outcome === 'edited' || outcome === 'incomplete') contested.push(generated.name);
      outcomes.add(outcome);
    }

    const revisions = new Set(hooks.map(({ policy }) => policy.revision));
    const confirmation = digest([label, [...revisions]], 16);
    const answers = () =>
      probe(
        client,
        label,
        KINDS.map(({ plural }) => plural),
      );
    this.waitingFor = FIRST_CALL;
    if (this.#confirmed !== confirmation) {
      if (outcomes.has('incomplete') || !(await answers())) {
        if (contested.length === 0) return false;
        this.inForce = new Set();
        this.waitingFor = `something else to stop editing ${contested.join(' and ')}; run berth doctor`;
        return true;
      }
      await sleep(view.clock, PROPAGATION, signal);
    }
    this.#confirmed = confirmation;
    this.inForce = revisions;
    if (!this.#isFormerDeleted)
      await client.delete(MUTATING_CONFIGURATIONS, { name: formerMutatingName(name) });
    this.#isFormerDeleted = true;
    return true;
  }
}
