import t from 'tap';
import { H100, NIC_DRIVER, nicDevice, pairedSlices, sliceOf } from '../../src/sandbox/fleet.ts';
import { gpus, nics } from '../builders.ts';
import { REQUIRE, paired, under } from './cluster-under-policy.ts';

t.test(
  'only the levels that can be met are written, and one level under Require is a plain constraint',
  async (t) => {
    const shape = async (cluster, requests) => {
      const { requests: written, constraints = [] } = (await paired(cluster, requests)).claim.object.spec
        .devices;
      return [
        written
          .map(({ name, exactly: plain, firstAvailable }) =>
            plain ? `${name}=${plain.count}` : `${name}=${firstAvailable.map((one) => one.name + one.count)}`,
          )
          .join(' '),
        constraints.length,
      ];
    };
    const [oldRequire, oldPrefer] = [under(REQUIRE), under({})];
    for (const { view } of [oldRequire, oldPrefer]) view.features.prioritizedLists = false;
    const oneBareNic = [
      ...pairedSlices('n', H100, 8),
      sliceOf('m', NIC_DRIVER, [nicDevice('bare', { numa: 0 })]),
    ];
    const cases = [
      [under(REQUIRE), [gpus(1), nics(1)], ['gpu=pcie1,numa1 nic=1', 2]],
      [under(REQUIRE), [gpus(3), nics(2)], ['gpu-0=pcie2,numa2 nic-0=1 gpu-1=pcie1,numa1 nic-1=1', 4]],
      [under(REQUIRE), [gpus(1), nics(2)], ['nic=2 gpu=1', 1]],
      [under({ devices: ['gpu'] }), [gpus(4), nics(1)], ['gpu=numa4,any4 nic=1', 1]],
      [under({}, oneBareNic), [gpus(1), nics(1)], ['gpu=numa1,any1 nic=1', 1]],
      [oldRequire, [gpus(1), nics(1)], ['gpu=1 nic=1', 1]],
      [oldPrefer, [gpus(1), nics(1)], ['gpu=1 nic=1', 0]],
      [under(REQUIRE, []), [gpus(1), nics(1)], ['gpu=pcie1,numa1 nic=1', 2]],
      [under({}, []), [gpus(1), nics(1)], ['gpu=1 nic=1', 0]],
    ];
    for (const [cluster, requests, expected] of cases) t.strictSame(await shape(cluster, requests), expected);
  },
);
