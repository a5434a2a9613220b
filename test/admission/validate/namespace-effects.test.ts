import t from 'tap';
import { berth, GPU, namespace, nicProfile, plainProfile, pod } from '../../builders.ts';
import { clusterWith, verdictOf } from '../../cluster.ts';

const inLab = { namespaceSelector: { matchLabels: { lab: 'yes' } } };
const gpu = (spec = {}, name = 'gpu') =>
  berth('DeviceProfile', name, {
    namespaceSelector: plainProfile().spec.namespaceSelector,
    extendedResources: [GPU],
    ...spec,
  });
const LEAVES = 'this takes the namespace a out of DeviceProfile gpu, so its use of';
const unlimited = (devices = GPU, more = '') =>
  `${LEAVES} ${devices} becomes unlimited${more}; to shut a team out, keep the labels and make a grant of 0 its only one`;

t.test('a change of labels that takes a namespace out of a profile warns, and is admitted', async (t) => {
  const dra = { deviceClasses: ['gpus'], drivers: ['gpu.nvidia.com'] };
  const optOut = { matchExpressions: [{ key: 'lab', operator: 'DoesNotExist' }] };
  const cases = [
    ['the label is taken off', [gpu()], {}, [unlimited()]],
    [
      'its value changes',
      [gpu({ namespaceSelector: { matchLabels: { team: 'a' } } })],
      { team: 'b' },
      [unlimited()],
    ],
    ['one that opts out is added', [gpu({ namespaceSelector: optOut })], { lab: 'yes' }, [unlimited()]],
    [
      'it has a queued pod',
      [gpu(), pod('a', 'p', { gpus: 9, gates: ['berth.dev/quota'] })],
      {},
      [unlimited(GPU, ', which releases 1 queued pod')],
    ],
    [
      'the profile only warns',
      [gpu({ whenExhausted: 'Warn' })],
      {},
      [`${LEAVES} ${GPU} is no longer counted`],
    ],
    ['it goes to another team', [gpu()], { team: 'b' }, []],
    ['the profile has no selector', [gpu({ namespaceSelector: undefined })], {}, []],
    ['or no quota', [gpu({ quota: 'None' })], {}, []],
    [
      'another profile takes over',
      [gpu(dra), gpu({ ...inLab, drivers: dra.drivers }, 'lab')],
      { lab: 'yes' },
      [],
    ],
    ['but only some devices', [gpu(dra), gpu(inLab, 'lab')], { lab: 'yes' }, [unlimited('gpus')]],
    ['or other devices', [gpu(), nicProfile(inLab)], { lab: 'yes' }, [unlimited()]],
    [
      'or only warns',
      [gpu(), gpu({ ...inLab, whenExhausted: 'Warn' }, 'lab')],
      { lab: 'yes' },
      [unlimited()],
    ],
  ];
  for (const [what, stored, labels, expected] of cases) {
    const result = await clusterWith(...stored).apply(namespace('a', labels));
    t.strictSame([verdictOf(result), result.warnings], ['ok', expected], what);
  }
});

t.test('a namespace that was never governed has nothing to leave', async (t) => {
  const cluster = clusterWith(gpu(), namespace('kube-system'));
  for (const name of ['kube-system', 'new'])
    t.strictSame((await cluster.apply(namespace(name, {}))).warnings, [], name);
});
