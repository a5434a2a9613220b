// Runs tap on the given files and folders. Prints each test's name, what failed and why, and the totals.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Parser } from 'tap-parser';

const files = process.argv.slice(2).flatMap((path) => {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path, { recursive: true }).filter((name) => name.endsWith('.test.ts'));
  return names.sort().map((name) => join(path, name));
});

const totals = { passed: 0, failed: 0, skipped: 0 };
let output = [];
let failedBefore = 0;

function onTest({ ok, skip, name }) {
  totals[skip ? 'skipped' : ok ? 'passed' : 'failed']++;
  console.log(`  ${skip ? `skipped (${skip})` : ok ? 'ok' : 'not ok'}: ${name}`);
}

function onFile({ ok, skip, name, time }) {
  if (skip) totals.skipped++;
  if (!ok) {
    console.log(output.join(''));
    // A file can also fail outside any of its tests.
    if (totals.failed === failedBefore) totals.failed++;
  }
  console.log(`${ok ? 'ok' : 'not ok'}: ${name} (${Math.round(time / 1000)} s)\n`);
  output = [];
  failedBefore = totals.failed;
}

// Each file is a subtest of the run, and each test a subtest of its file.
const parser = new Parser()
  .on('line', (line) => /^\s*ok \d/.test(line) || output.push(line))
  .on('child', (file) => file.on('assert', onTest))
  .on('assert', onFile);
const tap = spawn(join('node_modules', '.bin', 'tap'), ['run', '--reporter=tap', ...files], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
tap.stdout.pipe(parser);

const [[code]] = await Promise.all([once(tap, 'close'), once(parser, 'complete')]);
if (code !== 0 && totals.failed === 0) {
  console.log(output.join(''));
  totals.failed++;
}
console.log(
  `${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`,
);
process.exitCode = totals.failed > 0 || totals.passed === 0 ? 1 : 0;
