import { BUCKETS } from './allowance-bucket.ts';
import { CLAIM_POLICIES, GRANT_POLICIES } from './creation-policy.ts';
import { DEVICE_PROFILES } from './device-profile.ts';
import { JOB_RECORDS } from './job-record.ts';
import type { BerthKind } from './kind.ts';
import { LOCALITY_POLICIES } from './locality-policy.ts';
import { NODE_RESERVATIONS } from './node-reservation.ts';
import { PAST_USE_RECORDS } from './past-use-record.ts';
import { QUOTA_CLAIMS } from './quota-claim.ts';
import { QUOTA_SUMMARIES } from './quota-summary.ts';
import { GRANTS } from './resource-grant.ts';
import { REGISTRATIONS } from './resource-registration.ts';
import { USAGE_RECORDS } from './usage-record.ts';
import { WORKLOAD_POLICIES } from './workload-policy.ts';

/** Every kind in `berth.dev`. */
export const KINDS: readonly BerthKind[] = [
  DEVICE_PROFILES,
  LOCALITY_POLICIES,
  GRANTS,
  BUCKETS,
  QUOTA_CLAIMS,
  REGISTRATIONS,
  CLAIM_POLICIES,
  GRANT_POLICIES,
  WORKLOAD_POLICIES,
  NODE_RESERVATIONS,
  QUOTA_SUMMARIES,
  USAGE_RECORDS,
  PAST_USE_RECORDS,
  JOB_RECORDS,
];
