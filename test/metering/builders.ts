// Objects for the tests of metering.

import { utcMonthAt } from '../../src/api/calendar.ts';
import { typeMetaOf } from '../../src/api/resource.ts';
import { USAGE_RECORDS } from '../../src/api/usage-record.ts';
import { progressRecordOf } from '../../src/metering/progress.ts';
import { plainProfile, pod, workloadPolicy } from '../builders.ts';
import { runningOn, TEAM_THEN_POOL } from '../sharing/builders.ts';

export const USER_THEN_TEAM = [{ kind: 'User', name: '{{ user }}' }, TEAM_THEN_POOL[0]];

export const meteredProfile = (metering = {}, spec = {}) => plainProfile({ metering, ...spec });

const TPU = 'example.com/tpu';

/** Another profile, named `tpu`. */
export const secondProfile = (metering) =>
  plainProfile({ extendedResources: [TPU], deviceClasses: undefined, drivers: undefined, metering }, 'tpu');

export const USER_FROM_ANNOTATION = workloadPolicy('users', {
  user: "{{ trigger.metadata.?annotations.user.orValue('') }}",
});

/** The metadata from which `USER_FROM_ANNOTATION` takes a pod's user. */
export const asUser = (user) => ({ annotations: { user } });

/** A pod as it is stored once it runs. `at` is in seconds. */
export function runningPod(ns, name, at, { gpus = 1, user = undefined, node = 'n', profile = 'gpu' } = {}) {
  const annotations = user && { 'berth.dev/workload': JSON.stringify({ user }) };
  const devices = profile === 'tpu' ? { requests: { [TPU]: String(gpus) } } : { gpus };
  return runningOn(
    pod(ns, name, { ...devices, metadata: { uid: `uid-${name}`, annotations } }),
    node,
    at * 1000,
  );
}

/** The progress record of a leader that has counted these hours for team `a` in the month of an instant. */
export function spentRecord(hours, now) {
  const { start, end } = utcMonthAt(now / 1000);
  const spent = [
    {
      consumer: { kind: 'Team', name: 'a' },
      resourceType: 'gpu/hours',
      period: [start, end],
      hours: hours * 1000,
    },
  ];
  const progress = {
    since: start,
    keptSince: 0,
    countedUntil: start,
    profiles: [],
    consumerKinds: [],
    gaps: [],
    spent,
  };
  return { ...typeMetaOf(USAGE_RECORDS), ...progressRecordOf(progress) };
}
