// npm run bench -- [PART...] [trace PATH [FOLDER]]. Progress goes to standard error, and tables for docs/performance.md to standard output.
import { printable } from '../src/api/text.ts';
import { awkward } from './awkward-files.ts';
import { check } from './check.ts';
import { dashboard } from './dashboard.ts';
import { bill, records } from './hours.ts';
import { budget, inside } from './inside.ts';
import { locality } from './locality.ts';
import { neighbours } from './neighbours.ts';
import { people } from './people.ts';
import { estimates, planner } from './planner.ts';
import { drain, queue, turns } from './queue.ts';
import { racks } from './racks.ts';
import { reclaim } from './reclaim.ts';
import { withTeardown } from './report.ts';
import { scale } from './scale.ts';
import { shares } from './shares.ts';
import { churn, restart } from './soak.ts';
import { steering, throughput, tight } from './throughput.ts';
import { trace } from './trace/trace.ts';

const PARTS = {
  throughput,
  tight,
  steering,
  inside,
  scale,
  locality,
  drain,
  turns,
  queue,
  planner,
  estimates,
  racks,
  shares,
  reclaim,
  people,
  records,
  bill,
  budget,
  check,
  awkward,
  dashboard,
  neighbours,
  restart,
  churn,
};
const args = process.argv.length > 2 ? process.argv.slice(2) : ['throughput'];
/** `trace` comes last, as it takes the arguments after it. */
const names = args.includes('trace') ? args.slice(0, args.indexOf('trace')) : args;

for (const name of names.includes('all') ? Object.keys(PARTS) : names) {
  if (!Object.hasOwn(PARTS, name))
    throw new Error(
      `there is no part named ${name}; choose from all, ${Object.keys(PARTS).join(', ')}, trace PATH`,
    );
  console.log(`\n## ${name}\n`);
  await withTeardown(PARTS[name]);
}
if (args.includes('trace')) {
  try {
    trace(...args.slice(names.length + 1));
  } catch (error) {
    console.error(`error: ${printable(error.message)}`);
    process.exitCode = 1;
  }
}
