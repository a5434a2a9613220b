import t from 'tap';
import {
  claimPolicy,
  configMap,
  grant,
  plainProfile,
  pod,
  registration,
  reservation,
} from '../../builders.ts';
import { clusterWith, verdictOf } from '../../cluster.ts';
import { granted } from '../../ledger/scenario.ts';
import { call } from '../governed-cluster.ts';

t.test("a refusal names the largest holders in the caller's namespace, and no others", async (t) => {
  const other = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'b', labels: { team: 'a' } } };
  const holders = [1, 4, 2, 3].map((count) => pod('a', `p${count}`, { gpus: count }));
  const cluster = clusterWith(
    plainProfile(),
    grant('a', { gpu: 20 }),
    other,
    ...holders,
    pod('b', 'secret', { gpus: 10 }),
  );
  t.equal(
    verdictOf(await cluster.apply(pod('a', 'next', { gpus: 1 }))),
    '403 exceeded quota: Team a, gpu: requested 1, used 20, limited 20; largest holders in a: Pod p4 (4), Pod p3 (3), Pod p2 (2)',
  );
  t.equal(
    verdictOf(await clusterWith(plainProfile()).apply(pod('a', 'p', { gpus: 1 }))),
    '403 exceeded quota: Team a, gpu: requested 1, used 0, limited 0; no active ResourceGrant gives it any',
  );
});

t.test('a server-side apply that lost a race is told to retry, not that the name is taken', async (t) => {
  const cluster = clusterWith(plainProfile(), grant('a', { gpu: 1 }), pod('a', 'p', { gpus: 1 }));
  const taken = '409 pods "p" already exists';
  for (const [what, operation, fieldManager, expected] of [
    ['an apply', 'Apply', 'flux', '429 p was created while it was being applied; retry'],
    ['a create by the same manager', 'Update', 'flux', taken],
    ['a create of what another manager once applied', 'Apply', 'kubectl-create', taken],
  ]) {
    const object = pod('a', 'p', { gpus: 1, metadata: { managedFields: [{ operation, manager: 'flux' }] } });
    t.equal(
      verdictOf(await call(cluster, 'validate', object, { options: { fieldManager } })),
      expected,
      what,
    );
  }
});

t.test('audit annotations appear only when Berth had something to say', async (t) => {
  const prepayment = granted(reservation('a', 'mine', { gpu: 1 }, 'prepaid'));
  const audit = async (profile, name, count) =>
    (await clusterWith(profile, grant('a', { gpu: 2 }), prepayment).apply(pod('a', name, { gpus: count })))
      .audit;
  t.equal(await audit(plainProfile(), 'p', 1), undefined);
  t.strictSame(await audit(plainProfile(), 'prepaid', 1), { 'claim-reused': 'mine' });
  t.strictSame(await audit(plainProfile(), 'p', 2), {
    exceeded: 'Team a, gpu: requested 2, used 1, limited 2',
  });
  t.strictSame(await audit(plainProfile({ whenExhausted: 'Warn' }), 'p', 2), {
    'would-exceed': 'Team a, gpu: requested 2, used 1, limited 2',
  });
});

t.test('only a create that a granted quota claim prepays is audited as reusing it', async (t) => {
  const pending = reservation('a', 'mine', { gpu: 1 }, 'p');
  const object = pod('a', 'p', { gpus: 1 });
  for (const [what, stored, expected] of [
    ['a create', [granted(pending)], { 'claim-reused': 'mine' }],
    ['a reservation that is not granted', [pending], undefined],
    ['an update', [granted(pending), object], undefined],
  ]) {
    const outcome = await clusterWith(plainProfile(), grant('a', { gpu: 1 }), ...stored).apply(object);
    t.strictSame([verdictOf(outcome), outcome.audit], ['ok', expected], what);
  }
});

t.test('over its limit, an object may shrink but not grow', async (t) => {
  const sized = (size) => configMap('a', 'm', { size });
  const cluster = clusterWith(
    registration('r'),
    claimPolicy('r', 'v1 ConfigMap', { r: '{{ trigger.data.size }}' }),
    grant('a', { r: 1 }),
    sized('5'),
  );
  t.match(verdictOf(await cluster.apply(sized('6'))), /^403 .*requested 1, used 5, limited 1(;|$)/);
  t.equal(verdictOf(await cluster.apply(sized('4'))), 'ok');
  cluster.store(
    claimPolicy('r', 'v1 ConfigMap', { r: '{{ trigger.data.size }}' }, { whenExhausted: 'Warn' }),
  );
  t.strictSame((await cluster.apply(sized('3'))).warnings, [], 'nor is shrinking warned of');
  cluster.store(claimPolicy('r', 'v1 ConfigMap', { r: '{{ trigger.data.size }}' }));
  t.match(verdictOf(await cluster.apply(sized('-1'))), /^422 .*cannot be negative/);
});

t.test('a resize is judged by its own spec, whatever the kubelet said of the last', async (t) => {
  const status = {
    conditions: [{ type: 'PodResizePending', reason: 'Infeasible' }],
    containerStatuses: [{ name: 'main', resources: { requests: { cpu: 1 } } }],
  };
  const sized = (cpu) => ({ ...pod('a', 'p', { requests: { cpu } }), status });
  const cluster = clusterWith(
    registration('cpu'),
    claimPolicy('cpu', 'v1 Pod', { cpu: '{{ podRequests.cpu }}' }),
    grant('a', { cpu: 4 }),
    sized(3),
  );
  t.match(
    verdictOf(await cluster.apply(sized(64), { subResource: 'resize' })),
    /^403 .*requested 63, used 1, limited 4(;|$)/,
  );
});
