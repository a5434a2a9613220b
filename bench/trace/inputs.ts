// What `berth simulate` is given for a trace: the teams, their nodes and policies, and the jobs as its CSV.
import { stringify } from 'csv-stringify/sync';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { berth, GPU, grant, namespace, range, workloadPolicy } from '../../test/builders.ts';
import { NODE_SIZE } from './jobs.ts';

const RACK_SIZE = 8;
const RACK_LABEL = 'example.com/rack';

const sizeOf = (teams) => teams.reduce((sum, team) => sum + team.grant, 0);
export const namespaceOf = (team) => `t${team}`;

/**
 * The nodes are always in racks, and with `knowsRacks` the profile says so. `sharing` has the fields to add to the
 * profile's, and makes every job preemptible. With `departments`, the teams are dealt out to that many in turn.
 * `topology` is what jobs of several nodes ask for.
 */
export function* objectsOf(teams, { sharing: fields, departments, knowsRacks, topology }) {
  const size = sizeOf(teams);
  const consumers = [
    { kind: 'Team', name: '{{ namespaceObject.metadata.labels.team }}' },
    ...(departments
      ? [{ kind: 'Department', name: '{{ namespaceObject.metadata.labels.department }}' }]
      : []),
    { kind: 'Cluster', name: 'all' },
  ];
  const shares = consumers.slice(0, -1).map(({ kind }) => kind);
  const sharing = fields && { pool: 'Cluster', shares, minRunTime: '10m', ...fields };
  const mayBorrow = sharing && { 'gpu/preemptible': size };
  yield berth('DeviceProfile', 'gpu', {
    extendedResources: [GPU],
    consumers,
    whenExhausted: 'Queue',
    nodePool: 'Fixed',
    sharing,
    ...(knowsRacks && { topology: [{ name: 'rack', nodeLabel: RACK_LABEL }] }),
  });
  if (sharing) yield workloadPolicy('all', { preemptible: true, topology });
  yield grant('all', { gpu: size }, { kind: 'Cluster' });
  for (const i of range(size / NODE_SIZE))
    yield simulatedNode(`n${i}`, { [RACK_LABEL]: `rack-${Math.floor(i / RACK_SIZE)}` }, { [GPU]: NODE_SIZE });
  for (const [i, team] of teams.entries()) {
    yield namespace(namespaceOf(i), { team: namespaceOf(i), department: `d${i % (departments ?? 1)}` });
    yield grant(namespaceOf(i), { gpu: team.grant, ...mayBorrow });
  }
  for (const i of range(departments ?? 0)) {
    const gpu = sizeOf(teams.filter((_, at) => at % departments === i));
    yield grant(`d${i}`, { gpu, ...mayBorrow }, { kind: 'Department' });
  }
}

/** So that every run has the same dates. */
const BEGINNING = Date.parse('2026-01-01T00:00:00Z') / 1000;

/** With `limitFactor`, a job's time limit is that many times its duration. */
export const csvOf = (jobs, { limitFactor }) =>
  stringify(
    jobs.map(({ team, gpus, submitted, duration }) => ({
      namespace: namespaceOf(team),
      gpus,
      submitted: BEGINNING + Math.round(submitted - jobs[0].submitted),
      duration,
      timeLimit: limitFactor && Math.max(1, Math.ceil(limitFactor * duration)),
    })),
    { header: true },
  );
