import t from 'tap';
import { unreachedBy } from '../seeds.ts';
import { randomRun } from './random-run.ts';

t.test(
  'random schedules pass no limit, evict only what is borrowed, whole and for a while, and run every unit',
  async (t) => {
    const wanted = [
      /^pod evicted/,
      /^group evicted/,
      /^new leader/,
      /^evicted under nodePool unset/,
      /^evicted under nodePool Fixed/,
      /^evicted under nodePool Autoscaled/,
      /^evicted under nodePool taken as Fixed/,
      /^node added/,
      /^node cordoned/,
      /^node failed/,
      /^ungoverned pod took CPU/,
      /^reclaim started its claimant/,
      /^group bound whole/,
      /^terms name many nodes/,
      /^scene: slowVictims/,
      /^large pod started under a stream/,
      /^pod steered/,
      /^group split between models by a new leader/,
      /^waited for gpu.h100/,
      /^DRA claim deferred/,
      /^DRA claim steered/,
      /^DRA claim allocated/,
      /^evicted with its DRA claim/,
      /^waited for .* of a Department/,
      /^evicted for the share of a Department/,
      /^evicted for the share of a Division/,
      /^evicted for priority/,
      /^evicted under steady demand/,
      /^victims compared with every other set/,
      /^bounded wait ended by a reclaim/,
      /^budget overridden/,
      /^an owner had what is kept free/,
      /^waited for .* of a User$/,
      /^waited for .* of a User with the default/,
    ];
    t.strictSame(await unreachedBy('sharing', randomRun, 12, wanted), []);
  },
);
