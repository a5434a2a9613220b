// Today's code reads what a release stored, and loses nothing of it.
import { gunzipSync } from 'node:zlib';
import t from 'tap';
import { chartCrds } from '../../scripts/pinning/declared-surface.ts';
import { parseSubmitted } from '../../src/admission/mutate/submitted-spec.ts';
import { KINDS } from '../../src/api/kinds.ts';
import { freeLabelsOf, numaReportOf, podUidSuffix } from '../../src/api/numa-report.ts';
import { encodeGroupState, groupStateOf, isGroupClaim } from '../../src/api/quota-claim.ts';
import { termsOf } from '../../src/api/terms.ts';
import { decodeHold, encodeHold } from '../../src/ledger/hold.ts';
import { localityRequestOf } from '../../src/api/locality-policy.ts';
import { placementOf } from '../../src/locality/placement.ts';
import { progressOf } from '../../src/metering/progress.ts';
import { totalsOf } from '../../src/metering/record.ts';
import { nameOf, RELEASES } from './releases.ts';

const isBranch = (value) => typeof value === 'object' && value !== null;

/** The paths at which `read` lacks or changes what was stored. A new default may add to it. */
function lost(stored, read, path) {
  if (!isBranch(stored) || !isBranch(read)) return stored === read ? [] : [path];
  return Object.entries(stored).flatMap(([key, value]) => lost(value, read[key], `${path}.${key}`));
}

/** The paths that the API server would prune, as this schema does not name them. */
function pruned(value, schema, path) {
  if (!schema) return [path];
  if (!isBranch(value) || schema['x-kubernetes-preserve-unknown-fields']) return [];
  return Object.entries(value).flatMap(([key, child]) =>
    pruned(child, schema.items ?? schema.properties?.[key] ?? schema.additionalProperties, `${path}.${key}`),
  );
}

const READERS = {
  'berth.dev/locality': localityRequestOf,
  'berth.dev/device-locality': placementOf,
  'berth.dev/numa-devices': numaReportOf,
  'berth.dev/submitted-spec': ({ annotations }) => parseSubmitted(annotations['berth.dev/submitted-spec']),
};

for (const { commit, objects, records = [], workloads, hardware } of RELEASES) {
  t.test(`no field of an object from ${commit} is dropped by its schema`, async (t) => {
    for (const object of [...objects, ...records]) {
      const { metadata, spec, status } = object;
      const read = KINDS.find(({ kind }) => kind === object.kind).schema.parse(object);
      t.strictSame(lost({ metadata, spec, status }, read, ''), [], nameOf(object));
    }
  });

  t.test(`no field of an object from ${commit} is pruned by its CRD`, async (t) => {
    const crds = chartCrds();
    for (const object of [...objects, ...records]) {
      const { group, versions } = crds.find(({ spec }) => spec.names.kind === object.kind).spec;
      const { schema } = versions.find(
        ({ name, served }) => served && `${group}/${name}` === object.apiVersion,
      );
      t.strictSame(pruned({ ...object, metadata: {} }, schema.openAPIV3Schema, ''), [], nameOf(object));
    }
  });

  t.test(`a hold from ${commit} names its object and amount, and is written back the same`, async (t) => {
    const texts = objects.flatMap(({ status }) => status.holds ?? []);
    const holds = texts.map(decodeHold);
    t.strictSame(holds.map(encodeHold), texts);
    t.strictSame(
      new Set(holds.map(({ countsWith }) => Boolean(countsWith))),
      new Set([true, false]),
      'both forms',
    );
    for (const hold of holds) {
      const { kind, metadata, spec } = [...objects, ...workloads].find(
        (one) => one.metadata.uid === hold.uid,
      );
      const ref = spec.resourceRef;
      const amount = spec.requests?.[0].amount ?? spec.containers[0].resources.limits['nvidia.com/gpu'];
      t.strictSame(
        [hold.kind, hold.namespace, hold.name, hold.amount, hold.countsWith],
        [
          kind === 'Pod' ? kind : `${kind}.berth.dev`,
          metadata.namespace,
          metadata.name,
          BigInt(amount) * 1000n,
          ref && { kind: `${ref.kind}.${ref.apiGroup}`, name: ref.name },
        ],
      );
      t.equal(
        hold.oldVersion === 0n,
        kind === 'Pod',
        'a pod is held as it is created, and a claim as it is granted',
      );
    }
  });

  t.test(`the annotations from ${commit} are parsed with nothing lost`, async (t) => {
    for (const [key, read] of Object.entries(READERS)) {
      const annotated = [...workloads, ...hardware].filter(({ metadata }) => metadata.annotations?.[key]);
      t.ok(annotated.length > 0, `some object has ${key}`);
      for (const object of annotated) {
        const { metadata } = object;
        t.strictSame(lost(JSON.parse(metadata.annotations[key]), read(metadata), key), [], nameOf(object));
      }
    }
  });

  t.test(`the agent's report from ${commit} gives its node's labels, and marks its pods`, async (t) => {
    const { metadata } = hardware.find((one) => one.metadata.annotations?.['berth.dev/numa-devices']);
    const report = numaReportOf(metadata);
    const labels = Object.entries(metadata.labels).filter(([key]) => key.startsWith('berth.dev/'));
    t.strictSame(lost(Object.fromEntries(labels), freeLabelsOf(report), ''), []);
    const pods = workloads.filter(({ spec }) => spec?.nodeName === metadata.name);
    t.strictSame(report.pods, pods.map((pod) => podUidSuffix(pod.metadata.uid)).sort());
  });
}

// Format 1 has neither groups nor metering.
for (const { commit, objects, records, workloads } of RELEASES.filter(({ records }) => records)) {
  t.test(`the terms and group claims from ${commit} are parsed with nothing lost`, async (t) => {
    const pods = workloads.filter(({ metadata }) => metadata.annotations?.['berth.dev/workload']);
    const claims = objects.filter(isGroupClaim);
    t.strictSame([pods.length, claims.length], [5, 2]);
    for (const { metadata } of pods)
      t.strictSame(termsOf(metadata), JSON.parse(metadata.annotations['berth.dev/workload']), metadata.name);
    for (const claim of claims) {
      const stored = JSON.parse(claim.metadata.annotations['berth.dev/group-state']);
      const written = JSON.parse(encodeGroupState(groupStateOf(claim)));
      t.strictSame(lost(stored, written, ''), [], nameOf(claim));
    }
  });

  t.test(`the hours that ${commit} recorded are read whole`, async (t) => {
    const unpacked = (text) => JSON.parse(gunzipSync(Buffer.from(text, 'base64')).toString());
    const [progress, parts] = [
      records.find(({ spec }) => spec.progress),
      records.filter(({ spec }) => spec.rows),
    ];
    t.ok(parts.length > 0);
    for (const part of parts) t.strictSame(lost(unpacked(part.spec.rows), totalsOf(part).rows, ''), []);
    t.strictSame(lost(unpacked(progress.spec.progress.spent), progressOf(progress).spent, ''), []);
  });
}
