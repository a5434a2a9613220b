import { MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS, type Resource } from '../api/resource.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { describeEditors } from '../registration/contest.ts';
import { RepairLimit } from '../registration/repair-limit.ts';
import { configuration } from '../registration/webhook-configuration.ts';
import type { ContestLog } from '../telemetry/contest-log.ts';

/** Short, because no call reaches Berth without its caBundle: any repair that lasts this long is worth making again. */
const QUIET_PERIOD = 60_000;

interface Target {
  kind: Resource;
  repairs: RepairLimit;
  /** The configuration's uid and the caBundle that it was last seen to have. To write the same again is a repair. */
  published?: string;
}

/** Keeps Berth's own authority in the caBundle of the fixed webhook configurations. */
export class BundleInjector {
  readonly #targets: Target[] = [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS].map((kind) => ({
    kind,
    repairs: new RepairLimit(QUIET_PERIOD),
  }));

  constructor(
    private readonly name: string,
    private readonly deps: { client: KubeClient; clock: Clock; contests: ContestLog },
  ) {}

  /** Returns false if it should be called again soon. */
  async inject(bundle: string): Promise<boolean> {
    const caBundle = Buffer.from(bundle).toString('base64');
    for (const target of this.#targets) if (!(await this.#injectInto(target, caBundle))) return false;
    return true;
  }

  async #injectInto(target: Target, caBundle: string): Promise<boolean> {
    const { client, clock, contests } = this.deps;
    const { name } = this;
    const { kind, repairs } = target;
    const found = await client.get(kind, { name });
    if (!found) return false;
    const { webhooks, metadata } = configuration.parse(found);
    const changes = webhooks.flatMap(({ clientConfig }, i) =>
      clientConfig.caBundle === caBundle
        ? []
        : [{ op: 'add', path: `/webhooks/${i}/clientConfig/caBundle`, value: caBundle }],
    );
    const wanted = `${metadata.uid}/${caBundle}`;
    const isRepair = target.published === wanted;
    if (changes.length === 0) repairs.foundIntact(clock.monotonic());
    else if (!isRepair || repairs.foundEdited(clock.monotonic())) {
      const precondition = {
        op: 'replace',
        path: '/metadata/resourceVersion',
        value: metadata.resourceVersion,
      };
      if (!(await ignoreCodes(client.patch(kind, { name }, [precondition, ...changes]), 409))) return false;
      if (isRepair) repairs.repaired(clock.monotonic());
    }
    target.published = wanted;
    contests.observe(`${kind.kind}/${name}`, repairs.isContested ? describeEditors(found) : undefined);
    return true;
  }
}
