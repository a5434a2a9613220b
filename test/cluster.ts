import { OfflineCluster } from '../src/offline/cluster.ts';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { systemClock } from '../src/kube/clock.ts';
import { accountOf } from '../src/quota/account.ts';
import { mixedFleet } from '../src/sandbox/fleet.ts';
import { namespace } from './builders.ts';

export const BERTH_USER = 'system:serviceaccount:berth-system:berth';

/** An error in the log is a failed test. */
export const strictLog = {
  debug() {},
  info() {},
  warn() {},
  error(...args) {
    throw new Error(JSON.stringify(args));
  },
};

export const fleet = () => Object.values(mixedFleet()).flat();

/** A cluster in memory, with the namespace `a` of team `a` and these objects. Setting `clock.time` moves its clock. */
export const clusterWith = (...objects) => clusterOf(objects);

/** With `turns`, DRA selectors are evaluated as on a replica. */
export function clusterOf(objects, turns?) {
  const clock = { ...systemClock, time: Date.parse('2030-01-01T00:00:00Z'), now: () => clock.time };
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, clock, strictLog, turns);
  for (const object of [namespace('a'), ...objects]) cluster.store(object);
  const used = (type = 'gpu', team = 'a') =>
    Number(cluster.view.usage.tally(accountOf({ kind: 'Team', name: team }, type))?.total ?? 0n) / 1000;
  return Object.assign(cluster, { clock, used });
}

/** A cluster in memory on a simulated clock, by which its objects are also created. `now` gives milliseconds. */
export class TimedCluster extends OfflineCluster {
  constructor(now) {
    super(DEFAULT_INSTALLATION, { now, monotonic: now }, strictLog);
  }

  protected override creationTimeOf() {
    return this.view.clock.now();
  }
}

/** `ok`, or a refusal's code and message. */
export const verdictOf = ({ refusal }) =>
  refusal ? `${refusal.status.code} ${refusal.status.message}` : 'ok';

/** What an object was charged, by type. */
export const chargesOf = ({ lineItems }) =>
  Object.fromEntries(
    lineItems
      .flatMap(({ charges }) => charges)
      .map(({ account, amount }) => [account.type, Number(amount) / 1000]),
  );
