import t from 'tap';
import { admit } from '../../src/admission/admit.ts';
import { MAX_BYTES } from '../../src/server/body.ts';
import { createWebhook } from '../../src/server/webhook.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { reviewOf } from '../admission/review.ts';
import { grant, plainProfile, pod } from '../builders.ts';
import { clusterWith, strictLog } from '../cluster.ts';

function webhook(options = {}) {
  const { admissionDeps } = clusterWith(plainProfile(), grant('a', { gpu: 1 }));
  const real = (phase, review) => admit(phase, review, admissionDeps, 0);
  const app = createWebhook({
    admit: real,
    whyRefused: () => undefined,
    problems: () => [],
    isDraining: () => false,
    maxInFlight: 10,
    metrics: createMetrics(),
    log: strictLog,
    ...options,
  });
  return (url, payload, type = 'application/json') =>
    app.inject({ method: 'POST', url, payload, headers: { 'content-type': type } });
}
const asking = (gpus) => reviewOf(pod('a', 'p', { gpus }));

t.test('a verdict travels inside HTTP 200, with the uid', async (t) => {
  const post = webhook();
  t.strictSame((await post('/validate?timeout=10s', asking(1))).json(), {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    response: { uid: 'review', allowed: true },
  });
  const refused = await post('/validate', asking(2));
  t.match(
    [refused.statusCode, refused.json().response],
    [200, { uid: 'review', allowed: false, status: { code: 403, reason: 'Forbidden' } }],
  );
  const { patchType, patch } = (await post('/mutate', asking(1))).json().response;
  t.match(
    [patchType, JSON.parse(Buffer.from(patch, 'base64').toString())[0]],
    ['JSONPatch', { op: 'add', path: '/spec/tolerations' }],
  );
});

t.test('a malformed, oversized or absurdly nested review is refused, and the next is answered', async (t) => {
  const post = webhook();
  const cases = [
    ['{"request":', 400, 'the body is not JSON'],
    ['null', 400, 'not an AdmissionReview v1: Invalid input: expected object, received null'],
    [
      { ...asking(1), apiVersion: 'admission.k8s.io/v1beta1' },
      400,
      'not an AdmissionReview v1: apiVersion: ',
    ],
    [reviewOf(pod('a', 'p'), { object: [] }), 400, 'request.object: must be an object'],
    ['['.repeat(1e6), 400, 'the review is nested more than 256 levels deep'],
    [`"${'x'.repeat(MAX_BYTES)}"`, 413, 'the review is larger than 7 MiB'],
  ];
  for (const [payload, code, message] of cases)
    t.match((await post('/validate', payload)).json(), { kind: 'Status', code, message });
  t.equal((await post('/validate', '{}', 'text/plain')).statusCode, 415);
  const bracketed = reviewOf(
    pod('a', 'p', { gpus: 1, metadata: { annotations: { text: `\\"${'['.repeat(6e6)}` } } }),
  );
  t.equal(
    (await post('/validate', bracketed)).json().response.allowed,
    true,
    'brackets in a string are not nesting',
  );
});

t.test('a fault in Berth refuses where the webhook fails closed, and warns elsewhere', async (t) => {
  const post = webhook({ admit: () => Promise.reject(new Error('boom')), log: { error() {} } });
  const refused = await post('/validate', asking(1));
  t.match(refused.json().response.status, { code: 503, details: { retryAfterSeconds: 1 } });
  t.equal(refused.headers.connection, 'close', 'the retry may then reach another replica');
  t.match((await post('/mutate', asking(1))).json().response, {
    allowed: true,
    warnings: ['Berth failed on this request: boom'],
  });
});

t.test('a fault while answering is logged, and not counted against the caller', async (t) => {
  const [metrics, logged] = [createMetrics(), []];
  const log = { error: (_, message) => logged.push(message) };
  const post = webhook({ admit: () => Promise.resolve(undefined), metrics, log });
  t.equal((await post('/validate', asking(1))).statusCode, 500);
  t.strictSame(logged, ['a review failed']);
  t.match((await metrics.verdicts.get()).values, [{ labels: { reason: 'unavailable' }, value: 1 }]);
});

t.test(
  'a namespace gets half of the reviews in flight that others leave, and past that a 429 at once',
  async (t) => {
    const waiting = [];
    let onAdmitted;
    const admit = (phase, { namespace }) =>
      new Promise((resolve) => onAdmitted(waiting.push({ namespace, resolve })));
    const post = webhook({ maxInFlight: 8, admit });
    const answers = [];
    for (const ns of 'aaaaabbbccdde') {
      answers.push((async () => post('/validate', reviewOf(pod(ns, 'p', { gpus: 1 }))))());
      await Promise.race([answers.at(-1), new Promise((resolve) => (onAdmitted = resolve))]);
    }
    t.match((await answers.at(-1)).json().response.status, { code: 429, details: { retryAfterSeconds: 1 } });
    t.equal(waiting.map(({ namespace }) => namespace).join(''), 'aaaabbcd');
    for (const { resolve } of waiting) resolve({});
    t.equal((await Promise.all(answers)).filter((answer) => answer.json().response.allowed).length, 8);
  },
);
