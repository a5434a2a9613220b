// Who pays for a type: the templates of `spec.consumers`.
import type { Consumer } from '../api/fields.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { FieldCompiler, type Evaluator } from '../cel/fields.ts';
import { createCompilers } from './compiled-policy.ts';

export function compileConsumer(
  fields: FieldCompiler,
  field: string,
  { kind, name }: Consumer,
): Evaluator<Consumer> {
  return fields.template(`${field}.name`, name, (text) => {
    if (text.length === 0 || text.length > 253)
      throw new RangeError('must give a name of 1 to 253 characters');
    // Otherwise whoever writes a trigger could earn a default for everyone.
    if (text === EVERYONE && name !== EVERYONE)
      throw new RangeError(`must not give ${EVERYONE}, which stands for every ${kind}`);
    return { kind, name: text };
  });
}

/** Whether a profile's consumer is made from the pod's user. */
export function readsUser(consumer: Consumer): boolean {
  const fields = new FieldCompiler(createCompilers().deviceConsumers);
  compileConsumer(fields, '', consumer);
  return fields.reads.has('user');
}
