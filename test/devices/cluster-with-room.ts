// A cluster whose team has ample room unless a case says otherwise, and the parts of requests for its GPUs.
import { A100, GPU_DRIVER, H100, labelsOf } from '../../src/sandbox/fleet.ts';
import { gpuProfile, grant, MODEL_LABEL } from '../builders.ts';
import { clusterWith, fleet } from '../cluster.ts';

const GI = 2 ** 30;
const AMPLE = { gpu: 100, 'gpu/h100': 100, 'gpu/memory': '100Ti' };

export const withRoom = (allowances = {}, hardware = fleet()) =>
  clusterWith(gpuProfile({ limitMemory: true }), grant('a', { ...AMPLE, ...allowances }), ...hardware);

export const cost = (gpu, h100, memory) => ({
  gpu,
  ...(h100 > 0 && { 'gpu/h100': h100 }),
  'gpu/memory': memory * GI,
});

export const affinity = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});

export const model = (operator, ...values) => ({
  key: MODEL_LABEL,
  operator,
  ...(values.length > 0 && { values }),
});

export const [H, A] = [H100, A100].map((card) => labelsOf(card)[MODEL_LABEL]);

export const allocated = (claim, ...results) => ({
  ...claim,
  status: {
    allocation: {
      devices: {
        results: results.map((one) => ({ request: 'gpu', driver: GPU_DRIVER, device: 'gpu-0', ...one })),
      },
    },
  },
});
