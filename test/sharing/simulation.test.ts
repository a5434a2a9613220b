import t from 'tap';
import { runSeeds } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test(
  '12 random schedules pass no limit, evict only what is borrowed, whole and for a while, and run every unit',
  async (t) => {
    const outcomes = Object.keys(await runSeeds('sharing', randomRun, 1, 12));
    for (const wanted of [
      /^pod evicted/,
      /^group evicted/,
      /^new leader/,
      /^evicted under nodePool unset/,
      /^evicted under nodePool Fixed/,
      /^evicted under nodePool Autoscaled/,
      /^node added/,
      /^pod steered/,
      /^group split between models by a new leader/,
      /^waited for gpu.h100/,
      /^DRA claim deferred/,
      /^DRA claim steered/,
      /^DRA claim allocated/,
      /^evicted with its DRA claim/,
      /^waited for .* of a User$/,
      /^waited for .* of a User with the default/,
    ])
      t.ok(
        outcomes.some((outcome) => wanted.test(outcome)),
        `the runs reach: ${wanted.source}`,
      );
  },
);
