import type { Clock } from '../kube/clock.ts';
import type { Account } from '../quota/account.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { Limit, QuotaReader } from '../quota/quota-reader.ts';
import { TallyWithHolds, type ChargeKey, type Tally } from '../quota/tally.ts';
import type { GrantIndex } from './grants.ts';
import type { HoursIndex } from './hours.ts';
import type { PolicyCache } from './policy-cache.ts';
import type { UsageIndex } from './usage.ts';

export interface QuotaSources {
  clock: Clock;
  policyCache: PolicyCache;
  grants: GrantIndex;
  usage: UsageIndex;
  hours: HoursIndex;
}

/** Each account's limit and usage, as they are now. It knows live objects only: holds are the ledger's. */
export class Quota implements QuotaReader {
  constructor(private readonly sources: QuotaSources) {}

  get policies(): PolicySet {
    return this.sources.policyCache.policies;
  }

  limit(account: Account): Limit {
    const { grants, clock } = this.sources;
    return grants.limit(account, this.policies, clock.now());
  }

  tally(account: Account): Tally | undefined {
    return this.sources.usage.tally(account);
  }

  lent(account: Account): bigint {
    return this.sources.usage.sharing.lent(account);
  }

  useOf(team: Account): Tally | undefined {
    return this.sources.usage.sharing.use(team);
  }

  hoursSpent(account: Account): bigint {
    const { hours, clock } = this.sources;
    return hours.spent(account, this.policies, clock.now());
  }

  /** The most that an object may cost in an account beside the live objects. */
  room(account: Account, chargeKey: ChargeKey): bigint {
    return new TallyWithHolds(this.tally(account)).room(chargeKey, this.limit(account).amount);
  }
}
