import { deviceClass, resourceSlice } from '../api/dra.ts';
import { node } from '../api/pod.ts';
import { DEVICE_CLASSES, kindKey, NODES, SLICES } from '../api/resource.ts';
import type { Inventory } from '../devices/inventory.ts';
import { indexerByName, type Indexer } from './indexer.ts';
import type { Repricer } from './repricer.ts';

/** The indexers that fill an inventory, by kind key. */
export function hardwareIndexers(inventory: Inventory, repricer: Repricer): [string, Indexer][] {
  const nodes = indexerByName(
    (object) => node.parse(object),
    () => inventory.nodes.keys(),
    (name, next) => {
      if (inventory.setNode(name, next)) repricer.noteNode(name);
    },
  );
  const slices = indexerByName(
    (object) => resourceSlice.parse(object),
    () => inventory.sliceNames,
    (name, next) => {
      repricer.noteDevices(inventory.setSlice(name, next));
    },
  );
  const classes = indexerByName(
    (object) => deviceClass.parse(object),
    () => inventory.classes.keys(),
    (name, next) => {
      // A class can give a profile another extended resource name, which changes what pods cost.
      if (inventory.setClass(name, next)) repricer.notePolicies();
    },
  );
  return [
    [kindKey(NODES), nodes],
    [kindKey(SLICES), slices],
    [kindKey(DEVICE_CLASSES), classes],
  ];
}
