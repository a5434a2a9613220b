// Runs tap on the given files and folders. Prints each test's name, a failed file's whole output, and the totals.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const files = process.argv.slice(2).flatMap((path) => {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path, { recursive: true }).filter((name) => name.endsWith('.test.ts'));
  return names.sort().map((name) => join(path, name));
});

const tap = spawn(join('node_modules', '.bin', 'tap'), ['run', '--reporter=tap', ...files], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
const closed = once(tap, 'close');
const totals = { passed: 0, failed: 0, skipped: 0 };
let output = [];
let failedBefore = 0;

for await (const line of createInterface({ input: tap.stdout })) {
  output.push(line);
  const [, indent, result, name, note = ''] = /^( {4})?(ok|not ok) \d+ - (.*?)(?: # (.*))?$/.exec(line) ?? [];
  if (!result) continue;
  const outcome = note.startsWith('SKIP') ? 'skipped' : result === 'ok' ? 'passed' : 'failed';
  if (indent) {
    totals[outcome]++;
    console.log(`  ${outcome === 'skipped' ? `skipped (${note.slice(5)})` : result}: ${name}`);
    continue;
  }
  if (outcome === 'failed') {
    console.log(output.filter((text) => !/^\s*ok \d+/.test(text)).join('\n'));
    // A file can also fail outside any of its tests.
    if (totals.failed === failedBefore) totals.failed++;
  }
  console.log(`${result}: ${name} (${Math.round(parseFloat(note.slice(5)) / 1000)} s)\n`);
  output = [];
  failedBefore = totals.failed;
}

const [code] = await closed;
if (code !== 0 && totals.failed === 0) {
  console.log(output.join('\n'));
  totals.failed++;
}
console.log(
  `${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`,
);
process.exitCode = totals.failed > 0 || totals.passed === 0 ? 1 : 0;
