// The check of `berth doctor` for profiles that have a `topology`. Nodes change by themselves, so it never fails.
import { z } from 'zod';
import { groupBy } from '../api/collections.ts';
import { DEVICE_PROFILES, profileStatus, type NodePoolStatus } from '../api/device-profile.ts';
import { metadata, ownValue } from '../api/object.ts';
import { DEVICE_CLASSES, DRA_CLAIMS, NAMESPACES, NODES, PODS, SLICES } from '../api/resource.ts';
import { compareNumerically, listSome, pluralize } from '../api/text.ts';
import type { Inventory } from '../devices/inventory.ts';
import { nodesWithDevicesOf } from '../devices/profile-nodes.ts';
import type { Profile } from '../devices/profile.ts';
import type { KubeClient } from '../kube/client.ts';
import { listIfServed } from '../kube/list.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { describeSplit, nameOfSplitGroup, SPLIT_REMEDY, splitGroupsIn } from '../state/split-groups.ts';
import type { View } from '../state/view.ts';
import { MAX_FINDINGS, ok, type Finding } from './finding.ts';
import { LazyView } from './lazy-view.ts';
import { Sources } from './sources.ts';

const NODES_SHOWN = 10;

const withStatus = z.object({ metadata, status: profileStatus.optional() });

function notInForce(policy: CompiledProfile, view: View, status: NodePoolStatus | undefined): Finding[] {
  const message = `the topology of ${DEVICE_PROFILES.kind} ${policy.name} is not in force, since`;
  // Warn is the first step of adoption, and no fault.
  if (!view.policies.profilesWithLevels.includes(policy))
    return [ok(`${message} the profile enforces no quota`)];
  const nodePool = policy.profile.spec.nodePool ?? status?.inEffect;
  // Until the leader has looked for an autoscaler, there is nothing to tell.
  if (nodePool === undefined || nodePool === 'Fixed') return [];
  return [
    {
      status: 'warn',
      message: `${message} its node pool is taken as ${nodePool}, and not as Fixed`,
      remedy:
        'set spec.nodePool to Fixed if nothing adds nodes for pending pods; until then Berth places no group by topology, and refuses one that requires a domain',
    },
  ];
}

function labelFindings(profile: Profile, inventory: Inventory): Finding[] {
  const [levels, nodes] = [profile.spec.topology ?? [], nodesWithDevicesOf(profile, inventory)];
  const whose = `of ${DEVICE_PROFILES.kind} ${profile.name}`;
  const findings = levels.flatMap(({ name: level, nodeLabel, unknownValues = [] }) => {
    const byValue = groupBy(nodes, ({ labels }) => ownValue(labels, nodeLabel) ?? '');
    return [
      {
        values: [''],
        fault: `no label ${nodeLabel}`,
        remedy: `label them, or correct the level's nodeLabel`,
      },
      {
        values: unknownValues.filter((value) => value !== ''),
        fault: `an unknown value of ${nodeLabel}`,
        remedy: 'see why whatever sets that label cannot tell where they are',
      },
    ].flatMap(({ values, fault, remedy }): Finding[] => {
      const names = values.flatMap((value) => byValue.get(value) ?? []).map(({ name }) => name);
      if (names.length === 0) return [];
      const some = listSome(names.sort(compareNumerically), NODES_SHOWN);
      return [
        {
          status: 'warn',
          message: `${names.length} of the ${pluralize(nodes.length, 'node')} ${whose} ${names.length === 1 ? 'has' : 'have'} ${fault}: ${some}`,
          remedy: `such a node shares its ${level} with no other; ${remedy}`,
        },
      ];
    });
  });
  if (findings.length > 0) return findings;
  if (nodes.length === 0) return [ok(`no node has devices ${whose}`)];
  return [ok(`every node ${whose} has a label for ${levels.map(({ name }) => name).join(', ')}`)];
}

const withLevels = ({ policies }: View): CompiledProfile[] =>
  policies.profiles.filter(({ profile }) => profile.spec.topology?.length);

function splitFindings(view: View): Finding[] {
  const findings = splitGroupsIn(view)
    .sort((a, b) => compareNumerically(a.key, b.key))
    .map((group): Finding => ({
      status: 'warn',
      message: `${nameOfSplitGroup(group)} ${describeSplit(group)}`,
      remedy: SPLIT_REMEDY,
    }));
  const rest = findings.splice(MAX_FINDINGS);
  if (rest.length > 0)
    findings.push({
      status: 'warn',
      message: `and ${rest.length} more`,
      remedy: 'kubectl get events -A --field-selector reason=GroupSplit',
    });
  return findings;
}

/** `nodePools` has each profile's `status.nodePool`, by its name. The view learns from them what the leader has seen. */
export function topologyFindingsOf(
  view: View,
  nodePools: ReadonlyMap<string, NodePoolStatus | undefined>,
): Finding[] {
  view.inventory.showsNoAutoscaler = [...nodePools.values()].some(
    (one) => one?.reason === 'NoAutoscalerSeen',
  );
  return [
    ...withLevels(view).flatMap((policy) => [
      ...notInForce(policy, view, nodePools.get(policy.name)),
      ...labelFindings(policy.profile, view.inventory),
    ]),
    ...splitFindings(view),
  ];
}

export async function checkTopology(client: KubeClient): Promise<Finding[]> {
  // The check of the policies names those that cannot be read.
  const ignore = () => undefined;
  const lazy = new LazyView(client, ignore, new Sources(client, ignore));
  await lazy.follow([DEVICE_PROFILES]);
  if (withLevels(lazy.view).length === 0) return [ok('no profile has levels')];
  await lazy.follow([NAMESPACES, DEVICE_CLASSES, NODES, SLICES, DRA_CLAIMS, PODS]);
  const profiles = await listIfServed(client, DEVICE_PROFILES, withStatus);
  return topologyFindingsOf(
    lazy.view,
    new Map(profiles.map(({ metadata: { name }, status }) => [name, status?.nodePool])),
  );
}
