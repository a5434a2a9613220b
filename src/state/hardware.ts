import { deviceClass, resourceSlice } from '../api/dra.ts';
import { node } from '../api/pod.ts';
import { DEVICE_CLASSES, kindKey, NODES, SLICES } from '../api/resource.ts';
import type { Inventory } from '../devices/inventory.ts';
import { feedOf, type Feed } from './feed.ts';

/** Each hears of a change that may alter a charge. */
interface Listeners {
  node(name: string): unknown;
  devices(): unknown;
  classes(): unknown;
}

/** The feeds that fill an inventory, by kind. */
export function hardwareFeeds(inventory: Inventory, changed: Listeners): [string, Feed][] {
  const nodes = feedOf(
    (object) => node.parse(object),
    () => inventory.nodes.keys(),
    (name, next) => inventory.setNode(name, next) && changed.node(name),
  );
  const slices = feedOf(
    (object) => resourceSlice.parse(object),
    () => inventory.sliceNames,
    (name, next) => inventory.setSlice(name, next) && changed.devices(),
  );
  const classes = feedOf(
    (object) => deviceClass.parse(object),
    () => inventory.classes.keys(),
    (name, next) => inventory.setClass(name, next) && changed.classes(),
  );
  return [
    [kindKey(NODES), nodes],
    [kindKey(SLICES), slices],
    [kindKey(DEVICE_CLASSES), classes],
  ];
}
