import { readFileSync } from 'node:fs';
import t from 'tap';
import { generatedFiles } from '../scripts/generated.ts';

t.test('generated files are current', async (t) => {
  for (const [path, text] of Object.entries(await generatedFiles())) {
    t.ok(readFileSync(path, 'utf8') === text, `${path} (run npm run generate)`);
  }
});
