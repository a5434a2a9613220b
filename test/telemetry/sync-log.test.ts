// A replica's reports that it is not in sync, from its log to what `berth doctor` makes of them.
import t from 'tap';
import { PROBE_PROBLEM, probeWarning } from '../../src/admission/admit.ts';
import { DEFAULT_INSTALLATION as installation } from '../../src/api/names.ts';
import { checkWebhook } from '../../src/operations/webhook-check.ts';
import { EventRecorder } from '../../src/telemetry/events.ts';
import { FailureLog } from '../../src/telemetry/failure-log.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { SyncLog } from '../../src/telemetry/sync-log.ts';
import { strictLog } from '../cluster.ts';
import { apiError, manualClock } from '../in-memory-leader.ts';

const PODS = { subject: 'Pod', cause: 'no answer' };

function replica(identity = 'berth-1_uuid') {
  const [clock, logged, sent] = [manualClock(), [], []];
  const log = {
    warn: ({ problems }) => logged.push(`${clock.monotonic() / 1000} ${problems}`),
    info: (message) => logged.push(`${clock.monotonic() / 1000} ${message}`),
  };
  const events = new EventRecorder({ create: async (_, event) => sent.push(event) }, clock);
  const syncLog = new SyncLog({ installation, identity, clock, log, events });
  return {
    logged,
    close: () => syncLog.close(),
    async has(problems, seconds) {
      for (let i = 0; i < seconds; i++, await clock.advance(1000)) syncLog.observe(problems);
    },
    /** Its Events, as if its clock had stopped this long ago. */
    events: (ago = 0) =>
      sent.map((event) => ({
        ...event,
        lastTimestamp: new Date(
          Date.parse(event.lastTimestamp) - clock.now() + Date.now() - ago,
        ).toISOString(),
      })),
  };
}

async function doctor({ warnings = [], error = undefined, Event = [], Pod = [] }) {
  const client = {
    async create(_, __, { onWarning }) {
      warnings.forEach((text) => onWarning(text));
      if (error) throw error;
    },
    forEach: async ({ kind }, visit) => ({ Event, Pod })[kind].forEach((item) => visit(item)),
  };
  const findings = await checkWebhook(client, installation);
  return findings.map(({ status, message }) => `${status} ${message.replace(/\d+ s ago/, 'N s ago')}`);
}
const ANSWERED = [probeWarning('fixed')];
const OK = 'ok the API server reaches Berth';

t.test(
  'a problem is reported once it has lasted, when it changes, each minute, and when it ends',
  async (t) => {
    const { has, logged } = replica();
    await has([PODS], 4);
    await has([], 6);
    await has([PODS], 7);
    await has([{ ...PODS, cause: 'refused' }], 70);
    await has([], 130);
    t.strictSame(logged, [
      '15 Pod: no answer',
      '20 Pod: refused',
      '80 Pod: refused',
      '87 this replica is in sync',
    ]);
  },
);

t.test("doctor shows each replica's latest report, while it is fresh", async (t) => {
  const [stuck, recovered, relapsed, stopped, gone] = [
    'stuck',
    'recovered',
    'relapsed',
    'stopped',
    'gone',
  ].map((name) => replica(`${name}_uuid`));
  for (const one of [stuck, recovered, relapsed, stopped, gone]) await one.has([PODS], 6);
  for (const one of [recovered, relapsed]) await one.has([], 6);
  await relapsed.has([PODS], 6);
  stopped.close();
  const Event = [
    ...stuck.events(5000),
    ...recovered.events(),
    ...relapsed.events(),
    ...stopped.events(),
    ...gone.events(120_000),
  ];
  const reports = ['the replicas relapsed, stuck were not in sync N s ago: Pod: no answer'];
  t.strictSame(await doctor({ warnings: ANSWERED, Event }), [OK, ...reports.map((one) => `warn ${one}`)]);
  t.strictSame(await doctor({ Event }), [
    'fail the API server does not call Berth',
    ...reports.map((one) => `fail ${one}`),
  ]);
});

t.test("doctor shows the problems in the probe's answer once, even if the dry run then fails", async (t) => {
  const one = replica();
  await one.has([PODS], 6);
  const warnings = [...ANSWERED, `${PROBE_PROBLEM}Pod: no answer`];
  const problem = 'fail the replica that answered is not in sync: Pod: no answer';
  t.strictSame(await doctor({ warnings, Event: one.events() }), [OK, problem]);
  t.equal((await doctor({ warnings, error: apiError(500) }))[1], problem);
});

t.test('when no replica answers, doctor says why their pods are not running', async (t) => {
  const unschedulable = {
    type: 'PodScheduled',
    status: 'False',
    reason: 'Unschedulable',
    message: 'no nodes',
  };
  const Pod = Object.entries({
    pending: { conditions: [unschedulable] },
    pulling: { containerStatuses: [{ state: { waiting: { reason: 'ImagePullBackOff' } } }] },
    running: { containerStatuses: [{ state: { running: {} } }] },
  }).map(([name, status]) => ({ metadata: { name }, status }));
  t.strictSame((await doctor({ Pod })).slice(1), [
    'fail the pod pending is not running: Unschedulable: no nodes',
    'fail the pod pulling is not running: ImagePullBackOff',
  ]);
});

t.test('a task counts as failing from its second failure running, until it has been quiet', async (t) => {
  const clock = manualClock();
  const failures = new FailureLog(strictLog, createMetrics(), clock);
  const after = async (delay, cause?) => {
    await clock.advance(delay);
    if (cause) failures.report('statuses', new Error(cause));
    return failures.whyFailing('statuses');
  };
  t.strictSame(
    [await after(0, 'a'), await after(15_000, 'b'), await after(20_000), await after(0, 'c')],
    [undefined, 'b', undefined, undefined],
  );
});
