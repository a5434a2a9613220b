// npm run simulate -- [SEEDS [FIRST]]
import { runSeeds } from '../test/ledger/random-run.ts';

const [count = 10_000, first = 1] = process.argv.slice(2).map(Number);
const answers = await runSeeds(first, count, (seed) => seed % 500 === 0 && console.error(`seed ${seed}`));
console.log(`${count} seeds passed. Answers by code:`, answers);
