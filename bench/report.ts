export const percentile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(share * values.length) - 1)];

/** The median, and the range. */
export function spread(values, digits = 0) {
  const [least, median, most] = [0, 0.5, 1].map((share) => percentile(values, share).toFixed(digits));
  return `${median} (${least} to ${most})`;
}

/** Markdown, ready for docs/performance.md. */
export const table = (head, rows) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');

/** The names that an environment variable lists, with commas between them. Without it, they are all of `choices`. */
export function chosenBy(variable, choices) {
  const names = process.env[variable] ? process.env[variable].split(',') : Object.keys(choices);
  const unknown = names.find((name) => !Object.hasOwn(choices, name));
  if (unknown !== undefined)
    throw new Error(
      `${variable} has ${JSON.stringify(unknown)}; choose from ${Object.keys(choices).join(', ')}`,
    );
  return Object.keys(choices).filter((name) => names.includes(name));
}

/** Gives `work` the `teardown` that the test harness expects of a test, and runs what it registers in reverse. */
export async function withTeardown(work) {
  const steps = [];
  const finish = async () => {
    while (steps.length > 0) await steps.pop()();
  };
  for (const signal of ['SIGINT', 'SIGTERM'])
    process.once(signal, () => finish().then(() => process.exit(130)));
  try {
    return await work({ teardown: (step) => steps.push(step) });
  } finally {
    await finish();
  }
}
