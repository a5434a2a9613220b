// The ledger's model API server, with what the queue needs besides: mutation, conditional writes, and a client.
import jsonPatch from 'fast-json-patch';
import { admit } from '../../src/admission/admit.ts';
import { Patch } from '../../src/api/patch.ts';
import { DRA_CLAIM, kindKey, objectKey, POD, typeMetaOf } from '../../src/api/resource.ts';
import { BERTH_USER } from '../cluster.ts';
import { apiError, merged } from '../in-memory-leader.ts';
import { Simulation, WRITE_DEADLINE } from '../ledger/simulation.ts';

const WEBHOOK_TIMEOUT = 10_000;

export class ModelApi extends Simulation {
  /** How long an admitted write takes to be stored. */
  lands = () => 1;
  /** Told of each write of Berth's as it arrives, but for dry runs, which take no room. `asked` has those that are still open. */
  onAsked = () => {};
  readonly asked = new Set();
  /** Told when Berth tries to evict a pod that is not there. */
  onVictimGone = () => {};
  /** Told when a pod that Berth means to end is not there, or is not as it expects. */
  onVictimChanged = () => {};
  /** Told of each object that Berth reads by name. */
  onRead = () => {};
  /** What has happened, for a check that the runs reach the cases that they are meant to. */
  readonly outcomes = [];

  /** The Eviction API, for a pod that exists. It throws to refuse. */
  evict: (pod, deleteOptions) => void;
  /** The deletion of a pod that exists, which no PodDisruptionBudget can refuse. */
  deletePod: (pod, deleteOptions) => void;

  wait = (delay) => new Promise((resolve) => this.after(delay, resolve));

  /** Calls a webhook on any replica. It gives nothing if that replica does not answer in time. */
  #webhook(phase, review) {
    const { clock, admissionDeps } = this.pick(this.replicas);
    return new Promise((resolve) => {
      const cancel = this.after(WEBHOOK_TIMEOUT, resolve);
      clock.after(0, async () => {
        resolve(await admit(phase, review, admissionDeps, 8000));
        cancel();
      });
    });
  }

  /** A create or an update, from its arrival to its answer. Only a new pod or DRA claim is mutated. */
  async submit(given, options = {}) {
    const deadline = this.time + WRITE_DEADLINE;
    let review = this.review(given, options);
    if ([POD, DRA_CLAIM].includes(review.key) && !options.update) {
      const { patch = [] } = (await this.#webhook('mutate', review)) ?? {};
      review = { ...review, object: Patch.replay(review.object, patch) };
    }
    const { object, oldObject, dryRun } = review;
    const response = await this.#webhook('validate', review);
    if (!response) throw apiError(500, 'failed calling webhook');
    const { code, message } = response.refusal?.status ?? {};
    if (code) throw apiError(code, `admission webhook "quota.berth.dev" denied the request: ${message}`);
    if (dryRun) return object;

    const lands = this.lands();
    const isTooLate = this.time + lands > deadline;
    await this.wait(isTooLate ? deadline - this.time : lands);
    if (isTooLate) throw apiError(504);
    if (this.get(object) !== oldObject) throw apiError(409);
    const created = new Date(this.time - (this.time % 1000)).toISOString();
    const creationTimestamp = oldObject?.metadata.creationTimestamp ?? created;
    return this.write({ ...object, metadata: { ...object.metadata, creationTimestamp } });
  }

  /** Berth's client on one replica. Its requests meet the same mishaps as the ledger's. */
  clientOf(replica) {
    const { clock } = replica;
    const find = (resource, { namespace, name }) =>
      this.objects.get(objectKey({ kind: kindKey(resource), namespace, name }));
    const call = (carryOut) => replica.call(clock, async () => carryOut());
    const plain = (resource, object) => JSON.parse(JSON.stringify({ ...typeMetaOf(resource), ...object }));
    const existing = (resource, target, { uid, resourceVersion } = {}) => {
      const old = find(resource, target);
      if (!old) throw apiError(404);
      const { metadata } = old;
      if ((uid ?? metadata.uid) !== metadata.uid) throw apiError(409);
      if ((resourceVersion ?? metadata.resourceVersion) !== metadata.resourceVersion) throw apiError(409);
      return old;
    };
    const victim = (resource, target, preconditions) => {
      if (!find(resource, target)) this.onVictimGone();
      try {
        return existing(resource, target, preconditions);
      } catch (error) {
        this.onVictimChanged();
        throw error;
      }
    };
    /** A strategic patch, which merges conditions by their type. */
    const patchConditions = (old, { conditions }, dryRun) => {
      const others = (old.status?.conditions ?? []).filter(
        (one) => !conditions.some(({ type }) => type === one.type),
      );
      const object = { ...old, status: { ...old.status, conditions: [...others, ...conditions] } };
      return dryRun ? object : this.write(object);
    };
    const submit = async (object, options) => {
      if (!options.dryRun) {
        this.onAsked(object);
        this.asked.add(object);
      }
      try {
        return await this.submit(object, { username: BERTH_USER, ...options });
      } catch (error) {
        this.outcomes.push(`refused with ${error.code}`);
        throw error;
      } finally {
        this.asked.delete(object);
      }
    };
    return {
      get: (resource, target) =>
        call(() => {
          const found = find(resource, target);
          if (found) this.onRead(found);
          return found;
        }),
      list: (resource, { namespace }) =>
        call(() =>
          this.all(kindKey(resource)).filter(
            ({ metadata }) => !namespace || metadata.namespace === namespace,
          ),
        ),
      create: (resource, object, { subresource } = {}) =>
        call(() => {
          if (subresource !== 'eviction') return submit(plain(resource, object), {});
          const { metadata, deleteOptions } = object;
          this.evict(victim(resource, metadata, deleteOptions.preconditions), deleteOptions);
          return object;
        }),
      update: (resource, given, { subresource = '' } = {}) =>
        call(() => {
          const old = existing(resource, given.metadata, given.metadata);
          const { metadata, spec, status } = plain(resource, given);
          const object = subresource
            ? { ...old, status }
            : { ...old, metadata: { ...old.metadata, ...metadata }, spec };
          return submit(object, { update: true, subResource: subresource });
        }),
      patch: (resource, target, patch, { query } = {}) =>
        call(() => {
          if (kindKey(resource) === POD && target.subresource === 'status')
            return patchConditions(victim(resource, target, patch.metadata), patch.status, query?.dryRun);
          const old = existing(resource, target);
          const object = Array.isArray(patch)
            ? jsonPatch.applyPatch(old, patch, false, false).newDocument
            : merged(old, patch);
          existing(resource, target, object.metadata);
          if (object.spec.schedulingGates?.length === 0) delete object.spec.schedulingGates;
          return submit(object, { update: true, dryRun: query?.dryRun !== undefined });
        }),
      delete: (resource, target, options) =>
        call(() => {
          const found = find(resource, target);
          if (kindKey(resource) !== POD)
            return found && this.remove(existing(resource, target, options.preconditions));
          if (found) this.deletePod(victim(resource, target, options.preconditions), options);
          else this.onVictimGone();
          return found;
        }),
    };
  }
}
