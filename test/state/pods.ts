import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { POD } from '../../src/api/resource.ts';
import { systemClock } from '../../src/kube/clock.ts';
import { View } from '../../src/state/view.ts';
import { strictLog } from '../cluster.ts';

/** A view that has listed these pods. As on an API server, a pod that was not seen before has a new resourceVersion. */
export function viewOfPods(...pods) {
  const view = new View(DEFAULT_INSTALLATION, systemClock, strictLog);
  const cache = view.kinds.add(POD);
  const versions = new Map();
  const stored = (pod) => {
    if (!versions.has(pod)) versions.set(pod, String(versions.size + 1));
    const { name } = pod.metadata;
    return structuredClone({
      ...pod,
      metadata: { uid: name, ...pod.metadata, resourceVersion: versions.get(pod) },
    });
  };
  const list = (...items) => {
    const listing = cache.beginList();
    for (const item of items) listing.add(stored(item));
    listing.commit(BigInt(versions.size));
  };
  list(...pods);
  return {
    view,
    list,
    upsert: (pod) => cache.upsert(stored(pod)),
    remove: (pod) => cache.remove(stored(pod)),
  };
}
