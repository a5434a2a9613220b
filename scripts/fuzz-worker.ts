// A process of `npm run fuzz`. It runs each seed that it is sent, and answers with the outcomes or the failure.
import { randomRun as groups } from '../test/groups/random-run.ts';
import { randomRun as history } from '../test/history/random-run.ts';
import { randomRun as ledger } from '../test/ledger/random-run.ts';
import { randomRun as metering } from '../test/metering/random-run.ts';
import { randomRun as queue } from '../test/queue/random-run.ts';
import { randomRun as reservations } from '../test/reservations/random-run.ts';
import { randomRun as fairness } from '../test/sharing/idle-time.ts';
import { randomRun as sharing } from '../test/sharing/random-run.ts';
import { randomRun as time } from '../test/time/simulation.ts';

const SIMULATIONS = { ledger, queue, sharing, fairness, groups, metering, reservations, time, history };

process.on('message', ({ name, seed }) =>
  SIMULATIONS[name](seed).then(
    (outcomes) => process.send({ outcomes }),
    (error) => process.send({ problem: error.message, stack: error.stack }),
  ),
);
