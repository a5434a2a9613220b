// The oldest supported release, which lacks resource.k8s.io/v1.
import t from 'tap';
import { gpuProfile, pod } from '../test/builders.ts';
import { testScenarios } from './chainsaw/scenarios.ts';
import { World } from './world.ts';

const world = await World.start(t, { version: '1.33.4' });
t.jobs = 4;
testScenarios(t, world, ', on Kubernetes 1.33');

t.test('without DRA the rest of a profile works, and Berth says once that DRA is off', async (t) => {
  await world.enforce(gpuProfile());
  const ns = await world.team('old', { gpu: 1 });
  await world.mustCreate(pod(ns, 'a', { gpus: 1 }));
  t.match(await world.nodeOf(pod(ns, 'a')), /a100/);
  t.equal((await world.create(pod(ns, 'b', { gpus: 1 }))).code, 403);
  t.equal(world.sandbox.replicas[0].process.log.match(/DRA is off/g).length, 1);
  t.match(await world.berth(['doctor']), { code: 0, stdout: 'Kubernetes 1.33 is within' });
});
