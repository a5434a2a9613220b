import t from 'tap';
import { boundPod, endOf, nextStatusOf } from '../../src/sandbox/simulated-pod.ts';

const START = '2030-01-01T00:00:00Z';
const after = (seconds) => Date.parse(START) + seconds * 1000;

const podWith = ({ limit, sleep, image = 'app', status = { phase: 'Running', startTime: START } }) =>
  boundPod.parse({
    metadata: { name: 'p' },
    spec: {
      nodeName: 'n',
      restartPolicy: 'Never',
      activeDeadlineSeconds: limit,
      containers: [{ name: 'c', image, command: sleep ? ['sleep', String(sleep)] : [], resources: {} }],
    },
    status,
  });

t.test('a pod gets its startTime once, even if its image cannot be pulled', async (t) => {
  for (const image of ['app', 'registry.invalid/app']) {
    t.equal(nextStatusOf(podWith({ image, status: { phase: 'Pending' } }), after(0.5)).startTime, START);
    const started = podWith({ image, status: { phase: 'Pending', startTime: START } });
    t.equal(nextStatusOf(started, after(9)).startTime, START);
  }
});

t.test('a pod ends at its time limit or when its command exits, whichever is first', async (t) => {
  const late = ['Failed', 'DeadlineExceeded'];
  const pulling = { phase: 'Pending', startTime: START, containerStatuses: [{ image: 'r.invalid/a' }] };
  for (const [what, options, seconds, expected, runningSince] of [
    ['a limit', { limit: 60 }, 60, late, after(1)],
    ['a limit before the exit', { limit: 60, sleep: 90 }, 60, late, after(1)],
    ['an exit before the limit', { limit: 60, sleep: 30 }, 31, ['Succeeded', undefined], after(1)],
    ['a limit while it pulls', { limit: 60, sleep: 30, image: 'r.invalid/a', status: pulling }, 60, late],
  ]) {
    const pod = podWith(options);
    t.equal(endOf(pod, runningSince).at, after(seconds), what);
    t.equal(nextStatusOf(pod, after(seconds) - 1, runningSince), undefined, what);
    const { phase, reason } = nextStatusOf(pod, after(seconds), runningSince);
    t.strictSame([phase, reason], expected, what);
  }
});

t.test('a pod that has failed does not succeed when its command would have exited', async (t) => {
  const pod = podWith({ limit: 60, sleep: 90, status: { phase: 'Failed', startTime: START } });
  t.strictSame([endOf(pod, after(0)), nextStatusOf(pod, after(100), after(0))], [undefined, undefined]);
});
