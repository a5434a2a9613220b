// The cluster of a replay: the trace's teams and their nodes, and its jobs as pods.
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { berth, GPU, grant, namespace, range } from '../../test/builders.ts';
import { ModelCluster } from '../../test/time/model-cluster.ts';
import { NODE_SIZE } from './jobs.ts';

const MIN_RUN_TIME = 600;
export const RACK_SIZE = 8;
const RACK_LABEL = 'example.com/rack';
/** A pod of eight GPUs asks for seven eighths of its node. The scheduler spreads by these, and not by GPUs. */
const requestsFor = (gpus) => ({ cpu: String(28 * gpus), memory: `${224 * gpus}Gi` });
const sizesOf = (gpus) =>
  range(Math.ceil(gpus / NODE_SIZE)).map((i) => Math.min(NODE_SIZE, gpus - i * NODE_SIZE));
const sizeOf = (teams) => teams.reduce((sum, team) => sum + team.grant, 0);
const rackOf = (node) => `rack-${Math.floor(Number(node.slice(1)) / RACK_SIZE)}`;

function* objectsOf(teams, { sharing: fields, departments, knowsRacks }) {
  const size = sizeOf(teams);
  const consumers = [
    { kind: 'Team', name: '{{ namespaceObject.metadata.labels.team }}' },
    ...(departments
      ? [{ kind: 'Department', name: '{{ namespaceObject.metadata.labels.department }}' }]
      : []),
    { kind: 'Cluster', name: 'all' },
  ];
  const shares = consumers.slice(0, -1).map(({ kind }) => kind);
  const sharing = fields && { pool: 'Cluster', shares, minRunTime: `${MIN_RUN_TIME}s`, ...fields };
  yield berth('DeviceProfile', 'gpu', {
    extendedResources: [GPU],
    consumers,
    whenExhausted: 'Queue',
    nodePool: 'Fixed',
    sharing,
    ...(knowsRacks && { topology: [{ name: 'rack', nodeLabel: RACK_LABEL }] }),
  });
  yield grant('all', { gpu: size }, { kind: 'Cluster' });
  for (const name of range(size / NODE_SIZE).map((i) => `n${i}`))
    yield simulatedNode(name, { [RACK_LABEL]: rackOf(name) }, { [GPU]: NODE_SIZE });
  for (const [i, team] of teams.entries()) {
    yield namespace(`t${i}`, { team: `t${i}`, department: `d${i % (departments ?? 1)}` });
    yield grant(`t${i}`, { gpu: team.grant, 'gpu/preemptible': size });
  }
  for (const i of range(departments ?? 0)) {
    const gpu = sizeOf(teams.filter((_, at) => at % departments === i));
    yield grant(`d${i}`, { gpu, 'gpu/preemptible': size }, { kind: 'Department' });
  }
}

export class TraceCluster extends ModelCluster {
  readonly #setup;

  /**
   * The nodes are always in racks, and with `knowsRacks` the profile says so. `annotations` go on jobs of several nodes.
   * `sharing` has the fields to add to the profile's. With `departments`, the teams are dealt out to that many in turn.
   * With `limitFactor`, a job's time limit is that many times its duration.
   */
  constructor(teams, setup) {
    super(objectsOf(teams, setup));
    this.#setup = setup;
    this.shares = setup.sharing !== undefined;
    this.size = sizeOf(teams);
  }

  submit(job) {
    const { annotations, limitFactor } = this.#setup;
    const limit = limitFactor && {
      activeDeadlineSeconds: Math.max(1, Math.ceil(limitFactor * job.duration)),
    };
    return this.enqueue(job, {
      namespace: `t${job.team}`,
      pods: sizesOf(job.gpus).map((gpus) => ({ gpus, requests: requestsFor(gpus), ...limit })),
      terms: this.shares ? { preemptible: true } : {},
      annotations,
      createdAt: this.shares ? undefined : job.queuedAt,
    });
  }

  /** How many racks the scheduler has bound these pods in. */
  racksOf(names) {
    return new Set(names.map((name) => rackOf(this.pods.get(name).object.spec.nodeName))).size;
  }
}
