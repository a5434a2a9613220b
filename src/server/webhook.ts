import type { ServerOptions } from 'node:https';
import { fastify, type FastifyError, type FastifyReply, type FastifyRequest } from 'fastify';
import { z } from 'zod';
import { PHASES, PROBE_PROBLEM, probeWarning, type Phase } from '../admission/admit.ts';
import { retryLater, unavailable, warned, type AdmissionResponse } from '../admission/response.ts';
import { parseReview, toAdmissionReview, type Review } from '../admission/review.ts';
import { messageOf, valueAt } from '../api/object.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import { MAX_BYTES, parseBody } from './body.ts';

export interface WebhookOptions {
  admit(phase: Phase, review: Review, timeLeft: number): Promise<AdmissionResponse>;
  /** Why the caller at this address may not call, or `undefined` if it may. */
  whyRefused(address: string | undefined): string | undefined;
  /** Why this replica is not in sync, for the answer to a probe. */
  problems(): string[];
  /** While this is true, each answer closes its connection, so that callers move to other replicas. */
  isDraining(): boolean;
  /** Past this many reviews at once, the rest are told to retry. One namespace may have half of what the others leave. */
  maxInFlight: number;
  metrics: Metrics;
  log: Logger;
  tls?: ServerOptions;
}

const DEFAULT_SECONDS = 10;

/**
 * The milliseconds available for a review. The API server sends its deadline as `?timeout=10s`, and a fifth
 * is reserved for the response to reach it.
 */
function timeLeftIn({ query }: FastifyRequest): number {
  const seconds = Number(/^(\d{1,2})s$/.exec(String(valueAt(query, ['timeout'])))?.[1] ?? DEFAULT_SECONDS);
  return Math.min(seconds, 30) * 800;
}

function explain(error: FastifyError): [code: number, message: string] {
  if (error instanceof z.ZodError) return [400, `not an AdmissionReview v1: ${messageOf(error)}`];
  if (error.statusCode === 413) return [413, `the review is larger than ${MAX_BYTES / 2 ** 20} MiB`];
  return [error.statusCode ?? 500, error.message];
}

/** Outside an AdmissionReview, the API server shows its client the message of a Status. */
const sendStatus = (reply: FastifyReply, code: number, message: string) =>
  reply.code(code).send({ apiVersion: 'v1', kind: 'Status', status: 'Failure', code, message });

/**
 * The webhook's routes, not yet listening. HTTP/1.1 only: the API server uses that for a Service,
 * and its many connections spread over replicas where one HTTP/2 connection would not.
 */
export function createWebhook(options: WebhookOptions) {
  const { metrics, log } = options;
  // Longer than the API server keeps an idle connection, so that it is always the one to close.
  const timeouts = { keepAliveTimeout: 120_000, requestTimeout: 30_000 };
  const app = fastify({
    https: options.tls ?? null,
    bodyLimit: MAX_BYTES,
    return503OnClosing: false,
    ...timeouts,
  });
  let inFlight = 0;
  const inFlightByNamespace = new Map<string, number>();
  const count = (namespace: string, change: number) => {
    inFlight += change;
    const own = (inFlightByNamespace.get(namespace) ?? 0) + change;
    if (own > 0) inFlightByNamespace.set(namespace, own);
    else inFlightByNamespace.delete(namespace);
  };

  const checkCaller = ({ socket }: FastifyRequest, reply: FastifyReply, proceed: () => void) => {
    const why = options.whyRefused(socket.remoteAddress);
    if (why === undefined) proceed();
    else void sendStatus(reply.header('connection', 'close'), 403, why);
  };
  // A pod can connect, and start a request, before its address reaches the view. So each request is checked before
  // its body is read, and again after.
  app.addHook('onRequest', checkCaller);
  app.addHook('preHandler', checkCaller);

  app.removeAllContentTypeParsers();
  app.addContentTypeParser('application/json', { parseAs: 'buffer' }, (_: FastifyRequest, body: Buffer) =>
    Promise.resolve(body).then(parseBody),
  );
  app.addHook('onSend', (_, reply, payload, done) => {
    if (options.isDraining()) void reply.header('connection', 'close');
    done(null, payload);
  });
  app.setErrorHandler((error: FastifyError, _, reply) => {
    const [code, message] = explain(error);
    if (code >= 500) log.error({ err: error }, 'a review failed');
    metrics.verdicts.inc({ phase: 'none', reason: code >= 500 ? 'unavailable' : 'malformed' });
    return sendStatus(reply, code, message);
  });

  const respond = async (phase: Phase, review: Review, timeLeft: number): Promise<AdmissionResponse> => {
    const own = inFlightByNamespace.get(review.namespace) ?? 0;
    if (inFlight + own >= options.maxInFlight) {
      const message = `Berth is answering ${inFlight} other requests, ${own} of them for this namespace`;
      return retryLater(message);
    }
    count(review.namespace, 1);
    try {
      return await options.admit(phase, review, timeLeft);
    } catch (error) {
      log.error({ err: error, phase, kind: review.key, namespace: review.namespace }, 'a review failed');
      const message = `Berth failed on this request: ${messageOf(error)}`;
      return PHASES[phase].failsClosed ? unavailable(message) : warned(message);
    } finally {
      count(review.namespace, -1);
    }
  };

  for (const phase of Object.keys(PHASES) as Phase[]) {
    app.post(`/${phase}`, async (request, reply) => {
      const stop = metrics.admissionSeconds.startTimer({ phase });
      const review = parseReview(request.body);
      const result = await respond(phase, review, timeLeftIn(request));
      metrics.verdicts.inc({
        phase,
        reason: result.refusal?.reason ?? (result.warnings?.length ? 'warned' : 'allowed'),
      });
      stop();
      // Close the connection after a 503. The failure may be this replica's alone, and the retry should be
      // able to reach another.
      if (result.refusal?.reason === 'unavailable') void reply.header('connection', 'close');
      return toAdmissionReview(review, result);
    });
  }
  app.post('/probe/:name', (request) =>
    toAdmissionReview(
      parseReview(request.body),
      warned(
        probeWarning(String(valueAt(request.params, ['name']))),
        ...options.problems().map((problem) => PROBE_PROBLEM + problem),
      ),
    ),
  );
  return app;
}
