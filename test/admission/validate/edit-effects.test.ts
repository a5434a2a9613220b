import t from 'tap';
import { admit } from '../../../src/admission/admit.ts';
import { parseReview } from '../../../src/admission/review.ts';
import { gpuProfile, grant, ON_A100, plainProfile, pod, registration } from '../../builders.ts';
import { clusterWith, verdictOf } from '../../cluster.ts';
import { reviewOf } from '../review.ts';

const [H100_MODEL, A100_MODEL] = gpuProfile().spec.models;
const QUEUED = pod('a', 'waiting', { gpus: 9, gates: ['berth.dev/quota'] });
const BOTH = grant('a', { gpu: 4, 'gpu/h100': 2 });

async function warningsOf(stored, edit, operation?) {
  const cluster = clusterWith(gpuProfile(), BOTH, ...stored);
  if (!operation) return (await cluster.apply(edit)).warnings;
  const review = reviewOf(edit);
  Object.assign(review.request, { operation, object: null, oldObject: edit });
  return (await admit('advise', parseReview(review), cluster.admissionDeps, 0)).warnings;
}

t.test('an edit that would cut teams off, or release queued pods, warns', async (t) => {
  const running = pod('a', 'p', { gpus: 3, ...ON_A100 });
  const cases = [
    ['no change', [], gpuProfile(), []],
    [
      'a model loses its limit',
      [],
      gpuProfile({ models: [{ ...H100_MODEL, limited: false }] }),
      [
        'in 1 grant (a), the allowance for gpu/h100 is ignored, as its DeviceProfile does not limit that; the rest still counts',
      ],
    ],
    [
      'a model gains one',
      [],
      gpuProfile({ models: [H100_MODEL, { ...A100_MODEL, limited: true }] }),
      ['this cuts off 1 namespace (a) from gpu/a100: no active grant gives Team a any'],
    ],
    [
      'another consumer pays',
      [],
      gpuProfile({ consumers: [{ kind: 'Department', name: 'research' }] }),
      ['this cuts off 1 namespace (a) from gpu: no active grant gives Department research any'],
    ],
    [
      'the consumer needs a label',
      [],
      gpuProfile({ consumers: [{ kind: 'Team', name: '{{ namespaceObject.metadata.labels.owner }}' }] }),
      ['this cuts off 1 namespace (a) from gpu: spec.consumers[0].name: No such key: owner'],
    ],
    [
      'the same under Warn',
      [],
      gpuProfile({ whenExhausted: 'Warn', consumers: [{ kind: 'Department', name: 'x' }] }),
      [],
    ],
    [
      'a second profile charges the same devices',
      [running],
      plainProfile({}, 'other'),
      [
        'this cuts off 1 namespace (a) from other: no active grant gives Team a any',
        'DeviceProfile gpu also charges nvidia.com/gpu*, so a pod needs room in both gpu and other',
      ],
    ],
    [
      'or does so in other namespaces',
      [],
      plainProfile({ namespaceSelector: { matchLabels: { lab: 'x' } } }, 'other'),
      [],
    ],
    [
      'a grant falls below what is in use',
      [running],
      grant('a', { gpu: 2, 'gpu/h100': 0 }),
      ['this cuts off Team a, gpu from new work: it uses 3, and its limit falls to 2'],
    ],
    [
      'the selector leaves out queued pods',
      [QUEUED],
      gpuProfile({ namespaceSelector: { matchLabels: { x: 'y' } } }),
      ['this releases 1 queued pod, with no limit on gpu'],
    ],
    [
      'their resource is no longer listed',
      [QUEUED],
      gpuProfile({ extendedResources: ['amd.com/gpu'] }),
      ['this releases 1 queued pod, with no limit on gpu'],
    ],
    [
      'an idle team loses all that it had',
      [],
      grant('a', { 'gpu/h100': 2 }),
      ['this cuts off Team a, gpu from new work: it uses 0, and its limit falls to 0'],
    ],
    [
      'a grant misspells a model',
      [],
      grant('a', { gpu: 4, 'gpu/h10': 2 }),
      [
        'the allowance for gpu/h10 is ignored, as its DeviceProfile does not limit that; did you mean "gpu/h100"?',
      ],
    ],
  ];
  for (const [what, stored, edit, expected] of cases)
    t.strictSame(await warningsOf(stored, edit), expected, what);
});

t.test('a deletion that would cut teams off, or release queued pods, warns', async (t) => {
  const cases = [
    [[], gpuProfile(), []],
    [[QUEUED], gpuProfile(), ['this releases 1 queued pod, with no limit on gpu']],
    [
      [registration('maps'), grant('a', { gpu: 4, maps: 1 })],
      registration('maps'),
      [
        /^this cuts off 1 grant \(a\) from their other types too: .* the type "maps"; take it out of them first$/,
      ],
    ],
    [
      [pod('a', 'p', { gpus: 1, ...ON_A100 })],
      BOTH,
      ['this cuts off Team a, gpu from new work: it uses 1, and its limit falls to 0'],
    ],
  ];
  for (const [stored, deleted, expected] of cases)
    t.matchOnly(await warningsOf(stored, deleted, 'DELETE'), expected, deleted.kind);
});

t.test(
  'only an allowance under an existing profile is ignored, and any other unknown type voids its grant',
  async (t) => {
    for (const [type, verdict] of [
      ['gpu/v100', /^ok/],
      ['gpu/memory', /^ok/],
      ['gpus/h100', /^403/],
      ['tpu', /^403/],
    ]) {
      const cluster = clusterWith(gpuProfile(), grant('a', { gpu: 1, [type]: 1 }));
      t.match(verdictOf(await cluster.apply(pod('a', 'p', { gpus: 1, ...ON_A100 }))), verdict, type);
    }
  },
);

t.test('a grant of 0 that starts later warns, with its date', async (t) => {
  const cluster = clusterWith(plainProfile(), grant('*', { gpu: 4 }, { name: 'everyone' }));
  const later = (gpu) => grant('a', { gpu }, { name: `later-${gpu}`, notBefore: '2031-01-01T00:00:00Z' });
  t.strictSame((await cluster.apply(later(2))).warnings, []);
  t.strictSame((await cluster.apply(later(0))).warnings, [
    'from 2031-01-01T00:00:00Z, this replaces the default of Team a, gpu, and does not add to it: its limit falls from 6 to 2',
  ]);
});
