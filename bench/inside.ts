// Time inside Berth, from a review's bytes to its answer's, with a bucket write that takes none.
// It runs the built code, as tsx adds work to every closure.
import { admit } from '../dist/admission/admit.js';
import { OfflineCluster } from '../dist/offline/cluster.js';
import { parseReview, toAdmissionReview } from '../dist/admission/review.js';
import { DEFAULT_INSTALLATION } from '../dist/api/names.js';
import { systemClock } from '../dist/kube/clock.js';
import { ampleRoomOnly } from '../dist/ledger/block.js';
import { Ledger } from '../dist/ledger/ledger.js';
import { bucketName } from '../dist/quota/account.js';
import { parseBody } from '../dist/server/body.js';
import { reviewOf } from '../test/admission/review.ts';
import { claimPolicy, container, GPU, grant, namespace, pod, range } from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { BUDGET } from './load.ts';
import { percentile, spread, table } from './report.ts';

const [WARM_UP, ROUNDS, REVIEWS] = [3000, 9, 2000];
const env = range(185).map((i) => ({ name: `VARIABLE_${i}`, value: `value-of-variable-${i}` }));
const podNamed = (name, containers) =>
  pod('a', name, { containers, metadata: { uid: name, labels: { tier: 'tier-0' } } });

/** Every policy is evaluated on every pod, and one of them charges. */
const policies = range(20).map((i) =>
  claimPolicy(
    `p${i}`,
    'v1 Pod',
    { gpu: '{{ size(trigger.spec.containers) }}' },
    {
      matchConditions: [
        {
          name: 'tier',
          expression: `trigger.metadata.?labels.tier.orValue('') == 'tier-${i}' && trigger.spec.containers.all(c, c.image != '')`,
        },
      ],
    },
  ),
);

/** Gives a function that times one more review. */
function reviewer(objects, blocks, inputs = [BUDGET, grant('a', { gpu: 1e9 })]) {
  const clock = { ...systemClock };
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, clock, strictLog);
  for (const object of [namespace('a'), ...inputs, ...policies]) cluster.store(object);
  for (const i of range(objects))
    cluster.view.kinds.add('Pod').upsert(podNamed(`old-${i}`, [container('main', { [GPU]: '1' })]));
  let version = 0;
  const stored = (bucket) =>
    Promise.resolve({ ...bucket, metadata: { ...bucket.metadata, resourceVersion: String(++version) } });
  const store = {
    create: (account) => stored({ metadata: { name: bucketName(account) } }),
    write: (seen, status) => stored({ ...seen, status }),
  };
  const sizing = blocks ? ampleRoomOnly : () => 0n;
  const ledger = new Ledger({ view: cluster.view, store, replica: 'bench', sizing, onWrite() {} });
  const admissionDeps = { ...cluster.admissionDeps, ledger };

  return async (i) => {
    const object = podNamed(`new-${i}`, [container('main', { [GPU]: '1' }, { env })]);
    const bytes = Buffer.from(JSON.stringify(reviewOf(object, { uid: `review-${i}` })));
    const started = performance.now();
    const review = parseReview(parseBody(bytes));
    const answer = JSON.stringify(
      toAdmissionReview(review, await admit('validate', review, admissionDeps, 8000)),
    );
    const time = performance.now() - started;
    if (!answer.includes('"allowed":true')) throw new Error(answer);
    // The pod comes and goes, and time passes as it would at 50 pods a second, so the bucket carries 50 holds.
    cluster.remove(cluster.store(object));
    clock.monotonic = () => i * 20;
    cluster.view.repricer.tick();
    return { time, bytes: bytes.length };
  };
}

/** The reviewers take turns at each review, so that the machine's moods fall on them alike. */
async function measure(...reviewers) {
  const results = reviewers.map(() => ({ rounds: range(ROUNDS).map(() => []), bytes: 0 }));
  for (const i of range(WARM_UP + ROUNDS * REVIEWS))
    for (const [j, review] of reviewers.entries()) {
      const { time, bytes } = await review(i);
      results[j].rounds[Math.floor((i - WARM_UP) / REVIEWS)]?.push(time);
      results[j].bytes = bytes;
    }
  return results;
}

const percentiles = (rounds) =>
  [0.5, 0.99].map((share) =>
    spread(
      rounds.map((round) => percentile(round, share)),
      2,
    ),
  );

export async function inside() {
  const rows = [];
  for (const blocks of [true, false])
    for (const objects of [1000, 100_000]) {
      const [{ rounds, bytes }] = await measure(reviewer(objects, blocks));
      rows.push([
        objects.toLocaleString('en'),
        blocks ? 'From a block' : 'With a bucket write',
        `${(bytes / 1000).toFixed(1)} KB`,
        ...percentiles(rounds),
      ]);
    }
  console.log(table(['Objects in the bucket', 'Admitted', 'Review', 'p50, ms', 'p99, ms'], rows));
}

export async function budget() {
  const metering = { budget: { consumer: 'Team', period: 'Month' } };
  const inputs = [
    { ...BUDGET, spec: { ...BUDGET.spec, metering } },
    grant('a', { gpu: 1e9, 'gpu/hours': 1e6 }),
  ];
  const results = await measure(reviewer(1000, true), reviewer(1000, true, inputs));
  const rows = ['Without a budget', 'With one'].map((name, i) => [name, ...percentiles(results[i].rounds)]);
  console.log(table(['Admission', 'p50, ms', 'p99, ms'], rows));
}
