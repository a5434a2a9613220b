import type { Consumer } from '../api/fields.ts';
import { hashedName } from '../api/text.ts';

/**
 * One consumer and one resource type, such as Team vision and `gpu`. Each account has one AllowanceBucket.
 */
export interface Account {
  key: string;
  consumer: Consumer;
  type: string;
}

export const accountOf = ({ kind, name }: Consumer, type: string): Account => ({
  key: JSON.stringify([kind, name, type]),
  consumer: { kind, name },
  type,
});

export const describeAccount = ({ consumer, type }: Account): string =>
  `${consumer.kind} ${consumer.name}, ${type}`;

export const bucketName = ({ consumer: { kind, name }, type }: Account): string =>
  hashedName(`${kind}-${name}-${type}`, [kind, name, type]);
