// Berth gives up the fields that it wrote to a pod, so that its owner's next server-side apply does not conflict.
import t from 'tap';
import { FIELD_MANAGER } from '../../src/api/names.ts';
import { disownSpec } from '../../src/controllers/queue/releasing.ts';
import { apiError } from '../in-memory-leader.ts';

const own = { manager: FIELD_MANAGER, fieldsV1: { 'f:spec': { 'f:activeDeadlineSeconds': {} } } };
const podWith = (...managedFields) => ({ metadata: { namespace: 'a', name: 'p', uid: 'u', managedFields } });

t.test("it tries again if a kubelet's write has moved its entry", async (t) => {
  const [applier, kubelet, removed] = [{ manager: 'helm', operation: 'Apply' }, { manager: 'kubelet' }, []];
  const current = podWith(applier, kubelet, own);
  const client = {
    get: async () => current,
    async patch(resource, target, [test, remove]) {
      if (!test.path.startsWith('/metadata/managedFields/2/')) throw apiError(422);
      removed.push(remove.path);
      return current;
    },
  };
  await disownSpec(client, podWith(applier, own));
  t.strictSame(removed, ['/metadata/managedFields/2/fieldsV1/f:spec/f:activeDeadlineSeconds']);
});
