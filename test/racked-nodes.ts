// Nodes in blocks and racks, for the tests of what Berth shows of them.
import { simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU } from './builders.ts';

export const LEVELS = [
  { name: 'block', nodeLabel: 'example.com/block' },
  { name: 'rack', nodeLabel: 'example.com/rack', unknownValues: ['no-data'] },
];

/** `path` is as `b1/r7`. A part that is empty or absent gives no label. */
export function nodeAt(name, path, devices = { [GPU]: 8 }, spec = {}) {
  const labels = path.split('/').flatMap((value, i) => (value ? [[LEVELS[i].nodeLabel, value]] : []));
  return { ...simulatedNode(name, Object.fromEntries(labels), devices), spec };
}
