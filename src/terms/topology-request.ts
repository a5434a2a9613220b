// What is wrong in what a pod or a WorkloadPolicy asks of the topology, and what a pod takes from its policy.
import { duration, durationProblem } from '../api/duration.ts';
import type { FieldProblem, Metadata } from '../api/object.ts';
import { suggestion } from '../api/text.ts';
import {
  describeRequest,
  LEVEL_FIELDS,
  levelName,
  REQUEST_FIELDS,
  TOPOLOGY_KEYS,
  topologyRequestOf,
  type Levels,
  type RequestField,
  type TopologyRequest,
  type TopologyTerms,
} from '../api/topology.ts';
import { depthOf } from '../devices/topology.ts';
import { describePolicy } from '../quota/compiled-policy.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { annotationField, sizeProblem } from './declared-group.ts';

export const topologyField = (field: RequestField): string => annotationField(TOPOLOGY_KEYS[field]);

/** The fields of a request for which a pod or a template has an annotation, valid or not. */
export const annotatedFields = ({ annotations }: Pick<Metadata, 'annotations'>): RequestField[] =>
  REQUEST_FIELDS.filter((field) => annotations?.[TOPOLOGY_KEYS[field]] !== undefined);

/** The fields that keep a group waiting for as long as they cannot be met. */
export const requirementsOf = (request: TopologyRequest): RequestField[] =>
  (['require', 'segmentSize'] as const).filter((field) => request[field] !== undefined);

export const levelsOf = (profile: CompiledProfile | undefined): Levels =>
  profile?.profile.spec.topology ?? [];

/** Of the enforcing profiles that a pod uses, the one whose levels its group is placed by. */
export const profileWithLevels = (used: readonly CompiledProfile[]): CompiledProfile | undefined =>
  used.find((profile) => levelsOf(profile).length > 0);

function valueProblem(field: RequestField, text: string, levels: Levels): string | undefined {
  if (field === 'segmentSize') return sizeProblem(text);
  if (field === 'waitFor')
    return duration.safeParse(text).success ? durationProblem(text) : 'is too long; write it as 30m or 1h30m';
  if (levelName.safeParse(text).success) return undefined;
  const names = levels.map(({ name }) => name);
  const meant = levels.find(({ nodeLabel }) => nodeLabel === text)?.name;
  const hint = meant ? `; the level of that node label is "${meant}"` : suggestion(text.trim(), names);
  return `must be the name of one level, such as ${names.at(-1) ?? 'rack'}, and is ${JSON.stringify(text.slice(0, 64))}${hint}`;
}

/** What is wrong in a request, whatever the profile. `nameOf` gives a field's name as its author writes it. */
function faultsOf(
  textOf: (field: RequestField) => string | undefined,
  nameOf: (field: RequestField) => string,
  levels: Levels,
): [RequestField, string][] {
  const faults = REQUEST_FIELDS.flatMap((field): [RequestField, string][] => {
    const text = textOf(field);
    const message = text === undefined ? undefined : valueProblem(field, text, levels);
    return message === undefined ? [] : [[field, message]];
  });
  const isSet = (field: RequestField) => textOf(field) !== undefined;
  if (isSet('waitFor') && !isSet('prefer'))
    faults.push(['waitFor', `needs ${nameOf('prefer')}, which names the level to wait for`]);
  if (isSet('segmentIn') && !isSet('segmentSize'))
    faults.push(['segmentIn', `needs ${nameOf('segmentSize')}, which says how many pods a segment has`]);
  if (isSet('prefer') && textOf('prefer') === textOf('require'))
    faults.push([
      'prefer',
      `is the same level as ${nameOf('require')}; name a narrower one, or remove one of the two`,
    ]);
  return faults;
}

/** `levels` serve only for hints. */
export const annotationProblems = ({ annotations }: Metadata, levels: Levels): FieldProblem[] =>
  faultsOf(
    (field) => annotations?.[TOPOLOGY_KEYS[field]],
    (field) => TOPOLOGY_KEYS[field],
    levels,
  ).map(([field, message]) => ({ field: topologyField(field), message }));

export const policyRequestProblems = (request: TopologyRequest = {}): FieldProblem[] =>
  faultsOf(
    (field) => request[field]?.toString(),
    (field) => `spec.topology.${field}`,
    [],
  ).map(([field, message]) => ({ field: `spec.topology.${field}`, message }));

/** Whether a request's preferred level is wider than its required one, where the levels have both. */
export function prefersWider({ require = '', prefer = '' }: TopologyRequest, levels: Levels): boolean {
  return (depthOf(levels, prefer) ?? Infinity) < (depthOf(levels, require) ?? 0);
}

/** Ends a message that says that a level is not among these. */
export function choiceAmong(level: string, names: readonly string[]): string {
  const ofNode = ['node', 'host', 'hostname'].includes(level) ? '; a single node cannot be asked for' : '';
  return `; choose from ${names.join(', ')}${suggestion(level, names) || ofNode}`;
}

/** Why a profile's levels do not suit a pod's own request. */
export function levelProblems(request: TopologyRequest, profile: CompiledProfile): FieldProblem[] {
  const [levels, owner] = [levelsOf(profile), describePolicy(profile)];
  const names = levels.map(({ name }) => name);
  if (names.length === 0)
    return (['require', 'prefer', 'segmentSize'] as const)
      .filter((field) => request[field] !== undefined)
      .map((field) => ({
        field: topologyField(field),
        message: `${owner} has no levels; remove this, or have an admin list them in its spec.topology`,
      }));
  const problems = LEVEL_FIELDS.flatMap((field) => {
    const level = request[field];
    return level === undefined || names.includes(level)
      ? []
      : {
          field: topologyField(field),
          message: `${owner} has no level "${level}"${choiceAmong(level, names)}`,
        };
  });
  if (prefersWider(request, levels))
    problems.push({
      field: topologyField('prefer'),
      message: `must be narrower than the required level, ${request.require ?? ''}; the levels of ${owner} are ${names.join(', ')}, the widest first`,
    });
  return problems;
}

/** A policy covers many profiles, so a pod takes only the parts of its default that suit these levels. */
function defaultFor(request: TopologyRequest, levels: Levels): TopologyTerms | undefined {
  const has = (level: string | undefined) => levels.some(({ name }) => name === level);
  const { require, prefer, waitFor, segmentSize, segmentIn } = request;
  const taken = {
    ...(has(require) && { require }),
    ...(has(prefer) && !prefersWider(request, levels) && { prefer, waitFor }),
    ...(segmentSize && has(segmentIn ?? levels.at(-1)?.name) && { segmentSize, segmentIn }),
  };
  return Object.keys(taken).length > 0 ? { ...taken, isFromPolicy: true } : undefined;
}

/** How the pods of one template get their nodes, as far as their own spec and that of their profiles say. */
export interface Placing {
  /** The enforcing profiles that they use. */
  profiles: readonly CompiledProfile[];
  /** Set if something other than Berth chooses their nodes: what, in words. */
  placedBy?: string;
}

/** The `nodePool` that these profiles state. As in the planner, `Fixed` goes before `Autoscaled`. */
export const profileStatingPool = (profiles: readonly CompiledProfile[]): CompiledProfile | undefined =>
  profiles.find(({ profile }) => profile.spec.nodePool === 'Fixed') ??
  profiles.find(({ profile }) => profile.spec.nodePool);

/**
 * The request of a pod of a group. No profile's status goes into it, so every replica works out the same. Where an
 * unset `nodePool` is not taken as `Fixed`, it is the planner that passes over a policy's default.
 */
export function topologyTermsOf(
  meta: Metadata,
  byPolicy: TopologyRequest | undefined,
  { profiles, placedBy }: Placing,
): TopologyTerms | undefined {
  if (annotatedFields(meta).length > 0) return topologyRequestOf(meta);
  if (!byPolicy || placedBy || profileStatingPool(profiles)?.profile.spec.nodePool === 'Autoscaled')
    return undefined;
  return defaultFor(byPolicy, levelsOf(profileWithLevels(profiles)));
}

export const describeTopologyTerms = (terms: TopologyTerms | undefined): string =>
  `${describeRequest(terms)}${terms?.isFromPolicy ? ' (from a WorkloadPolicy)' : ''}`;

/** Whether two pods of one pod set can be in one group. A policy that changes between them is no fault of theirs. */
export function agree(a: TopologyTerms | undefined, b: TopologyTerms | undefined): boolean {
  const isOwn = (request: TopologyTerms | undefined) => request !== undefined && !request.isFromPolicy;
  return (!isOwn(a) && !isOwn(b)) || describeRequest(a) === describeRequest(b);
}
