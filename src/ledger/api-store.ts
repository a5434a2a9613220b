import { BUCKETS } from '../api/allowance-bucket.ts';
import { LABELS } from '../api/names.ts';
import type { JsonObject } from '../api/object.ts';
import { LABEL_VALUE } from '../api/selector.ts';
import { hashedName } from '../api/text.ts';
import { unless } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { versionOf } from '../kube/reflector.ts';
import { bucketName } from '../quota/account.ts';
import type { View } from '../state/view.ts';
import type { LedgerStore } from './store.ts';

/** Short enough that a review has time to try again, or to say what failed. */
const options = { timeout: 3000 };

const parse = (object: JsonObject | undefined) => object && BUCKETS.schema.parse(object);

/** A consumer's name may be any text. The label holds it where it can, and `spec.consumer` always does. */
const labelValue = (name: string): string =>
  LABEL_VALUE.test(name) ? name : hashedName(`x-${name}`.slice(0, 48), [name]);

export function apiStore(client: KubeClient, view: View): LedgerStore {
  return {
    read: async (account) => parse(await client.get(BUCKETS, { name: bucketName(account) }, options)),

    async create(account) {
      const { consumer, type } = account;
      const labels = {
        [LABELS.consumerKind]: consumer.kind,
        [LABELS.consumerName]: labelValue(consumer.name),
      };
      const bucket = {
        metadata: { name: bucketName(account), labels },
        spec: { consumer, resourceType: type },
      };
      return parse(await unless(client.create(BUCKETS, bucket, options), 409));
    },

    async write({ metadata: { name, resourceVersion }, spec }, status) {
      const bucket = { metadata: { name, resourceVersion }, spec, status };
      return parse(
        await unless(client.update(BUCKETS, bucket, { ...options, subresource: 'status' }), 404, 409),
      );
    },

    async delete({ metadata: { name, resourceVersion } }) {
      await unless(client.delete(BUCKETS, { name }, { preconditions: { resourceVersion } }), 409);
    },

    async versionOf(object) {
      const served = view.kinds.get(object.kind)?.served;
      if (!served) throw new Error(`${object.kind} is not followed`);
      const live = await client.get(served, object, options);
      return live ? versionOf(live) : 0;
    },
  };
}
