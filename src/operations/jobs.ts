// What `berth jobs` reads: the JobRecords, or for whoever may not list those, the summaries of one namespace.
import { BUCKETS } from '../api/allowance-bucket.ts';
import { JOB_RECORDS } from '../api/job-record.ts';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { LEASES } from '../api/resource.ts';
import {
  fromRecords,
  fromSummaries,
  liveRows,
  type JobsReport,
  type JobsRequest,
  type ListedJob,
} from '../history/listing.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import type { Warn } from '../telemetry/logger.ts';
import { readLiveJobs } from './live-jobs.ts';
import { QueueReader } from './queue-reader.ts';
import { Sources } from './sources.ts';

const NO_CRD =
  "jobs that have ended are not recorded: the cluster lacks the JobRecord CRD; run helm upgrade with this release's chart";

/** The rows come in batches: those that have ended, oldest first, and then those that run or wait. */
export async function openJobs(
  client: KubeClient,
  request: JobsRequest,
  warn: Warn,
): Promise<{ batches: Iterable<ListedJob[]>; report: JobsReport }> {
  const { namespace, now } = request;
  if (!(await discover(client, BUCKETS))) throw new Error('Berth is not installed in this cluster');
  const report: JobsReport = { gaps: [], notes: [] };
  const sources = new Sources(client, warn);
  const queue = new QueueReader(client, sources, namespace);
  // The pods are read first, so that a unit which ends meanwhile is seen twice, and can be listed once.
  const live = await ignoreCodes(readLiveJobs({ client, sources, queue, warn }, namespace, now), 403);
  report.notes.push(...(live?.notes ?? ['jobs that run or wait are left out: you may not list pods']));
  const units = live ?? { units: () => [] };
  // And the Lease before the records, so that it names no part that they lack.
  const lease = await ignoreCodes(client.get(LEASES, DEFAULT_INSTALLATION), 403);
  try {
    // They stay compressed until their turn. Printing them as they came could outlast the list's `continue` token.
    const records = await client.list(JOB_RECORDS, { pageSize: 50 });
    return { batches: fromRecords(records, units, lease, request, report), report };
  } catch (error) {
    if (hasCode(error, 404)) {
      report.notes.push(NO_CRD);
      return { batches: [liveRows(units.units(), request)], report };
    }
    if (!hasCode(error, 403)) throw error;
  }
  if (namespace === undefined)
    throw new Error(
      "not permitted to list jobrecords.berth.dev; to see your own namespace's jobs, add -n NAMESPACE",
    );
  const summaries = await queue.summaries();
  if (!summaries)
    throw new Error(
      `not permitted to list quotasummaries.berth.dev in the namespace "${namespace}"; check its name, or ask for the view role there`,
    );
  return { batches: fromSummaries(summaries(), units, request, report), report };
}
