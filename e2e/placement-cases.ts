// Seeded cases for comparing Berth's check of nodes with the scheduler's filters. A case is a few nodes of its own, what
// runs on them, and one pod to place. That pod fits until a feature is added, so a lone feature decides its case.
import { NUMA_NODE, PCIE_ROOT } from '../src/api/dra.ts';
import {
  A100,
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  NIC_DRIVER,
  nicDevice,
  simulatedNode,
  sliceOf,
} from '../src/sandbox/fleet.ts';
import {
  container,
  draClaim,
  GPU,
  gpus,
  IS_A100,
  IS_H100,
  namespace,
  nics,
  pod,
  range,
} from '../test/builders.ts';
import { generator } from '../src/api/random.ts';

const HOSTNAME = 'kubernetes.io/hostname';
const ZONE = 'topology.kubernetes.io/zone';
const FPGA = 'example.com/fpga';
/** A label that is always the node's name, which its hostname need not be. */
export const NODE_LABEL = 'example.com/node';

/** The pod to place is in `own`, or for pairing in a namespace whose `align` names a LocalityPolicy. */
const NAMESPACES = {
  own: { team: 'a', tier: 'gold' },
  pcie: { team: 'a', tier: 'gold', align: 'pcie' },
  numa: { team: 'a', tier: 'gold', align: 'numa' },
  either: { team: 'a', tier: 'gold', align: 'either' },
  other: { team: 'b', tier: 'silver' },
  ungoverned: { tier: 'gold' },
};

const OVERHEADS = ['250m', '1', '2'];

/** What every case takes for granted. */
export const COMMON = [
  ...Object.entries(NAMESPACES).map(([name, labels]) => namespace(name, labels)),
  ...deviceClasses(),
  ...OVERHEADS.map((cpu) => ({
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    metadata: { name: `overhead-${cpu}` },
    handler: 'vm',
    overhead: { podFixed: { cpu } },
  })),
  {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'local' },
    provisioner: 'kubernetes.io/no-provisioner',
    volumeBindingMode: 'WaitForFirstConsumer',
  },
];

export class Case {
  /** The nodes that the pod may use. Any others are only their neighbours. */
  candidates;
  nodes;
  /** Each is bound, and may have a `status` to be given, or be `terminating`. */
  residents = [];
  slices = [];
  volumes = [];
  volumeClaims = [];
  /** DRA claims that have a `status` to be given. */
  allocated = [];
  /** The `devices` of the pod's ResourceClaimTemplate, if it has one. */
  devices;
  features = [];

  constructor(
    readonly name,
    seed,
    readonly random = generator(seed),
  ) {
    this.nodes = range(this.pick([1, 1, 2, 3])).map((i) => this.#node(`${name}-${i}`));
    this.candidates = this.chance(0.5) ? this.nodes.slice(0, 1) : this.nodes;
    for (const { metadata } of this.candidates) metadata.labels.case = name;
    this.pod = pod('own', name, { gpus: 1, nodeSelector: { case: name }, metadata: { labels: {} } });
  }

  chance = (odds) => this.random() < odds;
  pick = (values) => values[Math.floor(this.random() * values.length)];
  between = (least, most) => least + Math.floor(this.random() * (most - least + 1));
  some = (values) => values.filter(() => this.chance(0.5));
  times = (least, most, make) => range(this.between(least, most)).map(make);

  #node(name) {
    const node = simulatedNode(name, {}, { [GPU]: 8 });
    // Without the sandbox's label it has no kubelet, so a deleted pod stays.
    node.metadata.labels = {
      [NODE_LABEL]: name,
      [HOSTNAME]: this.chance(0.8) ? name : `host-${name}`,
      ...(this.chance(0.9) && { [ZONE]: `${this.name}-${this.pick(['x', 'x', 'y'])}` }),
    };
    return { ...node, spec: { taints: [] } };
  }

  /** Adds a node without devices, whose pods count for a zone all the same. */
  neighbour() {
    const node = this.#node(`${this.name}-neighbour`);
    this.offer(node, GPU, undefined);
    this.nodes = [...this.nodes, node];
    return node;
  }

  /** The node has this much of a resource. */
  offer(node, resource, amount) {
    node.status.capacity[resource] = node.status.allocatable[resource] = amount?.toString();
  }

  /** The pod's main container asks for this much. */
  ask(resource, amount) {
    const { requests, limits } = this.pod.spec.containers[0].resources;
    requests[resource] = limits[resource] = amount?.toString();
  }

  /** Binds a pod to a node. The options are those of `pod`. */
  reside(node, { ns = this.pick(['own', 'other']), status, terminating, ...options } = {}) {
    const name = `${this.name}-resident-${this.residents.length}`;
    const object = pod(ns, name, { nodeName: node.metadata.name, ...options });
    this.residents.push({ object, status, terminating });
  }

  add(field, ...items) {
    this.pod.spec[field] = [...(this.pod.spec[field] ?? []), ...items];
  }

  affinity(more) {
    this.pod.spec.affinity = { ...this.pod.spec.affinity, ...more };
  }

  /** Gives the pod a volume, from a claim that may yet be made. */
  mount() {
    const name = `${this.name}-volume-${this.pod.spec.volumes?.length ?? 0}`;
    this.add('volumes', { name, persistentVolumeClaim: { claimName: name } });
    return name;
  }

  /** A volume that only these nodes can reach, and its claim. */
  volume(name, nodeSelectorTerms, { isBound }) {
    const common = { accessModes: ['ReadWriteOnce'], storageClassName: isBound ? '' : 'local' };
    const { namespace } = this.pod.metadata;
    this.volumes.push({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name, labels: { volume: name } },
      spec: {
        ...common,
        capacity: { storage: '1Gi' },
        csi: { driver: 'example.com', volumeHandle: name },
        nodeAffinity: nodeSelectorTerms && { required: { nodeSelectorTerms } },
      },
    });
    this.volumeClaims.push({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { namespace, name },
      spec: {
        ...common,
        resources: { requests: { storage: '1Gi' } },
        ...(isBound ? { volumeName: name } : { selector: { matchLabels: { volume: name } } }),
      },
    });
  }

  /** Publishes a node's devices of one driver. Each is already allocated with these odds. */
  publish(node, driver, devices, oddsTaken) {
    const pool = node.metadata.name;
    this.slices.push(sliceOf(pool, driver, devices));
    const taken = devices.filter(() => this.chance(oddsTaken));
    if (taken.length === 0) return;
    const request = (driver === GPU_DRIVER ? gpus : nics)(taken.length);
    const results = taken.map(({ name }) => ({ request: request.name, driver, pool, device: name }));
    this.allocated.push({
      object: draClaim(this.pick(['other', 'ungoverned']), `${pool}-${request.name}`, [request]),
      status: { allocation: { devices: { results } } },
    });
  }

  /** The pod asks DRA for its devices, in place of a device plugin. */
  claim(devices) {
    this.ask(GPU, undefined);
    this.devices = devices;
    this.add('resourceClaims', { name: 'devices', resourceClaimTemplateName: this.name });
  }
}

const required = (terms) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });

/** Nodes have 4 to 6 units of a resource, of which 1 to 3 are taken. The pod asks for 2 to 4. */
const scarce =
  (resource, inUnits = String, resident = () => ({})) =>
  (c) => {
    for (const node of c.candidates) {
      c.offer(node, resource, inUnits(c.between(4, 6)));
      c.reside(node, { requests: { [resource]: inUnits(c.between(1, 3)) }, ...resident(c) });
    }
    c.ask(resource, inUnits(c.between(2, 4)));
  };

/** Either the pod or a resident of each node gets `shape`, which asks for CPU in some roundabout way. */
const cpuThrough = (shape) => (c) => {
  const isOnPod = c.chance(0.5);
  for (const node of c.candidates) {
    c.offer(node, 'cpu', c.pick(['3', '3500m', '4', '5']));
    c.reside(node, { requests: { cpu: '1' }, ...(!isOnPod && shape(c)) });
  }
  c.ask('cpu', '1');
  if (isOnPod) Object.assign(c.pod.spec, shape(c));
};

const sidecar = (name, requests, more = {}) =>
  container(name, requests, { restartPolicy: 'Always', ...more });

function labelNodes(c) {
  for (const { metadata } of c.nodes) {
    if (c.chance(0.8)) metadata.labels.disk ??= c.pick(['ssd', 'hdd']);
    if (c.chance(0.8)) metadata.labels.generation ??= c.pick(['1', '2', '3', 'new']);
  }
}

function nodeTerm(c) {
  const matchFields = [
    { key: 'metadata.name', operator: c.pick(['In', 'NotIn']), values: [c.pick(c.nodes).metadata.name] },
  ];
  return c.pick([
    () => ({ matchExpressions: c.times(1, 2, () => nodeRequirement(c)) }),
    () => ({ matchExpressions: [nodeRequirement(c)] }),
    () => ({ matchExpressions: [nodeRequirement(c)], matchFields }),
    () => ({ matchFields }),
    () => ({}),
  ])();
}

const nodeRequirement = (c) =>
  c.pick([
    { key: 'disk', operator: c.pick(['In', 'NotIn']), values: [c.pick(['ssd', 'hdd'])] },
    { key: 'disk', operator: c.pick(['Exists', 'DoesNotExist']) },
    { key: 'generation', operator: c.pick(['Gt', 'Lt']), values: ['2'] },
    { key: ZONE, operator: 'In', values: [`${c.name}-x`] },
  ]);

/** `vary` gives what may differ between the pod's port and a resident's. */
const hostPorts = (vary) => (c) => {
  const spec = () => {
    const { hostNetwork, place = 'containers', ...port } = { hostPort: 80, ...vary(c) };
    const ports = [hostNetwork ? { containerPort: port.hostPort } : { containerPort: 1, ...port }];
    const make = place === 'sidecar' ? sidecar : container;
    const field = place === 'containers' ? place : 'initContainers';
    return { hostNetwork, field, listener: make('listener', {}, { ports }) };
  };
  for (const node of c.candidates) {
    const { hostNetwork, field, listener } = spec();
    c.reside(node, { hostNetwork, [field]: [listener] });
  }
  const { hostNetwork, field, listener } = spec();
  c.pod.spec.hostNetwork = hostNetwork;
  c.add(field, listener);
};

const selectorOf = (c, app) =>
  c.pick([
    { matchLabels: { app } },
    { matchExpressions: [{ key: 'app', operator: 'In', values: [app, 'else'] }] },
    { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['else'] }] },
  ]);

/**
 * One of the pod and the residents has required anti-affinity to the other. `vary` gives more of the `term`, and the
 * residents' `ns` and `labels`.
 */
const antiAffinity = (owner, vary) => (c) => {
  const { term: more, podLabels, ...resident } = vary(c);
  const term = { topologyKey: HOSTNAME, labelSelector: selectorOf(c, 'web'), ...more };
  const affinity = { podAntiAffinity: required([term]) };
  Object.assign(c.pod.metadata.labels, { app: 'web', ...podLabels });
  if (owner === 'pod') c.affinity(affinity);
  for (const node of resident.nodes ?? c.candidates) {
    c.reside(node, {
      ns: resident.ns ?? c.pod.metadata.namespace,
      metadata: { labels: { app: 'web', ...resident.labels } },
      terminating: c.chance(0.2),
      ...(owner === 'resident' && { affinity }),
    });
  }
};

const WITHOUT_TEAM = { key: 'team', operator: 'DoesNotExist' };

const excludingNamespaces = (c) => ({
  ns: c.pick(['other', 'ungoverned']),
  labels: { app: c.pick(['web', 'else']) },
  term: {
    namespaceSelector: {
      matchExpressions: [c.pick([WITHOUT_TEAM, { key: 'tier', operator: 'NotIn', values: ['silver'] }])],
    },
  },
});

const ANTI_AFFINITY_VARIANTS = {
  'by hostname': (c) => {
    const app = c.pick(['web', 'web', 'db']);
    const labelSelector = c.pick([selectorOf(c, 'web'), selectorOf(c, 'web'), {}, undefined]);
    return { labels: { app }, podLabels: { app }, term: { labelSelector } };
  },
  'by zone': (c) => ({ term: { topologyKey: ZONE }, nodes: [c.neighbour()] }),
  'with namespaces': (c) => ({
    ns: c.pick(['own', 'other', 'ungoverned']),
    term: { namespaces: c.some(['own', 'other', 'ungoverned']) },
  }),
  'with a namespaceSelector': (c) => ({
    ns: c.pick(['other', 'ungoverned']),
    term: {
      namespaceSelector: c.pick([
        {},
        { matchLabels: { tier: c.pick(['gold', 'silver']) } },
        { matchExpressions: [{ key: 'team', operator: 'Exists' }] },
        { matchExpressions: [{ key: 'tier', operator: 'Exists' }, WITHOUT_TEAM] },
        { matchLabels: { 'kubernetes.io/metadata.name': 'other' } },
      ]),
      namespaces: c.pick([undefined, undefined, ['ungoverned']]),
    },
  }),
  'with matchLabelKeys': (c) => ({
    labels: { revision: c.pick(['1', '2', '2', undefined]) },
    podLabels: { revision: c.pick(['1', '2', '2', undefined]) },
    term: { [c.pick(['matchLabelKeys', 'mismatchLabelKeys'])]: ['revision'] },
  }),
};

/** GPUs and NICs at random places, of which some are taken. */
function publishPlaced(c) {
  for (const node of c.candidates) {
    // A PCIe root is within one NUMA node.
    const place = () => {
      const root = c.between(0, 3);
      return c.chance(0.9) ? { root, numa: root >> 1 } : {};
    };
    const gpuDevices = c.times(3, 5, (i) => gpuDevice(`gpu-${i}`, H100, place()));
    const nicDevices = c.times(2, 4, (i) => nicDevice(`nic-${i}`, place()));
    c.publish(node, GPU_DRIVER, gpuDevices, 0.2);
    c.publish(node, NIC_DRIVER, nicDevices, 0.2);
  }
}

const LACKS_DEVICES = /cannot allocate all claims/;
const SELECTS_NO_NODE = /node affinity\/selector/;

/**
 * `refusal` is what the scheduler says when the feature keeps a pod off. A case has at most one feature of each `family`,
 * since they would overwrite each other. Berth does not judge a pod with a feature that is `unjudged`.
 */
const feature = (family, refusal, add, more = {}) => ({ family, refusal, add, ...more });
const resource = (name, add) => feature(name, new RegExp(`Insufficient ${name}`), add);
const ports = (vary) => feature('ports', /free ports/, hostPorts(vary));
const unjudged = (family, refusal, add, more = {}) =>
  feature(family, refusal, add, { unjudged: true, ...more });

// Pairing comes first, as it moves the pod to another namespace.
export const FEATURES = {
  "Berth's Require pairing": feature(GPU, LACKS_DEVICES, (c) => {
    c.pod.metadata.namespace = c.pick(['pcie', 'numa', 'either']);
    publishPlaced(c);
    const [gpuCount, nicCount] = c.pick([
      [1, 1],
      [2, 1],
      [2, 2],
      [2, 2],
    ]);
    c.claim({ requests: [gpus(gpuCount), nics(nicCount)] });
  }),
  'DRA devices': feature(GPU, LACKS_DEVICES, (c) => {
    for (const node of c.candidates) {
      const devices = range(4).map((i) => gpuDevice(`gpu-${i}`, H100));
      c.publish(node, GPU_DRIVER, devices, 0.3);
    }
    c.claim({ requests: [gpus(c.pick([2, 3, 4, 'All']))] });
  }),
  'DRA selectors': feature(GPU, LACKS_DEVICES, (c) => {
    for (const node of c.candidates) {
      const devices = range(4).map((i) => gpuDevice(`gpu-${i}`, c.pick([H100, A100])));
      c.publish(node, GPU_DRIVER, devices, 0.1);
    }
    // The request for any GPU must leave those that the other selects.
    const picky = gpus(c.between(1, 3), { selector: c.pick([IS_H100, IS_A100]) });
    c.claim({ requests: [...c.some([gpus(1, {}, 'any')]), picky] });
  }),
  'a matchAttribute constraint': feature(GPU, LACKS_DEVICES, (c) => {
    publishPlaced(c);
    const requests = [gpus(c.between(1, 2)), ...c.some([nics(1), gpus(1, {}, 'more')])];
    c.claim({ requests, constraints: [{ matchAttribute: c.pick([PCIE_ROOT, NUMA_NODE]) }] });
  }),

  'extended resources': resource(GPU, scarce(GPU)),
  CPU: resource(
    'cpu',
    scarce('cpu', (units) => `${units * 333}m`),
  ),
  memory: resource(
    'memory',
    scarce('memory', (units) => `${units * 1.5}Gi`),
  ),
  'ephemeral storage': resource(
    'ephemeral-storage',
    scarce('ephemeral-storage', (units) => `${units}G`),
  ),
  'huge pages': resource('hugepages-2Mi', (c) => {
    scarce('hugepages-2Mi', (units) => `${units * 2}Mi`)(c);
    // The API server takes huge pages only beside CPU or memory.
    for (const { spec } of [c.pod, ...c.residents.map(({ object }) => object)]) {
      const { requests } = spec.containers[0].resources;
      if (requests['hugepages-2Mi']) requests.memory ??= '1';
    }
  }),
  'a resource that no profile counts': resource(FPGA, scarce(FPGA)),
  'pod slots': feature('pods', /Too many pods/, (c) => {
    for (const node of c.candidates) {
      c.offer(node, 'pods', c.between(2, 3));
      c.times(1, 3, () => c.reside(node, { ns: c.pick(['own', 'ungoverned']) }));
    }
  }),
  'ungoverned pods': resource(
    GPU,
    scarce(GPU, String, () => ({ ns: 'ungoverned' })),
  ),
  'terminating pods': resource(
    'cpu',
    scarce('cpu', String, (c) => ({ ns: c.pick(['own', 'ungoverned']), terminating: true })),
  ),
  'finished pods': resource('memory', (c) => {
    for (const node of c.candidates) {
      c.offer(node, 'memory', '4Gi');
      const status = { phase: c.pick(['Succeeded', 'Failed', 'Running', 'Pending']) };
      c.reside(node, { requests: { memory: '3Gi' }, status });
    }
    c.ask('memory', '2Gi');
  }),
  'init containers': resource(
    'cpu',
    cpuThrough((c) => ({
      initContainers: c.times(1, 2, (i) => container(`init-${i}`, { cpu: String(c.between(2, 4)) })),
    })),
  ),
  sidecars: resource(
    'cpu',
    cpuThrough((c) => ({
      // An init container runs beside the sidecars before it, and not those after it.
      initContainers: [
        ...c.some([container('before', { cpu: '2' })]),
        sidecar('sidecar', { cpu: c.pick(['1', '2']) }),
        ...c.some([container('after', { cpu: '2' })]),
      ],
    })),
  ),
  overhead: resource(
    'cpu',
    cpuThrough((c) => ({ runtimeClassName: `overhead-${c.pick(OVERHEADS)}` })),
  ),
  'pod-level resources': resource(
    'cpu',
    cpuThrough((c) => ({ resources: { requests: { cpu: String(c.between(2, 4)) } } })),
  ),

  readiness: feature('readiness', /untolerated taint/, (c) => {
    for (const node of c.candidates.filter(() => c.chance(0.6))) {
      const [status, taint] = c.pick([
        ['False', 'not-ready'],
        ['Unknown', 'unreachable'],
      ]);
      node.status.conditions = [{ type: 'Ready', status }];
      // As the node lifecycle controller would.
      for (const effect of ['NoSchedule', 'NoExecute'])
        node.spec.taints.push({ key: `node.kubernetes.io/${taint}`, effect });
    }
  }),
  cordons: feature('cordons', /were unschedulable/, (c) => {
    for (const node of c.candidates) node.spec.unschedulable = c.chance(0.8);
    c.add('tolerations', ...c.some([{ key: 'node.kubernetes.io/unschedulable', operator: 'Exists' }]));
  }),
  taints: feature('taints', /untolerated taint/, (c) => {
    const effect = () => c.pick(['NoSchedule', 'NoSchedule', 'NoExecute', 'PreferNoSchedule']);
    const value = () => c.pick(['x', 'y']);
    for (const node of c.candidates)
      node.spec.taints.push({ key: 'reserved', value: value(), effect: effect() });
    const toleration = () => ({
      key: c.pick(['reserved', 'reserved', 'else']),
      ...c.pick([{ operator: 'Exists' }, { value: value() }]),
      effect: c.pick([undefined, effect()]),
    });
    c.add('tolerations', ...c.times(0, 2, toleration));
  }),
  'node selectors': feature('selectors', SELECTS_NO_NODE, (c) => {
    labelNodes(c);
    c.pod.spec.nodeSelector.disk = c.pick(['ssd', 'hdd']);
  }),
  'required node affinity': feature(
    'node affinity',
    /node affinity\/selector|satisfy plugin|conflict/,
    (c) => {
      labelNodes(c);
      c.affinity({ nodeAffinity: required({ nodeSelectorTerms: c.times(1, 2, () => nodeTerm(c)) }) });
    },
  ),

  'host ports': ports((c) => ({
    hostPort: c.pick([80, 80, 81]),
    place: c.pick(['containers', 'containers', 'sidecar', 'init']),
  })),
  "host ports' addresses": ports((c) => ({
    hostIP: c.pick([undefined, '0.0.0.0', '::', '192.0.2.1', '192.0.2.1', '192.0.2.2', '192.0.2.2']),
  })),
  "host ports' protocols": ports((c) => ({ protocol: c.pick([undefined, 'TCP', 'UDP', 'SCTP']) })),
  hostNetwork: ports((c) => ({ hostNetwork: c.chance(0.8), hostPort: c.pick([80, 81]) })),

  ...Object.fromEntries(
    Object.entries(ANTI_AFFINITY_VARIANTS).flatMap(([variant, vary]) => [
      [
        `the pod's anti-affinity ${variant}`,
        feature('anti-affinity', /match pod anti-affinity/, antiAffinity('pod', vary)),
      ],
      [
        `a resident's anti-affinity ${variant}`,
        feature('anti-affinity', /existing pods anti-affinity/, antiAffinity('resident', vary)),
      ],
    ]),
  ),

  "a resident's anti-affinity that only excludes namespaces": feature(
    'anti-affinity',
    /existing pods anti-affinity/,
    antiAffinity('resident', excludingNamespaces),
  ),

  'bound volumes': feature(
    'volumes',
    /PersistentVolume's node affinity|volume node affinity|satisfy plugin/,
    (c) => {
      labelNodes(c);
      const onHost = () => ({
        key: HOSTNAME,
        operator: 'In',
        values: [c.pick(c.nodes).metadata.labels[HOSTNAME]],
      });
      const term = () => ({ matchExpressions: [c.chance(0.3) ? onHost() : nodeRequirement(c)] });
      c.times(1, 2, () =>
        c.volume(c.mount(), c.chance(0.9) ? c.times(1, 2, term) : undefined, { isBound: true }),
      );
    },
  ),
  'a missing volume claim': feature('volumes', /not found/, (c) => {
    const name = c.mount();
    if (c.chance(0.5)) c.volume(name, undefined, { isBound: true });
  }),

  "the pod's anti-affinity that only excludes namespaces": unjudged(
    'anti-affinity',
    /match pod anti-affinity/,
    antiAffinity('pod', excludingNamespaces),
  ),
  'required pod affinity': unjudged('pod affinity', /match pod affinity/, (c) => {
    const labels = { friend: c.name };
    c.reside(c.pick(c.nodes), { ns: c.pick([c.pod.metadata.namespace, 'other']), metadata: { labels } });
    const term = { topologyKey: c.pick([HOSTNAME, ZONE]), labelSelector: { matchLabels: labels } };
    c.affinity({ podAffinity: required([term]) });
  }),
  'a hard spread constraint': unjudged('spread', /topology spread/, (c) => {
    const labels = { spread: c.name };
    Object.assign(c.pod.metadata.labels, labels);
    for (const node of c.some(c.candidates))
      c.reside(node, { ns: c.pod.metadata.namespace, metadata: { labels } });
    c.add('topologySpreadConstraints', {
      topologyKey: HOSTNAME,
      maxSkew: 1,
      minDomains: 4,
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: labels },
    });
  }),
  'an unbound volume claim': unjudged('volumes', /available persistent volumes/, (c) => {
    labelNodes(c);
    c.volume(c.mount(), [{ matchExpressions: [nodeRequirement(c)] }], { isBound: false });
  }),
  'a resource that no node advertises': unjudged(
    'unadvertised',
    /Insufficient example.com\/unadvertised/,
    (c) => c.ask('example.com/unadvertised', c.between(1, 3000)),
    { neverFits: true },
  ),
};

const NAMES = Object.keys(FEATURES);
/** Each round of seeds has every feature alone, and then this many cases that mix some. */
const MIXED_IN_A_ROUND = 20;
export const SEEDS_IN_A_ROUND = NAMES.length + MIXED_IN_A_ROUND;

export const loneFeatureOf = (seed) => NAMES[seed % SEEDS_IN_A_ROUND];

export function caseOf(seed) {
  const c = new Case(`case-${seed}`, seed);
  const lone = loneFeatureOf(seed);
  const drawn = lone ? [lone] : c.times(2, 4, () => c.pick(NAMES));
  const byFamily = new Map(drawn.map((name) => [FEATURES[name].family, name]));
  c.features = NAMES.filter((name) => [...byFamily.values()].includes(name));
  for (const name of c.features) FEATURES[name].add(c);
  return c;
}
