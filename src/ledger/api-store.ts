import { BUCKETS } from '../api/allowance-bucket.ts';
import { LABELS } from '../api/keys.ts';
import type { JsonObject } from '../api/object.ts';
import { larger } from '../api/quantity.ts';
import { versionOf } from '../api/resource-version.ts';
import { LABEL_VALUE } from '../api/selector.ts';
import { hashedName } from '../api/text.ts';
import { ignoreCodes } from '../kube/api-error.ts';
import { METADATA_LIST, NO_MANAGED_FIELDS, type KubeClient } from '../kube/client.ts';
import { bucketName } from '../quota/account.ts';
import type { KindCaches } from '../state/kind-caches.ts';
import type { LedgerStore } from './store.ts';

/**
 * The timeout leaves an admission request time to retry, or to report the failure. Nothing is resent after a
 * `Retry-After`: by then a write could carry the holds of requests that have been answered, so the ledger
 * drafts a new one instead.
 */
const options = { timeout: 3000, resend: false };

const parse = (object: JsonObject | undefined) => object && BUCKETS.schema.parse(object);

/**
 * A consumer's name as a label value, hashed if it is not a valid one. `spec.consumer` always has the real
 * name.
 */
const labelValue = (name: string): string =>
  LABEL_VALUE.test(name) ? name : hashedName(`x-${name}`.slice(0, 48), [name]);

/** Tracking field managers is a third of the API server's cost of each write to a bucket. */
const STOP_TRACKING_FIELDS = { metadata: { managedFields: NO_MANAGED_FIELDS } };

/** The API server then decodes a write without looking for unknown and repeated fields. */
const NO_FIELD_CHECK = { fieldValidation: 'Ignore' };

export function apiStore(client: KubeClient, kinds: KindCaches): LedgerStore {
  const resourceOf = (kind: string) => {
    const served = kinds.get(kind)?.served;
    if (!served) throw new Error(`${kind} is not followed`);
    return served;
  };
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
      const created = await ignoreCodes(client.create(BUCKETS, bucket, options), 409);
      return parse(created && (await client.patch(BUCKETS, bucket.metadata, STOP_TRACKING_FIELDS, options)));
    },

    async write({ metadata: { name, resourceVersion }, spec }, status) {
      const bucket = { metadata: { name, resourceVersion }, spec, status };
      return parse(
        await ignoreCodes(
          client.update(BUCKETS, bucket, { ...options, subresource: 'status', query: NO_FIELD_CHECK }),
          404,
          409,
        ),
      );
    },

    async delete({ metadata: { name, resourceVersion } }) {
      await ignoreCodes(client.delete(BUCKETS, { name }, { preconditions: { resourceVersion } }), 409);
    },

    async versionOf(object) {
      const live = await client.get(resourceOf(object.kind), object, options);
      return versionOf(live);
    },

    async newestVersion(kind) {
      let newest = 0n;
      const visit = (object: JsonObject) => (newest = larger(newest, versionOf(object)));
      await client.forEach(resourceOf(kind), visit, { accept: METADATA_LIST });
      return newest;
    },
  };
}
