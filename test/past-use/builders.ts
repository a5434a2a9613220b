import { accountOf } from '../../src/quota/account.ts';
import { berth, namespace, plainProfile } from '../builders.ts';
import { poolGrant, sharingSpec } from '../sharing/builders.ts';

export const HOUR = 3_600_000;

export const team = (name, type = 'gpu') => accountOf({ kind: 'Team', name }, type);
export const department = (name) => accountOf({ kind: 'Department', name }, 'gpu');

export const treeProfile = (sharing = {}) =>
  plainProfile(
    sharingSpec(
      { shares: ['Team', 'Department'], halfLife: '1h', ...sharing },
      {
        consumers: [
          { kind: 'Team', name: '{{ namespaceObject.metadata.labels.team }}' },
          { kind: 'Department', name: '{{ namespaceObject.metadata.labels.department }}' },
          { kind: 'Cluster', name: 'all' },
        ],
      },
    ),
  );

/** Teams a and b in the department x, and c in y. */
export const tree = (sharing = {}) => [
  treeProfile(sharing),
  poolGrant({ gpu: 16 }),
  ...Object.entries({ a: 'x', b: 'x', c: 'y' }).map(([name, department]) =>
    namespace(name, { team: name, department }),
  ),
];

/** In device hours, to three places. */
export const inHours = (pastUse) => Math.round(pastUse / HOUR) / 1000;

/** The profile `gpu`'s record, from each team's device hours. By default it is as of when the manual clock starts. */
export const recordOf = (hours, asOf = '2030-01-01T00:00:00Z') =>
  berth('PastUseRecord', 'gpu', {
    asOf,
    shares: Object.entries(hours).map(([name, had]) => ({ kind: 'Team', name, pastSeconds: had * 3600 })),
  });
