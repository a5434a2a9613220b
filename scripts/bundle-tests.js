// Node takes seconds to load Berth's libraries, which are over a thousand modules, and the tests start hundreds of
// processes. So the tests are bundled first, and so is a copy of `berth` for them to run.
import { readFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';

/** Modules find the examples and the chart from their own place. */
const keepModuleUrls = {
  name: 'keep-module-urls',
  setup({ onLoad }) {
    onLoad({ filter: /\.ts$/ }, async ({ path }) => ({
      loader: 'ts',
      contents: (await readFile(path, 'utf8'))
        .replaceAll('import.meta.url', JSON.stringify(pathToFileURL(path)))
        .replaceAll('import.meta.dirname', JSON.stringify(dirname(path))),
    }));
  },
};

const OPTIONS = {
  outbase: '.',
  outExtension: { '.js': '.mjs' },
  bundle: true,
  splitting: true,
  keepNames: true,
  platform: 'node',
  format: 'esm',
  target: 'node20',
  // These read files of their own, or must be loaded in order.
  external: ['tap', 'playwright-core', 'prettier', 'pino', '@grpc/*', 'reflect-metadata', '@peculiar/x509'],
  banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
  plugins: [keepModuleUrls],
};

const scriptIn = (folder, file) => resolve(join(folder, file.replace(/\.ts$/, '.mjs')));

/** Gives the path of each file's script, and of `berth`. `folder` must be one from which packages resolve. */
export async function bundleTests(files, folder) {
  await Promise.all([
    build({ ...OPTIONS, entryPoints: files, outdir: folder, sourcemap: true, sourcesContent: false }),
    build({ ...OPTIONS, entryPoints: ['src/main.ts'], outdir: folder }),
  ]);
  const scriptOf = (file) => scriptIn(folder, file);
  return { scriptOf, berth: scriptOf('src/main.ts') };
}

/** Gives the path of the script. Keeping the names of functions has a cost each time that a closure is made. */
export async function bundleForSpeed(file, folder) {
  await build({ ...OPTIONS, entryPoints: [file], outdir: folder, sourcemap: true, keepNames: false });
  return scriptIn(folder, file);
}
