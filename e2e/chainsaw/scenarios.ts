import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { runChainsawTest } from './runner.ts';

/** Adds a test for each e2e/NAME/chainsaw-test.yaml. */
export function testScenarios(t, world, suffix = '') {
  for (const name of readdirSync('e2e').filter((folder) => existsSync(`e2e/${folder}/chainsaw-test.yaml`))) {
    const document = parse(readFileSync(`e2e/${name}/chainsaw-test.yaml`, 'utf8'));
    t.test(`scenario ${name}${suffix}`, (t) => t.resolves(runChainsawTest(world, document, `e2e/${name}`)));
  }
}
