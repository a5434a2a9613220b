import { getOrCreate } from '../api/collections.ts';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { kindKey, type GroupVersionKind } from '../api/resource.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { discover } from '../kube/discovery.ts';
import { View } from '../state/view.ts';
import { queryFor } from '../state/watches.ts';
import { errorsAsWarnings, type Warn } from '../telemetry/logger.ts';
import type { Part, Sources } from './sources.ts';

/** A view for a command. It lists a kind only when asked to, since its user may not be allowed to read them all. */
export class LazyView {
  readonly view: View;
  readonly #followed = new Map<string, Promise<void>>();

  constructor(
    private readonly client: KubeClient,
    warn: Warn,
    private readonly sources: Sources,
  ) {
    this.view = new View(DEFAULT_INSTALLATION, systemClock, errorsAsWarnings(warn));
  }

  /** Lists each kind once, and in order: policies must be known before the objects that they govern are read. */
  async follow(kinds: readonly GroupVersionKind[], part?: Part): Promise<void> {
    for (const kind of kinds) {
      await getOrCreate(this.#followed, kindKey(kind), async () => {
        const cache = this.view.kinds.add(kindKey(kind));
        const served = await discover(this.client, kind);
        cache.setServed(served ?? null);
        if (served) await this.sources.fill(served, cache, { query: queryFor(kind), ...part });
      });
    }
  }

  /** Reads what budgets have spent, if any profile has a budget and the user may read it. */
  async followHours(): Promise<void> {
    if (this.view.policies.budgetingProfiles.length > 0) await ignoreCodes(this.follow([USAGE_RECORDS]), 403);
  }
}
