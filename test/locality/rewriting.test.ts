import fc from 'fast-check';
import t from 'tap';
import { NIC_DRIVER } from '../../src/sandbox/fleet.ts';
import { SEEDED } from '../arbitraries.ts';
import { exactly, gpus, nics } from '../builders.ts';
import { verdictOf } from '../cluster.ts';
import { claimCase, problemsWith } from './generated-claims.ts';
import { paired, under } from './cluster-under-policy.ts';

const PCIE = 'resource.kubernetes.io/pcieRoot';
const NUMA = 'resource.kubernetes.io/numaNode';

t.test('a preference is written as alternatives on the first request of each group', async (t) => {
  const config = [{ requests: ['nic'], opaque: { driver: NIC_DRIVER, parameters: {} } }];
  const constraints = [{ requests: ['gpu'], matchAttribute: 'gpu.nvidia.com/clique' }];
  const { claim } = await paired(under({}), [nics(2), gpus(2)], { config, constraints });
  const group = (i) => [
    { name: `gpu-${i}`, firstAvailable: ['pcie', 'numa', 'any'].map((name) => ({ name, ...exactly(1) })) },
    nics(1, {}, `nic-${i}`),
  ];
  const ties = (i) => [
    { requests: [`gpu-${i}/pcie`, `nic-${i}`], matchAttribute: PCIE },
    { requests: [`gpu-${i}/numa`, `nic-${i}`], matchAttribute: NUMA },
  ];
  t.strictSame(claim.object.spec.devices, {
    requests: [...group(0), ...group(1)],
    constraints: [{ ...constraints[0], requests: ['gpu-0', 'gpu-1'] }, ...ties(0), ...ties(1)],
    config: [{ ...config[0], requests: ['nic-0', 'nic-1'] }],
  });
});

t.test(
  'property: every rewritten DRA claim is valid, asks for the same devices, and is not rewritten again',
  async (t) => {
    let rewritten = 0;
    const holds = async ({ policy, hardware, requests, devices }) => {
      const cluster = under(policy, hardware);
      const { owner, made, claim } = await paired(cluster, requests, devices);
      if (owner.refusal || claim.patch.length === 0) return;
      rewritten++;
      const again = await cluster.apply(claim.object, { dryRun: true });
      const problems = [
        ...problemsWith(made.spec.devices, claim.object.spec.devices),
        ...again.patch,
        ...(claim.refusal ? [verdictOf(claim)] : []),
      ];
      if (problems.length > 0) throw new Error(JSON.stringify(problems));
    };
    await t.resolves(fc.assert(fc.asyncProperty(claimCase, holds), SEEDED));
    t.ok(rewritten > 100, `${rewritten} were rewritten`);
  },
);
