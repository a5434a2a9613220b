import { z } from 'zod';
import { BUCKETS, type AllowanceBucket, type BucketStatus } from '../api/allowance-bucket.ts';
import { lazy } from '../api/collections.ts';
import { CLAIM_POLICIES } from '../api/creation-policy.ts';
import { DEVICE_PROFILES, profileStatus } from '../api/device-profile.ts';
import { metadata } from '../api/object.ts';
import { PAST_USE_RECORDS } from '../api/past-use-record.ts';
import { amountToJson } from '../api/quantity.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { NAMESPACES } from '../api/resource.ts';
import { suggestion } from '../api/text.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { decodeHold, type Hold } from '../ledger/hold.ts';
import { accountOf, isDefaultAccount, type Account } from '../quota/account.ts';
import { profileBudgeting } from '../quota/hours.ts';
import type { WaitingUnit } from '../reports/queue.ts';
import { sharesOfProfile, sharesOfSummary } from '../reports/share-inputs.ts';
import type { ProfileShares } from '../reports/share-tree.ts';
import { usageOf } from '../reports/summary.ts';
import { accountsOfNamespace, nextExpiryOf } from '../reports/usage-inputs.ts';
import { usageReport, type AccountUsage, type UsageInputs } from '../reports/usage.ts';
import type { View } from '../state/view.ts';
import type { Warn } from '../telemetry/logger.ts';
import { followHolders } from './holders.ts';
import { LazyView } from './lazy-view.ts';
import { QueueReader } from './queue-reader.ts';
import type { Sources } from './sources.ts';

/** The holds of creates in a bucket: objects that were admitted, and may never have been stored. */
const createsIn = (status: BucketStatus | undefined): Hold[] =>
  (status?.holds ?? [])
    .flatMap((text) => decodeHold(text) ?? [])
    .filter(({ oldVersion }) => oldVersion === 0n);

/** The little that is read of a policy, so that one with a fault still shows its unpaid use. */
const policyOutline = z.object({
  metadata,
  spec: z.object({ sharing: z.object({}).optional() }).optional(),
  status: profileStatus.optional(),
});

/** A damaged record reads as none, as it does for the leader. */
const pastUseRecord = PAST_USE_RECORDS.schema.optional().catch(undefined);

/** Reads from a cluster what `usageReport` needs. Each kind is listed once, when it is first needed. */
export class UsageReader {
  readonly #view: View;
  readonly #lazyView: LazyView;

  constructor(
    private readonly client: KubeClient,
    private readonly warn: Warn,
    private readonly sources: Sources,
    private readonly namespace?: string,
  ) {
    this.#lazyView = new LazyView(client, warn, sources);
    this.#view = this.#lazyView.view;
  }

  async report(consumer?: string) {
    const { namespace } = this;
    const read = await this.#inputsReader();
    const holders =
      (consumer ?? namespace) === undefined
        ? { quotaClaims: [], details: new Map() }
        : (await this.#holders())();
    return usageReport({ ...(await read()), ...holders }, { consumer, namespace });
  }

  readonly #holders = lazy(() => followHolders(this.sources, this.namespace));

  /** Whoever may not read buckets gets the summaries of their namespace. */
  readonly #inputsReader = lazy(
    async (): Promise<() => Promise<Omit<UsageInputs, 'quotaClaims' | 'details'>>> => {
      if (!(await discover(this.client, BUCKETS))) throw new Error('Berth is not installed in this cluster');
      const { sources, namespace } = this;
      const buckets = await ignoreCodes(sources.objects(BUCKETS, BUCKETS.schema), 403);
      if (buckets) return this.#fromBuckets(buckets);
      if (namespace === undefined)
        throw new Error(
          "not permitted to list allowancebuckets.berth.dev; to see your own namespace's limits, add -n NAMESPACE",
        );
      const queue = new QueueReader(this.client, sources, namespace);
      const summaries = await queue.summaries();
      if (!summaries)
        throw new Error(
          `not permitted to list quotasummaries.berth.dev in the namespace "${namespace}"; check its name, or ask for the view role there`,
        );
      return async () => ({
        queue: await queue.read(),
        accounts: summaries().flatMap(({ status }) => status?.usage ?? []),
        sharingProfiles: summaries().flatMap((one) => sharesOfSummary(one, systemClock.now()) ?? []),
        units: new Map(),
        unattributed: [],
        ungoverned: [],
      });
    },
  );

  async #fromBuckets(buckets: () => AllowanceBucket[]) {
    const { sources } = this;
    const view = this.#view;
    // A bucket's `queued` counts every namespace, whichever one is asked for.
    const queueReader = new QueueReader(this.client, sources);
    const [policies] = await Promise.all([
      Promise.all(
        [DEVICE_PROFILES, CLAIM_POLICIES].map((kind) =>
          ignoreCodes(sources.objects(kind, policyOutline), 403),
        ),
      ),
      this.#lazyView.follow([GRANTS, REGISTRATIONS]),
    ]);
    return async () => {
      view.repricer.tick();
      const paidInto = await this.#accountsOfNamespace();
      const mayHaveHours = view.grants.accounts().some(({ type }) => type.endsWith('/hours'));
      if (mayHaveHours && (await this.#mayReadPolicies())) await this.#lazyView.followHours();
      const queue = await queueReader.read(this.#consumersByNamespace);
      const registrations = [...view.policyCache.registrations.items.values()].map(({ object }) =>
        REGISTRATIONS.schema.parse(object),
      );
      const stored = buckets().map((bucket) => this.#usageOfBucket(bucket));
      const accounts = [...stored, ...(await this.#usageOfDefaults(stored, queue.waiting))];
      const outlines = policies.flatMap((some) => some?.() ?? []);
      return {
        accounts,
        sharingProfiles: outlines.some(({ spec }) => spec?.sharing)
          ? await this.#sharingProfiles(accounts)
          : [],
        units: new Map(registrations.map(({ metadata: { name }, spec }) => [name, spec.unit])),
        ...this.#unpaidUse(outlines),
        queue,
        paidInto,
      };
    };
  }

  async #sharingProfiles(accounts: readonly AccountUsage[]): Promise<ProfileShares[]> {
    if (!(await this.#mayReadPolicies())) return [];
    const view = this.#view;
    const records = (await this.#pastUseRecords())?.().filter((one) => one !== undefined);
    return view.policies.chargingProfiles.flatMap(
      (policy) =>
        sharesOfProfile(policy, {
          parents: policy.sharing ? view.pools.of(policy) : [],
          records,
          accounts,
          now: view.clock.now(),
        }) ?? [],
    );
  }

  readonly #pastUseRecords = lazy(async () => {
    const records = await ignoreCodes(this.sources.objects(PAST_USE_RECORDS, pastUseRecord), 403);
    if (!records) this.warn('past use is not shown: not permitted to list pastuserecords.berth.dev');
    return records;
  });

  #unpaidUse(policies: z.infer<typeof policyOutline>[]): Pick<UsageInputs, 'unattributed' | 'ungoverned'> {
    return {
      unattributed: policies.flatMap(({ status }) => status?.unattributed ?? []),
      ungoverned: policies.flatMap(({ metadata: { name: resourceType }, status }) => {
        const { namespaces = [], namespaceCount = 0 } = status?.ungoverned ?? {};
        if (namespaceCount > namespaces.length)
          this.warn(
            `${namespaceCount} namespaces hold ${resourceType} that nobody pays for, and only the ${namespaces.length} that hold most are known by name`,
          );
        return namespaces.map(({ name, amount }) => ({ namespace: name, resourceType, amount }));
      }),
    };
  }

  readonly #expiryOf = (grant: string) => this.#view.grants.get(grant)?.spec.notAfter;

  /** A bucket has hours only to within 1%, so the progress record's are taken where it can be read. */
  #usageOfBucket({ spec, status }: AllowanceBucket): AccountUsage {
    const view = this.#view;
    const isBudget =
      profileBudgeting(spec.resourceType, view.policies) && view.kinds.get(USAGE_RECORDS.key)?.hasSynced;
    const hours = isBudget
      ? usageOf(accountOf(spec.consumer, spec.resourceType), { quota: view.quota, now: view.clock.now() })
      : undefined;
    return {
      ...spec,
      used: hours?.used ?? status?.allocated ?? 0,
      limit: status?.limit ?? 0,
      isDefault: status?.isDefault,
      use: status?.use,
      renews: hours?.renews,
      nextExpiry: nextExpiryOf(status?.grants ?? [], this.#expiryOf),
      creates: createsIn(status),
    };
  }

  /** A default has no bucket, and nor has a consumer that has yet to use it. */
  async #usageOfDefaults(
    stored: readonly AccountUsage[],
    queue: readonly WaitingUnit[],
  ): Promise<AccountUsage[]> {
    const view = this.#view;
    const defaults = view.grants.accounts().filter(isDefaultAccount);
    if (defaults.length === 0 || !(await this.#mayReadPolicies())) return [];
    const all = [
      ...defaults,
      ...view.contexts.all().flatMap(accountsOfNamespace),
      ...queue.flatMap(({ cost }) => cost.map(({ account }) => account)),
    ];
    const accounts = new Map(all.map((account) => [account.key, account]));
    for (const { consumer, resourceType } of stored) accounts.delete(accountOf(consumer, resourceType).key);
    return [...accounts.values()].flatMap((account) => {
      const { isDefault, grants } = view.quota.limit(account);
      if (!isDefault || !view.policies.types.has(account.type)) return [];
      const amounts = grants.map(({ name, amount }) => ({ name, amount: amountToJson(amount) }));
      return [
        {
          ...usageOf(account, { quota: view.quota, now: view.clock.now() }),
          nextExpiry: nextExpiryOf(amounts, this.#expiryOf),
        },
      ];
    });
  }

  readonly #mayReadPolicies = lazy(async () => {
    try {
      await this.#lazyView.follow([DEVICE_PROFILES, CLAIM_POLICIES, NAMESPACES]);
      return true;
    } catch (error) {
      if (!hasCode(error, 403)) throw error;
      this.warn(
        this.namespace === undefined
          ? `defaults, the renewal of budgets and the tree of shares are not shown: ${error.message}`
          : `every bucket is shown, as it is not known which of them the namespace pays into: ${error.message}`,
      );
      return false;
    }
  });

  readonly #consumersByNamespace = async () => {
    if (!(await this.#mayReadPolicies())) return undefined;
    return (namespace: string) => {
      const context = this.#view.contexts.of(namespace);
      return context ? accountsOfNamespace(context).map(({ consumer }) => consumer) : [];
    };
  };

  async #accountsOfNamespace(): Promise<Account[] | undefined> {
    const { namespace } = this;
    if (namespace === undefined || !(await this.#mayReadPolicies())) return undefined;
    const context = this.#view.contexts.of(namespace);
    if (!context)
      throw new Error(
        `there is no namespace "${namespace}"${suggestion(namespace, this.#view.namespaces.keys())}`,
      );
    return accountsOfNamespace(context);
  }
}
