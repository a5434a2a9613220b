import t from 'tap';
import { GPU_DRIVER, gpuDevice, H100, sliceOf } from '../../src/sandbox/fleet.ts';
import { localityPolicy, pod } from '../builders.ts';
import { under } from './cluster-under-policy.ts';

const NIC = 'rdma/ib';

t.test('the first policy by name that matches applies', async (t) => {
  const labelled = [
    {
      name: 'labelled',
      expression:
        "trigger.metadata.?labels.fast.hasValue() && podRequests['nvidia.com/gpu'].asInteger() == 1",
    },
  ];
  const cluster = under({}, [
    localityPolicy({ devices: ['gpu'], matchConditions: labelled }, 'a-first'),
    sliceOf('n', GPU_DRIVER, [gpuDevice('g', H100)]),
  ]);
  const policyOf = async (metadata) =>
    JSON.parse(
      (await cluster.apply(pod('a', 'p', { gpus: 1, requests: { [NIC]: 1 }, metadata }), { dryRun: true }))
        .object.metadata.annotations['berth.dev/locality'],
    ).policy;
  t.strictSame([await policyOf({}), await policyOf({ labels: { fast: '' } })], ['pairs', 'a-first']);
});
