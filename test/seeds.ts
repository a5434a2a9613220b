export const describeFailure = (name, seed, problem) =>
  `seed ${seed} failed (npm run fuzz -- ${name} 1 ${seed}): ${problem}`;

export function countOutcomes(counts, outcomes) {
  for (const outcome of outcomes) counts[outcome ?? 'crashed'] = (counts[outcome ?? 'crashed'] ?? 0) + 1;
}

/** Runs a simulation on a range of seeds, and counts the outcomes that the runs give. It stops at the first failure. */
export async function runSeeds(name, randomRun, first, count) {
  const counts = {};
  for (let seed = first; seed < first + count; seed++) {
    const outcomes = await randomRun(seed).catch((cause) => {
      throw new Error(describeFailure(name, seed, cause.message), { cause });
    });
    countOutcomes(counts, outcomes);
  }
  return counts;
}

/**
 * Runs `least` seeds, and then more until each pattern has matched an outcome, since any change to the code moves what
 * a seed does. Gives the patterns that 300 seeds did not reach.
 */
export async function unreachedBy(name, randomRun, least, patterns) {
  let unreached = patterns;
  for (let seed = 1; seed <= least || (unreached.length > 0 && seed <= 300); seed++) {
    const outcomes = Object.keys(await runSeeds(name, randomRun, seed, 1));
    unreached = unreached.filter((pattern) => !outcomes.some((outcome) => pattern.test(outcome)));
  }
  return unreached;
}
