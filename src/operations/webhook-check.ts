// The check of `berth doctor` that asks whether the API server reaches Berth, and whether the replicas are in sync.
import { z } from 'zod';
import { groupBy } from '../api/collections.ts';
import type { Installation } from '../api/names.ts';
import { messageOf, metadata } from '../api/object.ts';
import { EVENTS, PODS } from '../api/resource.ts';
import { listSome } from '../api/text.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { listIfServed } from '../kube/list.ts';
import { FIXED_PROBE } from '../registration/fixed-webhooks.ts';
import { probe } from '../registration/probe.ts';
import { TRUSTED_NAMESPACES } from '../server/callers.ts';
import { NOT_SYNCED, REPORT_PERIOD } from '../telemetry/sync-log.ts';
import { fail, ok, type Check, type Finding } from './finding.ts';

const syncEvent = z.object({
  reason: z.string(),
  message: z.string().default(''),
  reportingInstance: z.string().default(''),
  lastTimestamp: z.string().nullish(),
});
type SyncEvent = z.infer<typeof syncEvent>;

const cause = z.object({ reason: z.string().optional(), message: z.string().optional() });
const replicaPod = z.object({
  metadata,
  status: z.object({
    conditions: z.array(cause.extend({ type: z.string(), status: z.string() })).optional(),
    containerStatuses: z.array(z.object({ state: z.object({ waiting: cause.optional() }) })).optional(),
  }),
});

const selectorOf = (name: string) => `app.kubernetes.io/name=${name},app.kubernetes.io/component=webhook`;

/** The problems in each replica's latest report. One that has not been repeated is from a replica that is gone. */
function reportedProblems(events: readonly SyncEvent[], now: number) {
  const ageOf = ({ lastTimestamp }: SyncEvent) => now - Date.parse(lastTimestamp ?? '');
  const recent = events
    .filter((event) => event.reportingInstance !== '' && ageOf(event) < 2 * REPORT_PERIOD)
    // Timestamps are whole seconds, and only a replica's last Event can follow another so soon.
    .sort((a, b) => ageOf(a) - ageOf(b) || Number(a.reason === NOT_SYNCED) - Number(b.reason === NOT_SYNCED));
  return [...groupBy(recent, (event) => event.reportingInstance)].flatMap(([identity, [latest]]) =>
    (latest.reason === NOT_SYNCED ? latest.message.split('\n') : []).map((problem) => ({
      host: identity.replace(/_.*/, ''),
      secondsAgo: Math.max(0, Math.round(ageOf(latest) / 1000)),
      problem,
    })),
  );
}

function subjectOf(reports: readonly { host: string }[]): string {
  const hosts = [...new Set(reports.map(({ host }) => host))];
  return hosts.length > 1 ? `the replicas ${listSome(hosts)} were` : `the replica ${hosts.join()} was`;
}

/** Kubernetes' reasons, for the replicas that are not running and so cannot give their own. */
async function stoppedReplicas(client: KubeClient, { name, namespace }: Installation): Promise<Finding[]> {
  const target = { namespace, query: { labelSelector: selectorOf(name) } };
  const pods = await ignoreCodes(listIfServed(client, PODS, replicaPod, target), 403);
  return (pods ?? []).flatMap(({ metadata: meta, status: { conditions, containerStatuses } }) => {
    const why =
      conditions?.find((one) => one.type === 'PodScheduled' && one.status === 'False') ??
      containerStatuses?.[0]?.state.waiting;
    if (!why) return [];
    const message = [`the pod ${meta.name} is not running`, why.reason, why.message]
      .filter(Boolean)
      .join(': ');
    return [fail(message, `kubectl describe pod -n ${namespace} ${meta.name}`)];
  });
}

function judgeProbe(answered: boolean | string, { name, namespace }: Installation): Finding {
  if (answered === true) return ok('the API server reaches Berth');
  const message = answered === false ? 'the API server does not call Berth' : answered;
  return fail(
    message,
    message.includes(TRUSTED_NAMESPACES)
      ? `run helm upgrade with that namespace in ${TRUSTED_NAMESPACES}, if only admins can create pods there`
      : `check that the pods of Deployment ${namespace}/${name} are ready, and that no firewall or NetworkPolicy blocks their webhook port, 8443 by default`,
  );
}

export const checkWebhook: Check = async (client, installation) => {
  const { name, namespace } = installation;
  const current = new Set<string>();
  const answered = await probe(client, FIXED_PROBE, [FIXED_PROBE], (problem) => current.add(problem)).catch(
    messageOf,
  );
  const target = { namespace, query: { fieldSelector: `source=berth,involvedObject.name=${name}` } };
  const events = await ignoreCodes(listIfServed(client, EVENTS, syncEvent, target), 403);
  const remedy = `Berth keeps trying; if this lasts, see kubectl logs -n ${namespace} -l ${selectorOf(name)}`;
  return [
    judgeProbe(answered, installation),
    ...[...current].map((problem) => fail(`the replica that answered is not in sync: ${problem}`, remedy)),
    ...[...groupBy(reportedProblems(events ?? [], Date.now()), ({ problem }) => problem)]
      .filter(([problem]) => !current.has(problem))
      .map(([problem, reports]): Finding => ({
        // Beside a replica that answers, the report may be from one that is starting, or has just been killed.
        status: answered === true ? 'warn' : 'fail',
        message: `${subjectOf(reports)} not in sync ${reports[0].secondsAgo} s ago: ${problem}`,
        remedy,
      })),
    ...(answered === true ? [] : await stoppedReplicas(client, installation)),
  ];
};
