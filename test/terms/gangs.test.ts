// Kubernetes' PodGroup and a Job's `scheduling`, written from the types of 1.36 and 1.37.
import t from 'tap';
import { POD_GROUP_VERSIONS } from '../../src/api/pod-group.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { deviceClasses } from '../../src/sandbox/fleet.ts';
import {
  draTemplate,
  gpus,
  grant,
  inGroup,
  namespace,
  plainProfile,
  pod,
  range,
  workloadPolicy,
} from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { check, custom, mistakesOf, summary, templateOf, yamlOf } from '../offline/check-text.ts';
import { queueWith } from '../queue/in-memory-queue.ts';
import { node, placementOf, placingOn } from '../queue/placing.ts';

const gang = (minCount?) => ({ schedulingPolicy: { gang: { minCount } } });
const BASIC = { schedulingPolicy: { basic: {} } };
const TOPOLOGY = { schedulingConstraints: { topology: [{ key: 'rack' }] } };
const podGroup = (spec) => ({
  apiVersion: 'scheduling.k8s.io/v1beta1',
  kind: 'PodGroup',
  metadata: { namespace: 'a', name: 'ring', uid: 'uid' },
  spec,
});
const IN_RING = { schedulingGroup: { podGroupName: 'ring' } };
const ofRing = (name, more = {}) => pod('a', name, { gpus: 1, ...IN_RING, ...more });
const ring = (count) => range(count).map((i) => ofRing(`p${i}`));
const budget = (gpu) => [plainProfile(), grant('a', { gpu })];
const termsIn = ({ object }) => JSON.parse(object.metadata.annotations?.['berth.dev/workload'] ?? '{}');
const GANG_OF_FOUR = { kind: 'PodGroup.scheduling.k8s.io', name: 'ring', instance: 'uid', size: 4 };

t.test('a gang is released whole or not at all, and its further pods one at a time', async (t) => {
  const queue = queueWith(...budget(3), podGroup(gang(4)));
  await queue.add(...ring(6));
  await queue.settle();
  t.equal(queue.waiting().length, 6);
  queue.cluster.store(grant('a', { gpu: 5 }));
  await queue.settle();
  t.strictSame(queue.waiting(), ['p5']);
});

t.test(
  "a gang comes after a pod's own labels and before a policy, and a basic PodGroup is no group",
  async (t) => {
    const groupOf = async (object, ...more) =>
      termsIn(await clusterWith(...budget(4), ...more).apply(object)).group;
    t.strictSame(
      await groupOf(ofRing('p'), podGroup(gang(4)), workloadPolicy('all', { together: true })),
      GANG_OF_FOUR,
    );
    t.has(await groupOf(ofRing('p', { metadata: inGroup('g', 8) }), podGroup(gang(4))), {
      name: 'g',
      size: 8,
    });
    t.equal(await groupOf(ofRing('p'), podGroup(BASIC)), undefined);
  },
);

t.test('a PodGroup is found in whichever version is served', async (t) => {
  t.has(POD_GROUP_VERSIONS, [{ version: 'v1beta1' }, { version: 'v1alpha2' }]);
  for (const served of POD_GROUP_VERSIONS) {
    const cluster = clusterWith(...budget(4));
    cluster.admissionDeps.apiReader.get = async (resource) =>
      resource === served ? podGroup(gang(4)) : undefined;
    t.strictSame(termsIn(await cluster.apply(ofRing('p'))).group, GANG_OF_FOUR, served.version);
  }
});

t.test('a pod that uses devices is refused while its PodGroup cannot be read', async (t) => {
  const cluster = clusterWith(...budget(4));
  const refused = '422 spec.schedulingGroup.podGroupName: the PodGroup ring';
  t.equal(
    verdictOf(await cluster.apply(ofRing('p'))),
    `${refused} does not exist, so Berth cannot tell how many pods must start together; create it before its pods`,
  );
  t.equal(verdictOf(await cluster.apply(pod('a', 'cpu', IN_RING))), 'ok');
  cluster.admissionDeps.apiReader.get = () =>
    Promise.reject(
      new ApiError(
        { verb: 'get', group: 'scheduling.k8s.io', resource: 'podgroups' },
        403,
        'User "berth" cannot get resource "podgroups"',
      ),
    );
  t.match(verdictOf(await cluster.apply(ofRing('p'))), `${refused} cannot be read: Berth is `);
});

t.test('a gang takes no other minimum', async (t) => {
  const metadata = { annotations: { 'berth.dev/group-min-size': '2' } };
  t.match(
    verdictOf(await clusterWith(...budget(4), podGroup(gang(4))).apply(ofRing('p', { metadata }))),
    /^422 .*whose minimum is its PodGroup's minCount/,
  );
});

t.test('Berth chooses no node for the pods of a PodGroup that has a topology', async (t) => {
  for (const [spec, expected] of [
    [gang(2), 'n'],
    [{ ...gang(2), ...TOPOLOGY }, undefined],
    [{ ...BASIC, ...TOPOLOGY }, undefined],
  ]) {
    const queue = placingOn(node('n'), podGroup(spec));
    await queue.add(...ring(2));
    await queue.settle();
    t.strictSame([queue.waiting(), placementOf(queue.get('p0')).node], [[], expected]);
  }
});

const jobWith = (scheduling, pods = { gpus: 1 }) =>
  custom('batch/v1 Job', {
    parallelism: 4,
    scheduling,
    template: templateOf({ restartPolicy: 'Never', ...pods }),
  });
const checked = (gpu, ...objects) =>
  check(
    yamlOf(namespace('a'), ...budget(gpu), ...deviceClasses(), draTemplate('a', 't', [gpus(2)]), ...objects),
  );
const podsIn = (results) =>
  results
    .filter(({ kind }) => kind === 'Pod')
    .map(({ verdict }) => verdict)
    .join(' ');

t.test("check and the warnings go by a Job's gang", async (t) => {
  const shortage = 'Team a, gpu: requested 4, used 0, limited 3';
  const never = `4 of the 4 pods of Job w will wait in the queue until there is room for them all: ${shortage}; that is more than the limit, so ask for less or raise the grant`;
  for (const [objects, pods, warning] of [
    [[jobWith(gang())], 'queued queued queued queued', never],
    [[podGroup(gang(4)), jobWith(undefined, { gpus: 1, ...IN_RING })], 'queued queued queued queued', never],
    [
      [jobWith(gang(2))],
      'admitted admitted admitted queued',
      `1 of the 4 pods of Job w will wait in the queue, and the rest start without them: ${shortage}`,
    ],
    [[jobWith(BASIC)], 'admitted admitted admitted refused', '1 of the 4 pods of Job w will be refused'],
    [
      [jobWith(undefined, { gpus: 1, ...IN_RING })],
      'refused refused refused refused',
      'its pods will be refused: spec.template.spec.schedulingGroup',
    ],
  ]) {
    const results = await checked(3, ...objects);
    t.equal(podsIn(results), pods);
    t.match(results.find(({ kind }) => kind === 'Job.batch').warnings, { length: 1, 0: warning });
  }
});

t.test("a Job's shared DRA claim counts once", async (t) => {
  const resourceClaims = [{ name: 't', resourceClaimTemplateName: 't' }];
  const job = jobWith({ ...gang(), resourceClaims }, { templates: ['t'] });
  const results = await checked(2, job);
  t.strictSame(summary(results), [
    'w admitted',
    'w admitted',
    'w-t admitted 2',
    ...range(4).map((i) => `w-${i} admitted`),
  ]);
  t.strictSame(
    results.flatMap(({ warnings }) => warnings),
    [],
  );
  t.match((await checked(1, job))[0].warnings, ['requested 2, used 0, limited 1']);
});

t.test('check names a minCount that is not a positive number', async (t) => {
  for (const object of [jobWith(gang('4')), podGroup(gang(0))])
    t.match(await mistakesOf(yamlOf(object)), { length: 1, 0: 'schedulingPolicy.gang.minCount' });
});

t.test('a gang does not wait for its pods that have no devices', async (t) => {
  const queue = queueWith(...budget(4), podGroup(gang(3)));
  await queue.add(...ring(2));
  await queue.settle();
  t.strictSame(queue.waiting(), ['p0', 'p1']);
  await queue.add(pod('a', 'launcher', IN_RING));
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('a gang takes further pods after its minCount has changed', async (t) => {
  const queue = queueWith(...budget(4), podGroup(gang(2)));
  await queue.add(...ring(2));
  await queue.settle();
  queue.cluster.store(podGroup(gang(3)));
  await queue.add(ofRing('more'));
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});
