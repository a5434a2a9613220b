// What the tests and the benchmark of sharing ask of a World.

import { addNode, SIMULATED, simulatedNode } from '../src/sandbox/fleet.ts';
import { waitFor } from '../src/sandbox/processes.ts';
import { grant, pod } from '../test/builders.ts';
import { preemptible, sharingSpec, treeThenPool } from '../test/sharing/builders.ts';
import { exampleProfile } from './queueing.ts';

/**
 * A pool of its own: the profile `type`, for the resource `example.com/TYPE`, with nodes and teams that no other test
 * has. With `hasKubelet: false`, a pod that is deleted stays until the test removes it. `departments` has that
 * of each team, and a department's share is that of its teams together.
 */
export async function poolOf(
  world,
  type,
  { shares, departments, pool, nodes = [100], hasKubelet = true, sharing = {}, ...spec },
) {
  const resource = `example.com/${type}`;
  for (const [i, count] of nodes.entries()) {
    const node = simulatedNode(`${type}-${i}`, {}, { [resource]: count });
    if (!hasKubelet) delete node.metadata.labels[SIMULATED];
    await addNode(world.admin, node);
  }
  const kinds = departments && ['Team', 'Department'];
  const tree = kinds && { consumers: treeThenPool(kinds) };
  const profile = exampleProfile(type, sharingSpec({ shares: kinds, ...sharing }, { ...tree, ...spec }));
  const allowancesOf = (share) => ({ [type]: share, [`${type}/preemptible`]: 1000 });
  const departmentGrants = [...new Set(departments)].map((name) => {
    const share = shares.reduce((total, one, i) => total + (departments[i] === name ? one : 0), 0);
    return grant(`${type}-${name}`, allowancesOf(share), { kind: 'Department' });
  });
  await world.enforce(
    profile,
    grant('all', { [type]: pool }, { kind: 'Cluster', name: `${type}-pool` }),
    ...departmentGrants,
  );
  const teams = await Promise.all(
    shares.map((share, i) =>
      world.team(
        `${type}-${'abcd'[i]}`,
        allowancesOf(share),
        departments && { department: `${type}-${departments[i]}` },
      ),
    ),
  );
  const asking = ({ count = 1, ...options } = {}) => ({
    gpus: undefined,
    requests: { [resource]: count },
    ...options,
  });
  return {
    profile,
    teams,
    asking,
    firm: (ns, name, options?) => pod(ns, name, asking(options)),
    borrower: (ns, name, options?) => preemptible(ns, name, asking(options)),
    /** Waits until this many of a namespace's pods are bound, and have had a minRunTime of a second. */
    async settled(ns, count) {
      await waitFor(`${count} pods of ${ns} to be old enough`, async () => {
        const boundAt = (await world.pods(ns))
          .filter(({ spec }) => spec.nodeName)
          .map(({ status }) =>
            Date.parse(status.conditions.find(({ type }) => type === 'PodScheduled').lastTransitionTime),
          );
        return boundAt.length === count && Math.max(...boundAt) + 2000 < Date.now();
      });
    },
  };
}

/** The names of the pods that have been told of their eviction. */
export const reclaimedIn = async (world, ns) =>
  (await world.events(ns, 'QuotaReclaimed')).map(({ involvedObject }) => involvedObject.name).sort();
