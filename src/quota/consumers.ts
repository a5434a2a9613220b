// Who pays for a type: the templates of `spec.consumers`.
import { LRUCache } from 'lru-cache';
import { getOrCreate, lazy } from '../api/collections.ts';
import type { Consumer } from '../api/fields.ts';
import type { DisplayUnit } from '../api/quantity.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { FieldCompiler, FieldError, type Evaluator } from '../cel/fields.ts';
import { accountOf, type Account } from './account.ts';
import { createCompilers, type CompiledPolicy } from './compiled-policy.ts';
import type { Namespace } from './namespace.ts';
import type { ResourceType } from './resource-type.ts';

const USERS_CACHED = 1000;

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

/**
 * Compiles a policy's consumers. Returns `makeType`, which makes a resource type that they pay for, and the indexes of
 * those whose templates read `user`.
 */
export function typeFactory(fields: FieldCompiler, templates: Consumer[] | undefined) {
  const compiled = templates?.map((template, i) => {
    fields.reads.delete('user');
    const render = compileConsumer(fields, `spec.consumers[${i}]`, template);
    return { render, ofUser: fields.reads.has('user') };
  });
  const userPositions = (compiled ?? []).flatMap(({ ofUser }, i) => (ofUser ? [i] : []));
  const makeType = (owner: CompiledPolicy, name: string, unit: DisplayUnit): ResourceType => {
    const accountsOf = (namespace: Namespace | undefined, user: string | undefined): Account[] => {
      if (!compiled && namespace) return [accountOf({ kind: 'Namespace', name: namespace.name }, name)];
      if (!compiled)
        throw new FieldError(
          'spec.consumers',
          'a cluster-scoped object has no namespace to pay; set spec.claim.consumer',
        );
      const variables = { namespaceObject: namespace?.cel() ?? null, user };
      const all = compiled
        .filter(({ ofUser }) => !ofUser || user !== undefined)
        .map(({ render, ofUser }): Account => {
          const account = accountOf(render(variables), name);
          return ofUser ? { ofUser, ...account } : account;
        });
      return [...new Map(all.map((account) => [account.key, account])).values()];
    };
    const known = new WeakMap<object, Account[]>();
    // Tenants choose users' names, so only the most recent users' accounts are cached.
    const ofUsers = lazy(
      () => new LRUCache<string, { common: Account[]; all: Account[] }>({ max: USERS_CACHED }),
    );
    const accounts: ResourceType['accounts'] = (namespace, { user } = {}) => {
      const common = getOrCreate(known, namespace ?? owner, () => accountsOf(namespace, undefined));
      if (user === undefined || userPositions.length === 0) return common;
      const key = `${namespace?.name ?? ''}/${user}`;
      const cached = ofUsers().get(key);
      if (cached?.common === common) return cached.all;
      const all = accountsOf(namespace, user).map(
        (account) => common.find((one) => one.key === account.key) ?? account,
      );
      ofUsers().set(key, { common, all });
      return all;
    };
    return { name, unit, owner, accounts };
  };
  return { makeType, userPositions };
}
