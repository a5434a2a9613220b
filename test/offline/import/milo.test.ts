import t from 'tap';
import { convertMilo } from '../../../src/offline/import/milo.ts';
import { parseInputs } from '../../../src/offline/input/manifests.ts';
import { namespace } from '../../builders.ts';
import { check, ignore, summary, yamlOf } from '../check-text.ts';

t.test("Milo's objects are carried over, or named", async (t) => {
  const milo = (kind, name, spec, metadata = {}) => ({
    apiVersion: 'quota.miloapis.com/v1alpha1',
    kind,
    metadata: { name, ...metadata },
    spec,
  });
  const resourceType = 'example.com/projects';
  const [acme, owner] = ['acme', '{{ trigger.spec.owner }}'].map((name) => ({
    apiGroup: 'example.com',
    kind: 'Organization',
    name,
  }));
  const policy = (name, expression, metadata) =>
    milo('ClaimCreationPolicy', name, {
      trigger: {
        resource: { apiVersion: 'example.com/v1', kind: 'Project' },
        constraints: [{ expression, message: 'why' }],
      },
      target: {
        resourceClaimTemplate: {
          metadata,
          spec: { consumerRef: owner, requests: [{ resourceType, amount: 1 }] },
        },
      },
    });
  const objects = [
    milo('ResourceRegistration', 'projects', {
      resourceType,
      consumerType: { kind: 'Organization' },
      baseUnit: 'project',
      displayUnit: 'p',
    }),
    milo(
      'ResourceGrant',
      'base',
      { consumerRef: acme, allowances: [{ resourceType, buckets: [{ amount: 1 }, { amount: 2 }] }] },
      { namespace: 'org' },
    ),
    milo(
      'ResourceClaim',
      'kept',
      { consumerRef: acme, requests: [{ resourceType, amount: 2 }] },
      { namespace: 'org' },
    ),
    policy('all', 'true', { annotations: { by: '{{ user.name }}' } }),
    policy('by-user', "user.name != 'admin'"),
  ];
  const { manifests, notes } = convertMilo(parseInputs(yamlOf(...objects), 'f', ignore));
  t.equal(notes.length, 6);
  t.match(notes, [
    'ResourceRegistration projects: its type is now example.com-projects',
    'no such field: spec.consumerType, spec.displayUnit',
    'ClaimCreationPolicy all: not carried over, as Berth has no such field: spec.trigger.constraints[0].message',
    'all: not carried over: spec.claim.annotations[by]: line 1, column 4: Unknown variable: user',
    'by-user: not carried over, as Berth has no such field',
    'by-user: was not carried over: spec.matchConditions[0].expression',
  ]);
  const project = (name) => ({
    apiVersion: 'example.com/v1',
    kind: 'Project',
    metadata: { name },
    spec: { owner: 'acme' },
  });
  const results = await check(
    yamlOf(namespace('a'), namespace('berth-system'), ...manifests, project('p'), project('q')),
  );
  t.strictSame(summary(results), ['org.kept admitted 2', 'p admitted 1', 'q refused']);
});
