// The levels of a cluster's network, such as blocks and racks, and what a group may ask of them.
import { z } from 'zod';
import { duration } from './duration.ts';
import { ANNOTATIONS, PREFIX } from './keys.ts';
import { ownValue, type Metadata, type StringMap } from './object.ts';
import { LABEL_KEY, LABEL_VALUE } from './selector.ts';

export const MAX_LEVELS = 8;

export const levelName = z
  .string()
  .regex(
    /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/,
    'must be the name of a level, such as rack: a lower-case letter, and then such letters, digits and hyphens',
  );

export const topologyLevels = z
  .array(
    z.object({
      name: levelName.describe('What annotations and WorkloadPolicies call it, such as rack.'),
      nodeLabel: z.string().regex(LABEL_KEY).describe("The node label that names a node's domain."),
      unknownValues: z
        .array(z.string().regex(LABEL_VALUE))
        .max(32)
        .optional()
        .describe('Values of that label which say nothing of where a node is.'),
    }),
  )
  .max(MAX_LEVELS);
export type Levels = readonly z.infer<typeof topologyLevels>[number][];

/** A node's value at each level, the widest first. A domain is a whole path, so this ends before the first that is not known. */
export function pathOf(levels: Levels, labels: StringMap | undefined): string[] {
  const path: string[] = [];
  for (const { nodeLabel, unknownValues } of levels) {
    const value = ownValue(labels, nodeLabel);
    if (!value || unknownValues?.includes(value)) break;
    path.push(value);
  }
  return path;
}

export const topologyRequest = z.object({
  require: levelName.optional().describe(`As \`${ANNOTATIONS.requireTopology}\`.`),
  prefer: levelName.optional().describe(`As \`${ANNOTATIONS.preferTopology}\`.`),
  waitFor: duration.optional().describe(`As \`${ANNOTATIONS.preferTopologyFor}\`.`),
  segmentSize: z.int().positive().optional().describe(`As \`${ANNOTATIONS.segmentSize}\`.`),
  segmentIn: levelName.optional().describe(`As \`${ANNOTATIONS.segmentTopology}\`.`),
});
export type TopologyRequest = z.infer<typeof topologyRequest>;

export type RequestField = keyof TopologyRequest;
export const REQUEST_FIELDS = topologyRequest.keyof().options;
/** Those that name a level. */
export const LEVEL_FIELDS = ['require', 'prefer', 'segmentIn'] as const;

/** The annotation for each field of a request. */
export const TOPOLOGY_KEYS: Record<RequestField, string> = {
  require: ANNOTATIONS.requireTopology,
  prefer: ANNOTATIONS.preferTopology,
  waitFor: ANNOTATIONS.preferTopologyFor,
  segmentSize: ANNOTATIONS.segmentSize,
  segmentIn: ANNOTATIONS.segmentTopology,
};

/** A pod's request, as its terms have it. Without `segmentIn`, a segment is in one domain of the narrowest level. */
export const topologyTerms = topologyRequest.extend({ isFromPolicy: z.literal(true).optional() });
export type TopologyTerms = z.infer<typeof topologyTerms>;

/** What the annotations of a pod or a template ask for. It is `undefined` if that is nothing, or is not valid. */
export function topologyRequestOf({ annotations = {} }: Metadata): TopologyRequest | undefined {
  const segmentSize = annotations[ANNOTATIONS.segmentSize];
  const request = {
    require: annotations[ANNOTATIONS.requireTopology],
    prefer: annotations[ANNOTATIONS.preferTopology],
    waitFor: annotations[ANNOTATIONS.preferTopologyFor],
    segmentSize: segmentSize === undefined ? undefined : Number(segmentSize),
    segmentIn: annotations[ANNOTATIONS.segmentTopology],
  };
  return Object.values(request).some((value) => value !== undefined)
    ? topologyRequest.safeParse(request).data
    : undefined;
}

/** As in `require-topology block, segment-size 4`. It is equal for equal requests. */
export function describeRequest(request: TopologyRequest = {}): string {
  const parts = REQUEST_FIELDS.flatMap((field) =>
    request[field] === undefined ? [] : `${TOPOLOGY_KEYS[field].slice(PREFIX.length)} ${request[field]}`,
  );
  return parts.join(', ') || 'no topology';
}
