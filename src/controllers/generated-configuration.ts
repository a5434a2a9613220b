import { metadataOf, valueAt, type JsonObject } from '../api/object.ts';
import { generatedName } from '../api/permissions.ts';
import type { Resource } from '../api/resource.ts';
import { digest } from '../api/text.ts';
import { CONTESTED, describeEditors, editorsOf, ENFORCER_OPT_OUT } from '../registration/contest.ts';
import { RepairLimit } from '../registration/repair-limit.ts';
import { configuration } from '../registration/webhook-configuration.ts';
import { ContestLog } from '../telemetry/contest-log.ts';
import type { LeaderContext } from './controller.ts';

/** Longer than the few minutes between the syncs of a GitOps tool, so that its edits count as one series. */
const QUIET_PERIOD = 15 * 60_000;

export interface WantedConfiguration {
  /** Changes whenever the rest does. */
  label: string;
  ownerReferences: JsonObject[];
  webhooks: JsonObject[];
}

/**
 * `edited` and `incomplete` mean that Berth has left somebody else's edit in place. With `incomplete`, the
 * configuration or one of its webhooks is gone.
 */
export type SyncOutcome = 'intact' | 'written' | 'edited' | 'incomplete';

/** A digest of the fields that Berth writes. Others may add labels and annotations as often as they like. */
const contentOf = (object: JsonObject): string =>
  digest(
    [
      object.webhooks,
      valueAt(object, ['metadata', 'ownerReferences']),
      Object.keys(ENFORCER_OPT_OUT).map((key) => metadataOf(object).annotations?.[key]),
    ],
    16,
  );

function hasAll(live: JsonObject | undefined, { webhooks }: WantedConfiguration): boolean {
  const names = new Set<unknown>(live && configuration.parse(live).webhooks.map(({ name }) => name));
  return webhooks.every(({ name }) => names.has(name));
}

/** Writes one generated webhook configuration: always when Berth wants a change, and within a limit to undo an edit. */
export class GeneratedConfiguration {
  readonly name: string;
  readonly #repairs = new RepairLimit(QUIET_PERIOD);
  readonly #contests: ContestLog;
  #applied?: { label: string; content: string };
  /** What this leader last wrote to the fixed configuration, so that it does not fight over that annotation too. */
  #marked?: { uid?: string; editors?: string };
  #editors?: string;
  #isReportOwed = false;

  constructor(
    private readonly leader: LeaderContext,
    readonly kind: Resource,
  ) {
    this.name = generatedName(kind, leader.view.installation.name);
    this.#contests = new ContestLog(leader.log, leader.metrics);
    leader.signal.addEventListener('abort', () => {
      this.#contests.forget();
    });
  }

  /** Whether there is nothing more to do until something changes. */
  get isSettled(): boolean {
    return !this.#repairs.isInSeries && !this.#isReportOwed;
  }

  async sync(wanted: WantedConfiguration, fixed: JsonObject | undefined): Promise<SyncOutcome> {
    const { client, signal } = this.leader;
    const live = await client.get(this.kind, { name: this.name });
    if (signal.aborted) return 'intact';
    const outcome = await this.#converge(wanted, live);
    this.#editors = this.#repairs.isContested ? (this.#editors ?? describeEditors(live)) : undefined;
    if (!this.leader.signal.aborted) await this.#report(fixed);
    return outcome;
  }

  async #converge(wanted: WantedConfiguration, live: JsonObject | undefined): Promise<SyncOutcome> {
    const { clock } = this.leader.view;
    if (this.#applied?.label !== wanted.label) return this.#write(wanted);
    if (live && contentOf(live) === this.#applied.content) {
      this.#repairs.foundIntact(clock.monotonic());
      return 'intact';
    }
    if (!this.#repairs.foundEdited(clock.monotonic())) return hasAll(live, wanted) ? 'edited' : 'incomplete';
    await this.#write(wanted);
    this.#repairs.repaired(clock.monotonic());
    this.leader.log.info(
      { configuration: `${this.kind.kind}/${this.name}`, editors: describeEditors(live) },
      'undid an edit of a webhook configuration',
    );
    return 'written';
  }

  async #write({ label, ownerReferences, webhooks }: WantedConfiguration): Promise<'written'> {
    const { client, signal } = this.leader;
    const metadata = { name: this.name, annotations: ENFORCER_OPT_OUT, ownerReferences };
    let written = await client.apply(this.kind, { metadata, webhooks }, { signal });
    // An apply keeps fields that only others set, such as an added selector. A merge patch replaces the whole list.
    if (editorsOf(written).length > 0)
      written = await client.patch(this.kind, { name: this.name }, { webhooks }, { signal });
    this.#applied = { label, content: contentOf(written) };
    return 'written';
  }

  async #report(fixed: JsonObject | undefined): Promise<void> {
    const { client, failures, signal } = this.leader;
    const editors = this.#editors;
    this.#contests.observe(`${this.kind.kind}/${this.name}`, editors);
    this.#isReportOwed = false;
    if (!fixed) return;
    const { name, uid, annotations } = metadataOf(fixed);
    const isWritten = this.#marked && this.#marked.uid === uid && this.#marked.editors === editors;
    if (isWritten || annotations?.[CONTESTED] === editors) return;
    try {
      const metadata = { annotations: { [CONTESTED]: editors ?? null } };
      await client.patch(this.kind, { name }, { metadata }, { signal });
      this.#marked = { uid, editors };
    } catch (error) {
      // Policies take effect whether or not this is written.
      failures.report('webhook-contest', error);
      this.#isReportOwed = true;
    }
  }
}
