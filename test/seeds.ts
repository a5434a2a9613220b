/** Runs a simulation on a range of seeds, and counts the outcomes that the runs give. It stops at the first failure. */
export async function runSeeds(name, randomRun, first, count, progress = () => {}) {
  const counts = {};
  for (let seed = first; seed < first + count; seed++) {
    const outcomes = await randomRun(seed).catch((cause) => {
      const command = `npm run simulate -- ${name} 1 ${seed}`;
      throw new Error(`seed ${seed} failed (${command}): ${cause.message}`, { cause });
    });
    for (const outcome of outcomes) counts[outcome ?? 'crashed'] = (counts[outcome ?? 'crashed'] ?? 0) + 1;
    progress(seed);
  }
  return counts;
}
