// Whether some pods could ever have nodes.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { OUT_OF_SERVICE } from '../../devices/inventory.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { hasBonds } from '../racks/bundles.ts';
import { settleAll, type Strategy } from '../racks/settle.ts';
import { domainShortageOf, type RoomFor } from '../racks/shortage.ts';
import { stocksIn, type StockOf } from '../racks/stock.ts';
import { LACKS } from '../reason.ts';
import { UndoLog } from '../undo-log.ts';
import { eligibleNames, findEligibleNodes } from './filters.ts';
import type { Allocation } from './free-room.ts';
import type { NodeNeed, Unplaced } from './need.ts';
import type { Occupancy } from './occupancy.ts';
import { inSomeOrder } from './order.ts';
import { pinnedCopy, unpinnedKeysOf } from './pin.ts';

const EMPTIED = new WeakMap<Occupancy, RoomFor>();

/** What each domain could hold with nothing else running. */
const roomWhenEmptied = (occupancy: Occupancy): RoomFor =>
  getOrCreate(EMPTIED, occupancy, () => {
    const [{ inventory }, room, stocks] = [
      occupancy,
      occupancy.emptied(new UndoLog()),
      new Map<string, StockOf>(),
    ];
    return ({ sorts: [[sample]], topology }, domain) =>
      getOrCreate(stocks, unpinnedKeysOf(sample).whole, () => {
        const need = pinnedCopy(sample, undefined);
        const eligible = eligibleNames(need, inventory);
        return stocksIn(topology, (name) => {
          const node = eligible.has(name) ? inventory.nodes.get(name) : undefined;
          return node && { pods: room.count(need, node), free: 0 };
        });
      })(domain);
  });

/** The first of these pods for which no node would have room even if it were `emptied`, or else the domain that they would lack. */
export function* neverFits(
  occupancy: Occupancy,
  needs: readonly NodeNeed[],
  staying?: readonly PodEntry[],
): Pausable<(Unplaced & { isSure: boolean }) | undefined> {
  const undoLog = new UndoLog();
  const room = occupancy.emptied(undoLog, staying);
  const { inventory } = occupancy;
  function* firstFit(ordered: readonly NodeNeed[]): Pausable<Unplaced | undefined> {
    const undo = undoLog.checkpoint();
    /** For each sort of pod, how many of its nodes are full. */
    const passed = new Map<string, number>();
    for (const need of ordered) {
      const nodes = yield* findEligibleNodes(need, inventory);
      let next = passed.get(need.keys.whole) ?? 0;
      let found: Allocation | undefined;
      let lacks: string | undefined;
      for (let node; (node = nodes[next]) && !(found = room.find(need, node)); next++, yield)
        if (room.hasEnoughDevices(need, node)) lacks ??= room.lackOn(need, node) ?? LACKS.draConstraints;
      if (!found) {
        undo();
        return { need, lacks };
      }
      passed.set(need.keys.whole, next);
      room.change(found, 1);
      yield;
    }
    return undefined;
  }
  const undo = undoLog.checkpoint();
  const unplaced = yield* inSomeOrder(needs, inventory, firstFit);
  const [need] = needs;
  if (unplaced || !need || !hasBonds(needs)) return unplaced && { ...unplaced, isSure: !room.gaveUp };

  undo();
  const roomFor = roomWhenEmptied(occupancy);
  // The largest domain usually does. The smallest is for segments of several sizes, where a small one must not take it.
  for (const sign of [-1, 1]) {
    const strategy: Strategy = {
      undoLog,
      decisive: 0,
      *weigh(_, domain) {
        yield;
        return [sign * domain.nodes.size];
      },
      *enter(bundle, domain) {
        return bundle.depth === 0 || (yield* roomFor(bundle, domain)).pods >= bundle.sorts[0].length;
      },
      *seat(pinned) {
        return !(yield* inSomeOrder(pinned, inventory, firstFit));
      },
    };
    if (
      yield* settleAll(
        needs.map((one) => ({ ...one })),
        occupancy,
        strategy,
      )
    )
      return undefined;
  }
  return { need, topology: yield* domainShortageOf(needs, occupancy, roomFor), isSure: !room.gaveUp };
}

const BACK_IN_SERVICE = OUT_OF_SERVICE.map((key) => ({ key, operator: 'Exists' }));

/** The same pod, as if no node were cordoned or down. */
function onceNodesAreBack(need: NodeNeed): NodeNeed {
  const { constraints, keys, ...rest } = pinnedCopy(need, undefined);
  const back = {
    ...rest,
    constraints: { ...constraints, tolerations: [...(constraints.tolerations ?? []), ...BACK_IN_SERVICE] },
    keys: { ...keys, eligibility: `${keys.eligibility} back`, whole: `${keys.whole} back` },
  };
  return pinnedCopy(back, need.pinned?.domain);
}

/** Whether these pods could have nodes if none were cordoned or down. */
export function* fitOnceNodesAreBack(
  occupancy: Occupancy,
  needs: readonly NodeNeed[],
  staying?: readonly PodEntry[],
): Pausable<boolean> {
  return !(yield* neverFits(occupancy, needs.map(onceNodesAreBack), staying));
}
