import t from 'tap';
import { draClaim, gpus, pod } from '../../builders.ts';
import { verdictOf } from '../../cluster.ts';
import { call, governed, paired } from '../governed-cluster.ts';

t.test('validation does not trust that mutation ran', async (t) => {
  const annotated = (key, value) => ({ metadata: { annotations: { [`berth.dev/${key}`]: value } } });
  const onA100 = { nodeName: 'a100-1' };
  const only = 'only Berth may set this; remove it';
  const cases = [
    [
      paired(),
      '429 Team a, gpu/h100 has no room, and Berth has yet to steer this request to another model; retry',
    ],
    [paired(onA100), 'ok'],
    [
      paired({ ...onA100, ...annotated('locality', '{}') }),
      `422 metadata.annotations[berth.dev/locality]: ${only}`,
    ],
    [
      paired({ ...onA100, ...annotated('device-locality', '{}') }),
      `422 metadata.annotations[berth.dev/device-locality]: ${only}`,
    ],
    [
      paired({ ...onA100, metadata: { labels: { 'berth.dev/x': 'y' } } }),
      `422 metadata.labels[berth.dev/x]: ${only}`,
    ],
    [
      draClaim('a', 'c', [gpus(8)], annotated('deferred', 'true')),
      `422 metadata.annotations[berth.dev/deferred]: ${only}`,
    ],
    [
      pod('a', 'p', { gpus: 'many' }),
      '400 cannot read this Pod: "many" is not a quantity such as 8, 500m or 80Gi',
    ],
    [pod('unknown', 'p', { gpus: 1 }), '429 waiting for the namespace unknown to appear in its watch; retry'],
  ];
  for (const [object, expected] of cases)
    t.equal(verdictOf(await call(governed(), 'validate', object)), expected);
});
