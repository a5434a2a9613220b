import { z } from 'zod';
import { GROUP, VERSION } from './names.ts';
import { metadata, type Metadata } from './object.ts';
import { kindKey } from './resource.ts';
import type { BaseStatus } from './status.ts';

export interface Column {
  name: string;
  jsonPath: string;
  type?: 'string' | 'integer' | 'date';
  /** 1 shows the column only under `-o wide`. */
  priority?: 1;
}

interface KindDefinition<Spec, Status> {
  kind: string;
  plural: string;
  shortNames: string[];
  namespaced?: true;
  description: string;
  spec: Spec;
  status: Status;
  columns: Column[];
}

/** One of Berth's kinds. Its schema gives the TypeScript type, the runtime check and the CRD. */
export function defineKind<Spec extends z.ZodObject, Status extends z.ZodObject>(
  definition: KindDefinition<Spec, Status>,
) {
  return {
    ...definition,
    group: GROUP,
    version: VERSION,
    namespaced: definition.namespaced ?? false,
    key: kindKey({ group: GROUP, kind: definition.kind }),
    schema: z.object({ metadata, spec: definition.spec, status: definition.status.optional() }),
  };
}

export type BerthKind = ReturnType<typeof defineKind<z.ZodObject, z.ZodObject>>;

/** An object of any of Berth's kinds. */
export interface BerthObject {
  metadata: Metadata;
  spec: unknown;
  status?: BaseStatus;
}

export function conditionColumns(type: string): Column[] {
  const path = `.status.conditions[?(@.type=="${type}")]`;
  return [
    { name: type, jsonPath: `${path}.status` },
    { name: 'Reason', jsonPath: `${path}.reason` },
    { name: 'Message', jsonPath: `${path}.message`, priority: 1 },
  ];
}
