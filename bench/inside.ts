// Time inside Berth, from a review's bytes to its answer's, with a bucket write that takes none.
// It runs the built code, as tsx adds work to every closure.
import { admit } from '../dist/admission/admit.js';
import { OfflineCluster } from '../dist/admission/offline.js';
import { parseReview, toResponse } from '../dist/admission/review.js';
import { DEFAULT_INSTALLATION } from '../dist/api/names.js';
import { systemClock } from '../dist/kube/clock.js';
import { Ledger } from '../dist/ledger/ledger.js';
import { bucketName } from '../dist/quota/account.js';
import { parseBody } from '../dist/server/body.js';
import { reviewOf } from '../test/admission/review.ts';
import { claimPolicy, container, GPU, grant, namespace, pod, range } from '../test/builders.ts';
import { strictLog } from '../test/cluster.ts';
import { BUDGET } from './load.ts';
import { percentile, table } from './report.ts';

const [WARM_UP, REVIEWS] = [3000, 10_000];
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

async function measure(objects) {
  const clock = { ...systemClock };
  const cluster = new OfflineCluster(DEFAULT_INSTALLATION, clock, strictLog);
  for (const object of [namespace('a'), BUDGET, grant('a', { gpu: 1e9 }), ...policies]) cluster.store(object);
  for (const i of range(objects))
    cluster.view.follow('Pod').upsert(podNamed(`old-${i}`, [container('main', { [GPU]: '1' })]));
  let version = 0;
  const stored = (bucket) =>
    Promise.resolve({ ...bucket, metadata: { ...bucket.metadata, resourceVersion: String(++version) } });
  const store = {
    create: (account) => stored({ metadata: { name: bucketName(account) } }),
    write: (seen, status) => stored({ ...seen, status }),
  };
  const services = {
    ...cluster.services,
    ledger: new Ledger({ view: cluster.view, store, replica: 'bench', sizing: () => 0n, onWrite() {} }),
  };

  const times = [];
  let bytes;
  for (const i of range(WARM_UP + REVIEWS)) {
    const object = podNamed(`new-${i}`, [container('main', { [GPU]: '1' }, { env })]);
    bytes = Buffer.from(JSON.stringify(reviewOf(object, { uid: `review-${i}` })));
    const started = performance.now();
    const review = parseReview(parseBody(bytes));
    const answer = JSON.stringify(toResponse(review.uid, await admit('validate', review, services, 8000)));
    if (i >= WARM_UP) times.push(performance.now() - started);
    if (!answer.includes('"allowed":true')) throw new Error(answer);
    // The pod comes and goes, and time passes as it would at 50 pods a second, so the bucket carries 50 holds.
    cluster.remove(cluster.store(object));
    clock.monotonic = () => i * 20;
  }
  return [
    objects.toLocaleString('en'),
    `${(bytes.length / 1000).toFixed(1)} KB`,
    ...[0.5, 0.99].map((share) => `${percentile(times, share).toFixed(2)} ms`),
  ];
}

export async function inside() {
  console.log(
    table(['Objects in the bucket', 'Review', 'p50', 'p99'], [await measure(1000), await measure(100_000)]),
  );
}
