// An API server in outline, which makes up the objects of a cluster too large for a real one here.
import { json } from 'node:stream/consumers';
import { KINDS } from '../src/api/kinds.ts';
import { DEVICE_CLASSES, DRA_CLAIMS, NAMESPACES, NODES, PODS, SLICES } from '../src/api/resource.ts';
import { allocationsOf } from '../src/controllers/quota-claim-plan.ts';
import { groupPath } from '../src/kube/paths.ts';
import { accountOf, bucketName } from '../src/quota/account.ts';
import { derivedName } from '../src/quota/quota-claim-name.ts';
import {
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  simulatedNode,
  sliceOf,
} from '../src/sandbox/fleet.ts';
import {
  amounts,
  berth,
  container,
  GPU,
  gpuProfile,
  grant,
  namespace,
  pod,
  range,
} from '../test/builders.ts';

const SERVED = [...KINDS, NAMESPACES, PODS, NODES, DRA_CLAIMS, SLICES, DEVICE_CLASSES];
export const BERTH_PATH = '/apis/berth.dev/v1alpha1';
const RECORDS_PATH = `${BERTH_PATH}/usagerecords`;
export const uid = (i) => `00000000-0000-4000-8000-${String(i).padStart(12, '0')}`;
const env = range(40).map((i) => ({ name: `VARIABLE_${i}`, value: `value-of-variable-${i}` }));
const nodeLabels = Object.fromEntries(range(30).map((i) => [`feature.example.com/label-${i}`, 'true']));

const REPLICAS = 10;

/** The labels that a controller of each kind adds to a pod. The last two give every pod a label of its own. */
const CONTROLLER_LABELS = {
  ReplicaSet: ({ hash }) => ({ 'pod-template-hash': hash }),
  StatefulSet: ({ name, hash }, index) => ({
    'apps.kubernetes.io/pod-index': String(index),
    'controller-revision-hash': `${name}-${hash}`,
    'statefulset.kubernetes.io/pod-name': `${name}-${index}`,
  }),
  Job: ({ name, uid }, index) => ({
    'batch.kubernetes.io/controller-uid': uid,
    'batch.kubernetes.io/job-completion-index': String(index),
    'batch.kubernetes.io/job-name': name,
    'controller-uid': uid,
    'job-name': name,
  }),
};

/** The owner and labels of one pod of a workload that a Helm chart made. */
function workloadMetadata(kind, workload, index) {
  const owner = { name: `workload-${workload}`, uid: uid(workload), hash: (36 ** 9 + workload).toString(36) };
  const apiVersion = kind === 'Job' ? 'batch/v1' : 'apps/v1';
  return {
    ownerReferences: [{ apiVersion, kind, name: owner.name, uid: owner.uid, controller: true }],
    labels: {
      'app.kubernetes.io/component': 'worker',
      'app.kubernetes.io/instance': owner.name,
      'app.kubernetes.io/managed-by': 'Helm',
      'app.kubernetes.io/name': `application-${workload % 500}`,
      'app.kubernetes.io/version': `1.${workload % 30}.0`,
      'helm.sh/chart': `application-${workload % 500}-1.${workload % 30}.0`,
      ...CONTROLLER_LABELS[kind](owner, index),
    },
  };
}

/**
 * For each list: how many objects, and how to make one. The first `gpuPods` have a GPU, and a claim. With `owners`,
 * pods are in workloads of those kinds in turn, and have their labels.
 */
export function generated({ pods, gpuPods, nodes, teams, users = 0, owners = [] }) {
  const inWorkload = (i) => {
    const inTeam = Math.floor(i / teams);
    const workload = Math.floor(inTeam / REPLICAS) * teams + (i % teams);
    return workloadMetadata(owners[workload % owners.length], workload, inTeam % REPLICAS);
  };
  const user = (i) => ({ kind: 'User', name: `user-${i % users}@example.org` });
  const team = (i) => `team-${i % teams}`;
  const podName = (i) => `workload-7d9f8c6b5d-${i}`;
  const types = ['gpu', 'gpu/h100'];
  const consumer = (i) => ({ kind: 'Team', name: team(i) });
  const granted = (i) => ({
    conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }],
    allocations: allocationsOf(
      types.flatMap((type) =>
        [...(users ? [user(i)] : []), consumer(i)].map((payer) => ({
          account: accountOf(payer, type),
          amount: 1000n,
        })),
      ),
    ),
  });
  const message = 'counts toward its limits';
  const active = {
    conditions: [{ type: 'Active', status: 'True', reason: 'GrantActive', message, observedGeneration: 1 }],
  };
  const claim = (i) =>
    berth(
      'ResourceClaim',
      derivedName(
        { kind: 'DeviceProfile', name: 'gpu' },
        { kind: 'Pod', namespace: team(i), name: podName(i) },
      ),
      {
        requests: amounts({ gpu: 1, 'gpu/h100': 1 }),
        resourceRef: { kind: 'Pod', name: podName(i), uid: uid(i) },
      },
      {
        namespace: team(i),
        labels: { 'berth.dev/auto-created': 'true' },
        annotations: { 'berth.dev/source': 'DeviceProfile/gpu' },
      },
    );
  const device = (i, j) =>
    gpuDevice(
      `gpu-${j}`,
      H100,
      { root: j, numa: j >> 2 },
      {
        uuid: { string: `GPU-${uid(i * 8 + j)}` },
        driverVersion: { version: '580.126.9' },
        architecture: { string: 'Hopper' },
      },
    );
  return {
    '/api/v1/pods': [
      pods,
      (i) => ({
        ...pod(team(i), podName(i), {
          nodeName: `node-${i % nodes}`,
          metadata: {
            ...(users && { annotations: { 'berth.dev/workload': JSON.stringify({ user: user(i).name }) } }),
            ...(owners.length > 0 && inWorkload(i)),
          },
          containers: [
            container('main', { cpu: '1', memory: '1Gi', ...(i < gpuPods && { [GPU]: '1' }) }, { env }),
          ],
        }),
        status: { podIPs: [{ ip: `10.${i >> 16}.${(i >> 8) % 256}.${i % 256}` }] },
      }),
    ],
    '/api/v1/nodes': [
      nodes,
      (i) => simulatedNode(`node-${i}`, { ...labelsOf(H100), ...nodeLabels }, { [GPU]: 8 }),
    ],
    '/api/v1/namespaces': [teams, (i) => namespace(team(i))],
    '/apis/resource.k8s.io/v1/resourceslices': [
      nodes,
      (i) =>
        sliceOf(
          `node-${i}`,
          GPU_DRIVER,
          range(8).map((j) => device(i, j)),
        ),
    ],
    '/apis/resource.k8s.io/v1/deviceclasses': [3, (i) => deviceClasses()[i]],
    [`${BERTH_PATH}/deviceprofiles`]: [1, () => gpuProfile()],
    [`${BERTH_PATH}/resourcegrants`]: [
      teams,
      (i) => ({ ...grant(team(i), { gpu: 100, 'gpu/h100': 100 }), status: active }),
    ],
    [`${BERTH_PATH}/resourceclaims`]: [gpuPods, (i) => ({ ...claim(i), status: granted(i) })],
    [`${BERTH_PATH}/allowancebuckets`]: [
      2 * (teams + users),
      (i) => {
        const payer = i < 2 * teams ? consumer(i >> 1) : user((i >> 1) - teams);
        return berth('AllowanceBucket', bucketName(accountOf(payer, types[i % 2])), {
          consumer: payer,
          resourceType: types[i % 2],
        });
      },
    ],
  };
}

const LISTED = 1_000_000;

/** A list that is `null` is not served. The first watch of pods changes a fifth of them. `expire` makes Berth list them again. */
export class GeneratedCluster {
  readonly lists;
  /** How many times Berth has read all that it was sent of pods, and come back for more. */
  caughtUp = 0;

  readonly writes = {};
  readonly #written = new Map();
  #version = 2 * LISTED;
  #podWatch;
  #isReading = false;
  /** The open watch of the progress record. */
  #progressWatch;

  constructor(lists) {
    this.lists = lists;
  }

  expire() {
    this.#podWatch.end(`${JSON.stringify({ type: 'ERROR', object: { code: 410, message: 'too old' } })}\n`);
  }

  answer = async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'https://generated');
    const send = (body) => response.setHeader('content-type', 'application/json').end(JSON.stringify(body));
    if (request.method !== 'GET') return send(this.#write(request.method, pathname, await json(request)));
    if (this.lists[pathname] === null) return response.writeHead(404).end('{}');
    if (searchParams.has('watch')) return this.#watch(pathname, searchParams, response);
    if (searchParams.has('limit')) return send(this.#page(pathname, searchParams));
    const resources = SERVED.filter((kind) => groupPath(kind) === pathname).map(
      ({ plural, kind, namespaced }) => ({ name: plural, kind, namespaced }),
    );
    const found = resources.length > 0 ? { resources } : this.#written.get(pathname);
    response.statusCode = found ? 200 : 404;
    send(found ?? { message: 'not found' });
  };

  #object(path, i, version = i + 1) {
    const object = this.lists[path][1](i);
    return {
      ...object,
      metadata: { ...object.metadata, uid: uid(i), generation: 1, resourceVersion: String(version) },
    };
  }

  #page(path, query) {
    if (!this.lists[path])
      return { metadata: { resourceVersion: String(this.#version) }, items: this.#writtenOf(path, query) };
    const [count] = this.lists[path];
    const start = Number(query.get('continue'));
    const end = Math.min(count, start + Number(query.get('limit')));
    return {
      metadata: { resourceVersion: String(LISTED), continue: end < count ? String(end) : undefined },
      items: range(end - start).map((i) => this.#object(path, start + i)),
    };
  }

  /** Only records are read back. */
  #writtenOf(path, query) {
    const month = query.get('labelSelector')?.split('=')[1] ?? (query.has('fieldSelector') ? 'progress' : '');
    return path === RECORDS_PATH
      ? [...this.#written].flatMap(([at, object]) => (at.startsWith(`${path}/${month}`) ? object : []))
      : [];
  }

  #watch(path, query, response) {
    response.flushHeaders();
    const timer = setTimeout(() => response.end(), Number(query.get('timeoutSeconds')) * 1000);
    response.on('close', () => clearTimeout(timer));
    if (path === RECORDS_PATH) this.#progressWatch = response;
    if (path !== '/api/v1/pods') return;
    if (query.get('resourceVersion') !== String(LISTED)) {
      this.#podWatch = response;
      if (this.#isReading) this.caughtUp++;
      this.#isReading = false;
      return;
    }
    this.#isReading = true;
    const events = range(this.lists[path][0] / 5).map((i) => ({
      type: 'MODIFIED',
      object: this.#object(path, i, LISTED + 1 + i),
    }));
    response.end(events.map((event) => `${JSON.stringify(event)}\n`).join(''));
  }

  #write(method, path, object) {
    if (object.kind?.endsWith('Review')) return { status: { allowed: true } };
    this.writes[object.kind] = (this.writes[object.kind] ?? 0) + 1;
    const stored = {
      ...object,
      metadata: { uid: uid(this.#version), ...object.metadata, resourceVersion: String(++this.#version) },
    };
    if (method !== 'PATCH')
      this.#written.set(
        method === 'POST' ? `${path}/${stored.metadata.name}` : path.replace(/\/status$/, ''),
        stored,
      );
    if (stored.metadata.name === 'progress')
      this.#progressWatch?.write(`${JSON.stringify({ type: 'MODIFIED', object: stored })}\n`);
    return stored;
  }
}
