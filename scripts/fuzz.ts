// npm run fuzz -- [ledger|queue|sharing|fairness|groups|metering|history|reservations|time] [SEEDS [FIRST]]
// Shares the seeds among one process for each core, and reports every seed that fails.
import { fork } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { countOutcomes, describeFailure } from '../test/seeds.ts';
import { bundleForSpeed } from './bundle-tests.js';

const SIMULATIONS = [
  'ledger',
  'queue',
  'sharing',
  'fairness',
  'groups',
  'metering',
  'reservations',
  'time',
  'history',
];
/** A seed takes less than a few seconds, unless it never ends. */
const SEED_TIMEOUT = 120_000;
/** A run's objects die young, so with room for them all there is little to collect. */
const NODE_FLAGS = ['--enable-source-maps', '--min-semi-space-size=64', '--max-semi-space-size=64'];

const args = process.argv.slice(2);
const names = SIMULATIONS.includes(args[0]) ? [args.shift()] : SIMULATIONS;
const [count = 10_000, first = 1, ...extra] = args.map(Number);
if (extra.length > 0 || ![count, first].every((number) => Number.isInteger(number) && number > 0)) {
  console.error(`usage: npm run fuzz -- [${SIMULATIONS.join('|')}] [SEEDS [FIRST]]`);
  process.exit(2);
}

mkdirSync('.tap', { recursive: true });
const folder = mkdtempSync('.tap/bundles-');
process.on('exit', () => rmSync(folder, { recursive: true }));
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
const script = await bundleForSpeed('scripts/fuzz-worker.ts', folder);

/** Runs one seed at a time in a process. If a seed ends that process, the seed has failed and the next gets a new one. */
class Worker {
  #child;

  constructor() {
    process.on('exit', () => this.stop());
  }

  run(name, seed) {
    const child = (this.#child ??= fork(script, { execArgv: NODE_FLAGS }));
    return new Promise((resolve) => {
      const finish = (result) => {
        clearTimeout(timer);
        child.off('message', finish).off('exit', onExit);
        resolve(result);
      };
      const abandon = (problem) => {
        this.stop();
        finish({ problem });
      };
      const onExit = (code, signal) => abandon(`its process ended with ${signal ?? code}`);
      const timer = setTimeout(abandon, SEED_TIMEOUT, `it ran for more than ${SEED_TIMEOUT / 1000} s`);
      child.on('message', finish).on('exit', onExit).send({ name, seed });
    });
  }

  stop() {
    this.#child?.kill();
    this.#child = undefined;
  }
}

async function simulate(name, workers) {
  const started = performance.now();
  const [counts, failed] = [{}, []];
  let next = first;
  const runSeedsOn = async (worker) => {
    while (next < first + count) {
      const seed = next++;
      const { outcomes = [], problem, stack } = await worker.run(name, seed);
      countOutcomes(counts, outcomes);
      if (problem !== undefined) {
        failed.push(seed);
        console.error(describeFailure(name, seed, (count === 1 && stack) || problem));
      }
      if (seed % 500 === 0) console.error(`${name}: seed ${seed}`);
    }
  };
  await Promise.all(workers.map(runSeedsOn));
  const seconds = Math.round((performance.now() - started) / 1000);
  console.log(
    `${name}: ${count - failed.length} of ${count} seeds passed in ${seconds} s. Outcomes:`,
    counts,
  );
  if (failed.length > 0)
    console.log(`${name}: these seeds failed: ${failed.sort((a, b) => a - b).join(' ')}`);
  return failed.length === 0;
}

const workers = Array.from({ length: availableParallelism() }, () => new Worker());
for (const name of names) if (!(await simulate(name, workers))) process.exitCode = 1;
for (const worker of workers) worker.stop();
