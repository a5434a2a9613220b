import { setMaxListeners } from 'node:events';
import { lazy } from '../api/collections.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { messageOf } from '../api/object.ts';
import { pod } from '../api/pod.ts';
import { QUOTA_SUMMARIES } from '../api/quota-summary.ts';
import { PODS } from '../api/resource.ts';
import { ApiError, hasCode, ignoreCodes } from '../kube/api-error.ts';
import { KubeClient } from '../kube/client.ts';
import { systemClock, type Clock } from '../kube/clock.ts';
import { csvHead, csvRows } from '../metering/report-csv.ts';
import { parseRange } from '../metering/report-request.ts';
import type { ReportRow } from '../metering/report.ts';
import { findNotInForce } from '../operations/doctor.ts';
import { followHardware } from '../operations/hardware.ts';
import { openReport, type Report } from '../operations/report.ts';
import { Sources } from '../operations/sources.ts';
import { UsageReader } from '../operations/usage.ts';
import type { Warn } from '../telemetry/logger.ts';
import { chartedOf, hoursReportOf } from './hours-view.ts';
import { nodesViewOf, nodeViewOf, placementRowsOf } from './node-views.ts';
import type { ViewData } from './protocol.ts';
import { RecentReads } from './recent-reads.ts';
import { accountRowOf, outlineOfProfile, outlineOfSummary, overviewOf, teamViewOf } from './usage-views.ts';

export interface HoursQuery {
  month?: string;
  by?: string;
}

/** Reads each view from a cluster. A kind is watched from when some view first needs it, until `close`. */
export class ClusterReader {
  readonly sources: Sources;
  readonly #usage: UsageReader;
  readonly #problems: RecentReads<ViewData<'overview'>['problems']>;
  readonly #reports: RecentReads<ViewData<'hours'>['report']>;
  readonly #closed = new AbortController();

  constructor(
    private readonly client: KubeClient,
    private readonly namespace: string | undefined,
    warn: Warn,
    private readonly clock: Clock = systemClock,
  ) {
    this.#problems = new RecentReads(clock);
    this.#reports = new RecentReads(clock);
    setMaxListeners(0, this.#closed.signal);
    this.sources = new Sources(client, warn, this.#closed.signal);
    this.#usage = new UsageReader(client, onceEach(warn), this.sources, namespace);
  }

  close(): void {
    this.#closed.abort();
  }

  async overview(): Promise<ViewData<'overview'>> {
    const report = await this.#usage.report();
    return overviewOf(
      report,
      (await this.#outlines())(),
      await this.#problems.get('', () => ignoreCodes(findNotInForce(this.client), 403)),
    );
  }

  async team(kind: string, name: string): Promise<ViewData<'team'>> {
    const report = await this.#usage.report(`${kind}/${name}`);
    const buckets = report.buckets.filter(({ consumer }) => consumer.kind === kind && consumer.name === name);
    return { ...teamViewOf({ ...report, buckets }), namespace: this.namespace };
  }

  async nodes(): Promise<ViewData<'nodes'>> {
    const read = await this.#hardware();
    return read
      ? nodesViewOf(await read(), this.namespace)
      : { placements: placementRowsOf((await this.#ownPods())()) };
  }

  async node(name: string): Promise<ViewData<'node'>> {
    const read = await this.#hardware();
    return read ? nodeViewOf(await read(), name) : { counts: [], devices: [], placements: [] };
  }

  async hours(query: HoursQuery): Promise<ViewData<'hours'>> {
    const budgets = (await this.#usage.report()).buckets
      .filter(({ renews }) => renews)
      .map(accountRowOf)
      .sort((a, b) => b.used.value - a.used.value);
    try {
      return {
        budgets,
        report: await this.#reports.get(JSON.stringify(query), () => this.#hoursReport(query)),
      };
    } catch (error) {
      if (error instanceof ApiError && error.code !== 403) throw error;
      return { budgets, unavailable: hasCode(error, 403) ? MAY_NOT_READ_HOURS : messageOf(error) };
    }
  }

  async hoursCsv(query: HoursQuery): Promise<string> {
    const report = await this.#openReport(query);
    return csvHead(report.columns) + csvRows(await rowsOf(report));
  }

  async #hoursReport(query: HoursQuery): Promise<ViewData<'hours'>['report']> {
    const report = await this.#openReport(query);
    const totals = await rowsOf(report);
    const daily = await this.#openReport(
      { ...query, by: `${report.columns.join()},day` },
      new Set(chartedOf(totals).largest),
    );
    return hoursReportOf(report, totals, await rowsOf(daily));
  }

  async #openReport({ month, by }: HoursQuery, named?: ReadonlySet<string>): Promise<Report> {
    const { client, namespace } = this;
    const metered = (await this.#outlines())().find(({ isMetered }) => isMetered);
    const now = Math.floor(this.clock.now() / 1000);
    return openReport(client, {
      rangeFrom: parseRange({ month }),
      by: by ?? metered?.team ?? 'namespace',
      namespace,
      named,
      now,
    });
  }

  readonly #outlines = lazy(async () => {
    const { sources, namespace } = this;
    // A profile that cannot be read is left out, and listed under what is not in force.
    const outline = DEVICE_PROFILES.schema.transform(outlineOfProfile).optional().catch(undefined);
    const outlines = await ignoreCodes(sources.objects(DEVICE_PROFILES, outline), 403);
    return outlines
      ? () => outlines().filter((one) => one !== undefined)
      : sources.objects(QUOTA_SUMMARIES, QUOTA_SUMMARIES.schema.transform(outlineOfSummary), { namespace });
  });

  readonly #hardware = lazy(() => ignoreCodes(followHardware(this.sources, { needsPods: true }), 403));
  readonly #ownPods = lazy(() => this.sources.objects(PODS, pod, { namespace: this.namespace }));
}

/** A report repeats its warnings, with new figures, each time that a view is made. */
function onceEach(warn: Warn): Warn {
  const said = new Set<string>();
  return (message) => {
    const key = message.replace(/\d+/g, '');
    if (!said.has(key)) warn(message);
    said.add(key);
  };
}

const MAY_NOT_READ_HOURS =
  'Past use is in the UsageRecords, which you may not read. An admin can send you the output of berth report.';

async function rowsOf(report: Report): Promise<ReportRow[]> {
  const batches: ReportRow[][] = [];
  for await (const rows of report.batches()) batches.push(rows);
  return batches.flat();
}
