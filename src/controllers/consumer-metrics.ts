import { secondsOf } from '../api/calendar.ts';
import { getOrCreate, groupBy } from '../api/collections.ts';
import { larger, toUnits } from '../api/quantity.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import type { Wait } from '../queue/steps.ts';
import { lineAccountOf, sharesOf, type Account } from '../quota/account.ts';
import { inDeviceHours, type Standing } from '../quota/past-use.ts';
import { shareKindsOf } from '../quota/sharing.ts';
import type { ChargedGroup } from '../reports/published-group.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import { MAX_SERIES, seriesOf } from '../telemetry/metrics.ts';
import type { Controller, LeaderContext } from './controller.ts';

const PAST_USE_PERIOD = 300_000;

/** Shows, for each team, what waits or is incomplete, and what it has borrowed and spent. Users are left out, since tenants name them. */
export function consumerMetricsController(
  { view, metrics, signal }: LeaderContext,
  queue: { waiting?: readonly Wait[]; incomplete?: readonly ChargedGroup[] },
  pastUse: { standings(): Standing[]; isChanging: boolean; isPending: boolean },
): Controller {
  const { waitingPods, longestWait, incompleteGroups } = metrics;
  const { borrowed, pastHours, hoursSpent, hoursBudget, meteringLag } = metrics;
  const ofUse = [borrowed, pastHours, hoursSpent, hoursBudget, meteringLag];
  const reset = () => {
    for (const gauge of [waitingPods, longestWait, incompleteGroups, ...ofUse]) gauge.reset();
  };
  signal.addEventListener('abort', reset);

  const ofTeams = (accounts: Iterable<Account>) =>
    [...accounts].filter((account) => !view.policies.isOfUser(account)).slice(0, MAX_SERIES);

  function showWaiting() {
    const byAccount = new Map<string, { account: Account; pods: number; oldest: number }>();
    for (const { cost, pods } of queue.waiting ?? []) {
      const created = Date.parse(pods[0]?.demand.queued.created ?? '') || view.clock.now();
      const payers = cost.flatMap(({ account }) => [account, ...sharesOf(account)]);
      for (const [key, [account]] of groupBy(
        payers.filter(({ type }) => view.policies.isTotal(type)),
        (one) => one.key,
      )) {
        const sums = getOrCreate(byAccount, key, () => ({ account, pods: 0, oldest: created }));
        sums.pods += pods.length;
        sums.oldest = Math.min(sums.oldest, created);
      }
    }
    for (const account of ofTeams([...byAccount.values()].map((one) => one.account))) {
      const { pods = 0, oldest = 0 } = byAccount.get(account.key) ?? {};
      waitingPods.set(seriesOf(account), pods);
      longestWait.set(seriesOf(account), Math.max(0, view.clock.now() - oldest) / 1000);
    }
  }

  /** A group counts once, so that its pool raises no second alert. */
  function showIncomplete() {
    const labels = (queue.incomplete ?? []).map(({ namespace, accounts, cause }) => {
      const { kind, name } = lineAccountOf(accounts.map((account) => ({ account })))?.consumer ?? {
        kind: 'Namespace',
        name: namespace,
      };
      return { consumer_kind: kind, consumer_name: name, code: cause.code };
    });
    for (const same of [...groupBy(labels, (one) => JSON.stringify(one)).values()].slice(0, MAX_SERIES))
      incompleteGroups.set(same[0], same.length);
  }

  /** A department's use is that of its teams, so a sum that had both would count it twice. */
  function showShares() {
    const teamKinds = new Map(
      view.policies.chargingProfiles.flatMap(({ profile }) =>
        profile.types.map((type) => [type, shareKindsOf(profile.spec)[0]] as const),
      ),
    );
    const isTeam = ({ consumer, type }: Account) => teamKinds.get(type) === consumer.kind;
    const uses = [...view.usage.sharing.uses.values()].filter(({ account }) => isTeam(account));
    for (const { account, tally } of uses.slice(0, MAX_SERIES))
      borrowed.set(seriesOf(account), toUnits(larger(0n, tally.total - view.quota.limit(account).amount)));
    const standings = pastUse.isPending ? [] : pastUse.standings().filter(({ share }) => isTeam(share));
    for (const standing of standings.slice(0, MAX_SERIES))
      pastHours.set(seriesOf(standing.share), inDeviceHours(standing.pastUse));
  }

  return {
    name: 'consumer-metrics',
    minInterval: 5000,
    inputs: () => [
      view.usage.revision,
      view.kinds.versionsOf([...INPUT_KINDS, USAGE_RECORDS.key]),
      queue.waiting,
      queue.incomplete,
      pastUse.isPending,
    ],
    follows: [queue, pastUse],
    reconcile() {
      const began = view.clock.monotonic();
      reset();
      showWaiting();
      showIncomplete();
      showShares();
      for (const account of ofTeams(view.hours.accounts())) {
        hoursSpent.set(seriesOf(account), toUnits(view.quota.hoursSpent(account)));
        hoursBudget.set(seriesOf(account), toUnits(view.quota.limit(account).amount));
      }
      const { meteringProfiles } = view.policies;
      if (meteringProfiles.length > 0) {
        const createdAt = Math.min(
          ...meteringProfiles.map(({ metadata }) => secondsOf(metadata.creationTimestamp ?? '')),
        );
        meteringLag.set(view.clock.now() / 1000 - (view.hours.countedUntil ?? createdAt));
      }
      // The longest wait and the lag of metering grow with time.
      const isGrowing = Boolean(queue.waiting?.length) || meteringProfiles.length > 0;
      const work = view.clock.monotonic() - began;
      if (isGrowing) return Promise.resolve({ work, requeueAfter: 10_000, atLatest: 30_000 });
      return Promise.resolve(pastUse.isChanging ? { work, requeueAfter: PAST_USE_PERIOD } : {});
    },
  };
}
