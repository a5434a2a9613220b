/** Programs branch on these, so their values count as well as their type. */
const ENUMERATED = /\.(verdict|code|op|unit|status|check|kind|apiVersion|skew)$/;
/** A patch's value is a piece of the user's object. */
const OPAQUE = /\.changes\[\]\.value$/;

const typeOf = (value) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

function* walk(value, path) {
  yield [path, value];
  if (typeof value !== 'object' || value === null || OPAQUE.test(path)) return;
  for (const [key, child] of Object.entries(value))
    yield* walk(child, path + (Array.isArray(value) ? '[]' : /^\w+$/.test(key) ? `.${key}` : '.*'));
}

/** Every key path in a JSON document, with the types found there. */
export function shapeOf(name, document) {
  const found = new Map();
  for (const [path, value] of walk(document, `${name} $`))
    found.set(path, [...(found.get(path) ?? []), value]);
  const distinct = (values) => [...new Set(values)].sort();
  return Object.fromEntries(
    [...found].map(([path, values]) => [
      path,
      {
        type: distinct(values.map(typeOf)).join(' or '),
        values: ENUMERATED.test(path) ? distinct(values) : undefined,
      },
    ]),
  );
}

/** The exit code and output of one run of a command. */
export function shapeOfRun(name, { code, stdout, stderr }) {
  if (!stdout) throw new Error(`berth ${name} printed nothing, and exited with ${code}: ${stderr}`);
  return { [name]: { exitCode: code }, ...shapeOf(name, JSON.parse(stdout)) };
}
