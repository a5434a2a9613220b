import t from 'tap';
import { statusController } from '../../src/controllers/statuses.ts';
import { evaluate } from '../../src/offline/check/evaluation.ts';
import { refOf } from '../../src/offline/cluster.ts';
import { parseInputs } from '../../src/offline/input/manifests.ts';
import { GPU_DRIVER, gpuDevice, H100, simulatedNode, sliceOf } from '../../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, MODEL_LABEL, plainProfile, pod } from '../builders.ts';
import { chargesOf, clusterWith, fleet } from '../cluster.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { ignore, yamlOf } from '../offline/check-text.ts';
import { H } from './cluster-with-room.ts';

const sliced = simulatedNode('sliced', { [MODEL_LABEL]: `${H}-SHARED` }, { [GPU]: 32 });
const UNLISTED =
  /no model matches the nodes whose nvidia.com\/gpu.product is "NVIDIA-H100-80GB-HBM3-SHARED", so/;

t.test('a value of the model label that matches no model is named on apply, and by check', async (t) => {
  const withoutGpus = simulatedNode('idle', { [MODEL_LABEL]: 'other' });
  t.match((await clusterWith(...fleet(), sliced, withoutGpus).apply(gpuProfile())).warnings, [UNLISTED]);
  t.strictSame((await clusterWith(...fleet(), withoutGpus).apply(gpuProfile())).warnings, []);

  const warnings = [];
  await evaluate(parseInputs(yamlOf(gpuProfile(), sliced), 'f', ignore), 'default', (text) =>
    warnings.push(text),
  );
  t.match(warnings, [UNLISTED]);
});

t.test('a wildcard passes over the names that ask for memory or cores', async (t) => {
  const requests = {
    'nvidia.com/gpumem': 3000,
    'nvidia.com/gpucores': 25,
    'nvidia.com/gpumem-percentage': 50,
  };
  const charged = async (extendedResources, more = {}) =>
    chargesOf(
      await clusterWith(plainProfile({ extendedResources }), grant('a', { gpu: 5000 })).apply(
        pod('a', 'p', { gpus: 1, requests: { ...requests, ...more } }),
      ),
    );
  t.strictSame(await charged(['nvidia.com/gpu*', 'nvidia.com/mig-*']), { gpu: 1 });
  t.strictSame(await charged(['nvidia.com/*'], { 'nvidia.com/gpu.shared': 2 }), { gpu: 3 });
  t.strictSame(await charged(['nvidia.com/gpumem']), { gpu: 3000 }, 'unless the profile names one');
});

const warningsOf = async (profile, ...hardware) => (await clusterWith(...hardware).apply(profile)).warnings;
const newCard = sliceOf('new', GPU_DRIVER, [
  gpuDevice('gpu-0', H100, {}, { productName: { string: 'B200' } }),
]);

t.test('a model label that no node with the devices has gets a warning', async (t) => {
  const misspelt = gpuProfile({ modelLabel: 'nvidia.com/gpu.prodcut' });
  t.match(await warningsOf(misspelt, ...fleet()), [
    /no node with these devices has the label nvidia.com\/gpu.prodcut/,
  ]);
  t.strictSame(await warningsOf(misspelt), [], 'no nodes yet');
  t.strictSame(await warningsOf(gpuProfile(), ...fleet(), simulatedNode('booting', {}, { [GPU]: 1 })), []);
});

t.test('a DRA device that matches no model gets a warning, if any model has attributes', async (t) => {
  t.match(await warningsOf(gpuProfile(), ...fleet(), newCard), [
    /no model matches the DRA devices with .*productName: "B200"/,
  ]);
  t.strictSame(
    await warningsOf(plainProfile({ models: [{ name: 'one', extendedResource: GPU }] }), newCard),
    [],
  );
});

t.test("a wildcard's resource that no model names gets a warning, if its sibling has one", async (t) => {
  const cut = simulatedNode('cut', { [MODEL_LABEL]: H }, { [GPU]: 1, 'nvidia.com/mig-1g.5gb': 7 });
  for (const extendedResources of [[GPU, 'nvidia.com/mig-*'], ['nvidia.com/*']])
    t.match(await warningsOf(gpuProfile({ extendedResources }), cut), [
      /no model names nvidia.com\/mig-1g.5gb, so/,
    ]);
  const models = gpuProfile().spec.models.filter((one) => !one.extendedResource);
  t.strictSame(await warningsOf(gpuProfile({ models }), cut), []);
});

t.test('a profile with models and no model label has the condition ModelsListed too', async (t) => {
  const models = [{ name: 'h100', attributes: { 'gpu.nvidia.com/productName': 'H100' } }];
  const profile = plainProfile({ models });
  const leader = leaderWith(profile, newCard);
  await leader.reconcile(
    statusController(leader, { inForce: { has: () => true } }, {}, { statusOf() {} }, { statusOf() {} }),
  );
  const { conditions } = leader.cluster.get(refOf(profile)).status;
  t.match(
    conditions.find(({ type }) => type === 'ModelsListed'),
    { status: 'False', message: /"B200"/ },
  );
});
