// Kueue's Topologies, as the levels of a profile.
import { HOSTNAME_LABEL } from '../../api/placement.ts';
import { MAX_LEVELS, topologyLevels, type Levels } from '../../api/topology.ts';
import { knownLevel } from '../discover/known-levels.ts';
import type { Note } from './conversion.ts';
import type { KueueTopology } from './kueue-kinds.ts';
import type { Limit } from './limit.ts';
import type { Source } from './reading.ts';

/** Those that the flavors of these limits on devices name. */
export const topologiesOf = (limits: readonly Limit[]): Source<KueueTopology>[] => [
  ...new Set(
    limits.flatMap(({ measure, flavors = [] }) =>
      measure.device ? flavors.flatMap(({ topology }) => topology ?? []) : [],
    ),
  ),
];

/** The node itself is always Berth's last level, and is not listed. */
const labelsOf = ({ spec }: Source<KueueTopology>): string[] =>
  spec.levels.map(({ nodeLabel }) => nodeLabel).filter((label) => label !== HOSTNAME_LABEL);

/** `rack`, for `example.com/topology-rack`. */
const nameOf = (label: string): string =>
  label
    .toLowerCase()
    .replace(/^.*\//, '')
    .replace(/[_.]/g, '-')
    .replace(/^(.*-)?topology-/, '');

/** A level that the profile has already keeps its name, since jobs may use that. */
function levelsOf(labels: readonly string[], existing: Levels): Levels {
  const kept = existing.filter(({ nodeLabel }) => labels.includes(nodeLabel));
  const taken = new Set(kept.map(({ name }) => name));
  return labels.map((nodeLabel, at) => {
    const own = kept.find((level) => level.nodeLabel === nodeLabel);
    if (own) return own;
    const level = knownLevel(nodeLabel) ?? { name: nameOf(nodeLabel), nodeLabel };
    let name = topologyLevels.safeParse([level]).success ? level.name : `level-${at + 1}`;
    for (let number = at + 1; taken.has(name); number++) name = `level-${number}`;
    taken.add(name);
    return { ...level, name };
  });
}

/** The profile's levels: those of its flavors if they agree, and otherwise those that it has. */
export function importedLevels(
  limits: readonly Limit[],
  existing: Levels | undefined,
  note: Note,
): Levels | undefined {
  const topologies = topologiesOf(limits);
  if (topologies.length === 0) return existing;
  const names = topologies.map(({ name }) => name).join(', ');
  const lists = topologies.map(labelsOf).sort((a, b) => b.length - a.length);
  const [deepest = []] = lists;
  if (lists.some((labels) => labels.some((label, at) => label !== deepest[at]))) {
    note(
      `the Topologies ${names} were not carried over, as they differ and a profile has one list of levels; set its topology yourself`,
    );
    return existing;
  }
  if (deepest.length === 0) {
    note(`the Topology ${names} has only the node as a level, which needs no topology in Berth`);
    return existing;
  }
  if (deepest.length > MAX_LEVELS)
    note(`a profile has at most ${MAX_LEVELS} levels, so it lacks ${deepest.slice(MAX_LEVELS).join(', ')}`);
  const levels = levelsOf(deepest.slice(0, MAX_LEVELS), existing ?? []);
  const dropped = (existing ?? []).filter((level) => !levels.includes(level)).map(({ name }) => name);
  note(
    `its levels are those of the Topology ${names}, and hold for all its nodes unless they are autoscaled; Berth does not place a pod that has Kueue's annotations on topology, so replace them with its own, which name a level: ${levels.map(({ name, nodeLabel }) => `${name} for ${nodeLabel}`).join(', ')}`,
  );
  if (dropped.length > 0)
    note(`it does not have the levels ${dropped.join(', ')}, which are not in that Topology`);
  return levels;
}
