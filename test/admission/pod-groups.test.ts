// Kubernetes' own PodGroup, written from the types of 1.37. Its pods share one DRA claim, which the PodGroup owns.
import t from 'tap';
import { claimFrom } from '../../src/offline/check/made-objects.ts';
import { deviceClasses, H100, pairedSlices } from '../../src/sandbox/fleet.ts';
import {
  draTemplate,
  gpus,
  grant,
  localityPolicy,
  namespace,
  nicProfile,
  nics,
  plainProfile,
  pod,
} from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { check, summary, yamlOf } from '../offline/check-text.ts';
import { queueWith } from '../queue/in-memory-queue.ts';

const REQUESTS = [gpus(4), nics(4)];
const podGroup = {
  apiVersion: 'scheduling.k8s.io/v1beta1',
  kind: 'PodGroup',
  metadata: { namespace: 'a', name: 'ring', uid: 'ring' },
  spec: { resourceClaims: [{ name: 't', resourceClaimTemplateName: 't' }] },
};
const template = draTemplate('a', 't', REQUESTS);
const sharedClaim = claimFrom(template, podGroup, 't');
const ofRing = (name, spec = {}) =>
  pod('a', name, { templates: ['t'], schedulingGroup: { podGroupName: 'ring' }, ...spec });
const setUp = (profile = {}, policy = {}) => [
  plainProfile(profile),
  nicProfile(),
  localityPolicy({ mode: 'Require', ...policy }),
  grant('a', { gpu: 4 }),
  ...deviceClasses(),
  ...pairedSlices('node', H100, 8),
  template,
];
const podGroups = ['ring', 'other'].map((name) => ({
  ...podGroup,
  metadata: { namespace: 'a', name, uid: name },
}));

t.test("a PodGroup's DRA claim is charged once and paired, and its pods are free", async (t) => {
  for (const policy of [
    {},
    { matchConditions: [{ name: 'named', expression: 'has(trigger.metadata.name)' }] },
  ]) {
    const cluster = clusterWith(...podGroups, ...setUp({}, policy));
    t.equal((await cluster.apply(sharedClaim)).object.spec.devices.requests.length, 8);
    for (const name of ['p', 'q']) t.equal(verdictOf(await cluster.apply(ofRing(name))), 'ok');
    t.equal(cluster.used(), 4);
    t.match(
      verdictOf(await cluster.apply(ofRing('other', { schedulingGroup: { podGroupName: 'other' } }))),
      /^403 exceeded quota/,
    );
  }
});

t.test(
  'Require refuses pods whose shared DRA claim is not aligned, or has lost a request that they name',
  async (t) => {
    t.match(
      verdictOf(await clusterWith(...podGroups, ...setUp(), sharedClaim).apply(ofRing('p'))),
      /^422 .*DRA claim ring-t: /,
    );
    const cluster = clusterWith(...podGroups, ...setUp());
    await cluster.apply(sharedClaim);
    const containers = [{ name: 'c', resources: { claims: [{ name: 't', request: 'gpu' }] } }];
    t.match(
      verdictOf(await cluster.apply(ofRing('p', { containers }))),
      /a container names its request gpu, which splitting has renamed/,
    );
  },
);

t.test('a pod that is older than the shared DRA claim does not wait for one of its own', async (t) => {
  const queue = queueWith(...podGroups, ...setUp({ whenExhausted: 'Queue' }));
  await queue.add(ofRing('early'));
  await queue.settle();
  t.strictSame(queue.waiting(), ['early']);
  await queue.add(sharedClaim, ofRing('late'));
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test("berth check makes a PodGroup's DRA claim as Kubernetes would", async (t) => {
  const results = await check(yamlOf(namespace('a'), ...setUp(), podGroup, ofRing('p'), ofRing('q')));
  t.strictSame(summary(results), ['ring admitted', 'ring-t admitted 4', 'p admitted', 'q admitted']);
});

t.test("a PodGroup's claim from another template does not stand in for a pod's own", async (t) => {
  const small = draTemplate('a', 'small', [nics(1)]);
  const cluster = clusterWith(...podGroups, ...setUp(), claimFrom(small, podGroup, 't'));
  const { object } = await cluster.apply(ofRing('p'));
  t.match(object.metadata.annotations['berth.dev/locality'], '"devices":{"gpu":4,"nic":4}');
  t.equal((await cluster.apply(claimFrom(template, object, 't'))).object.spec.devices.requests.length, 8);
  cluster.store(draTemplate('a', 't', [gpus('All'), nics(2)]));
  t.match(verdictOf(await cluster.apply(ofRing('q'))), /^422 .*asks for All/);

  const other = {
    ...podGroup,
    spec: { resourceClaims: [{ name: 't', resourceClaimTemplateName: 'small' }] },
  };
  const results = await check(yamlOf(namespace('a'), ...setUp(), small, other, ofRing('p')));
  t.equal(summary(results).at(-1), 'p-t admitted 4');
});

t.test("a pod's DRA claim is paired from its own devices, whatever its template has become", async (t) => {
  const cluster = clusterWith(...podGroups, ...setUp());
  const { object } = await cluster.apply(pod('a', 'p', { templates: ['t'] }));
  cluster.store(draTemplate('a', 't', [nics(1)]));
  t.equal((await cluster.apply(claimFrom(template, object, 't'))).object.spec.devices.requests.length, 8);
});

t.test(
  "Require refuses a PodGroup's claim that cannot be aligned, as its pods may be admitted already",
  async (t) => {
    const claim = claimFrom(draTemplate('a', 't', [gpus('All'), nics(2)]), podGroup, 't');
    const verdict = async (mode) =>
      verdictOf(await clusterWith(...podGroups, ...setUp({ quota: 'None' }, { mode })).apply(claim));
    t.match(
      await verdict('Require'),
      /^422 .*this DRA claim would not be aligned: the request gpu asks for All/,
    );
    t.equal(await verdict('Prefer'), 'ok');
  },
);
