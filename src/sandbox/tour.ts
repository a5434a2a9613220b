import type { JsonObject } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import { Guide, type TourOptions } from './guide.ts';
import { readExample, type TypedManifest } from './manifests.ts';

function pod(namespace: string, name: string, gpus: number, more: JsonObject = {}): JsonObject {
  const limits = { 'nvidia.com/gpu': gpus, 'rdma/ib': gpus };
  const containers = [{ name: 'main', image: 'trainer', resources: { limits } }];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace, name },
    spec: { restartPolicy: 'Never', containers, ...more },
  };
}

const ON_H100 = { nodeSelector: { 'nvidia.com/gpu.product': 'NVIDIA-H100-80GB-HBM3' } };
const BUCKETS =
  'kubectl get qbucket -l berth.dev/consumer-name=vision -o custom-columns=TYPE:.spec.resourceType,LIMIT:.status.limit,ALLOCATED:.status.allocated';
const PODS =
  'kubectl get pods -A -o custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName';
const annotation = (name: string) => `-o jsonpath={.metadata.annotations.berth\\.dev/${name}}`;

async function budget(guide: Guide): Promise<void> {
  guide.heading('One budget, two namespaces');
  guide.say(
    'Team vision may use 8 GPUs, at most 2 of them H100s, in vision-train and vision-serve together.',
  );
  await guide.create('2 H100s in vision-train', pod('vision-train', 'trainer', 2, ON_H100));
  await guide.create('4 GPUs of any model in vision-serve', pod('vision-serve', 'server', 4));
  await guide.show(PODS, /Running[^]*Running/);
  await guide.show(BUCKETS, /gpu +8 +6/);

  guide.heading('Locality annotations');
  await guide.show(`kubectl get pod trainer -n vision-train ${annotation('locality')}`, /gpu-with-nic/);

  guide.heading('Steering');
  guide.say('The H100s were used up, and the server named no model. So Berth kept it off them:');
  await guide.show('kubectl get pod server -n vision-serve -o jsonpath={..nodeSelectorTerms}', /NotIn/);

  guide.heading('A refusal, with the numbers');
  await guide.create('4 more GPUs', pod('vision-train', 'greedy', 4), /exceeded quota/);
}

async function claims(guide: Guide): Promise<void> {
  guide.heading('A claim, reused');
  guide.say('A hand-written ResourceClaim reserves the last 2 GPUs for a pod that does not exist yet.');
  const requests = [{ resourceType: 'gpu', amount: 2 }];
  await guide.create('2 GPUs for the pod "launch"', {
    apiVersion: 'berth.dev/v1alpha1',
    kind: 'ResourceClaim',
    metadata: { namespace: 'vision-serve', name: 'launch-day' },
    spec: { requests, resourceRef: { kind: 'Pod', name: 'launch' } },
  });
  await guide.show('kubectl get qclaim -n vision-serve', /launch-day.*True/);
  guide.say('The budget is now full, yet that pod is admitted: it reuses the claim, and the two count once.');
  await guide.create('the pod "launch", with 2 GPUs', pod('vision-serve', 'launch', 2));
  await guide.show(BUCKETS, /gpu +8 +8/);

  guide.heading('Room returns when a pod ends');
  await guide.do('kubectl delete pod server -n vision-serve', /deleted/);
  await guide.show(BUCKETS, /gpu +8 +4/);
  await guide.create('the 4 GPUs that were refused', pod('vision-train', 'greedy', 4));
}

async function pairing(guide: Guide): Promise<void> {
  guide.heading('GPUs next to their NICs');
  guide.say(
    'Team speech asks DRA for 4 GPUs and 4 NICs on a node that has 8 of each. First, without the policy:',
  );
  const { sandbox } = guide.options;
  const policy = readExample('sandbox.yaml').filter(({ kind }) => kind === 'LocalityPolicy');
  const [template, paired] = readExample('locality-pairs.yaml').filter(({ metadata }) => metadata.namespace);
  const inSpeech = (object: TypedManifest | undefined, name = object?.metadata.name) => ({
    ...object,
    metadata: { namespace: 'speech', name },
  });
  const on = (node: string, name: string) =>
    withValue(inSpeech(paired, name), ['spec', 'nodeSelector'], { 'kubernetes.io/hostname': node });
  const place = async (name: string, expected: RegExp) => {
    await guide.create('gpu: 4, nic: 4', on('dra-a100-1', name));
    await guide.show('kubectl get resourceclaims -n speech -o jsonpath={..results[*].device}', expected);
  };
  const elsewhere = { matchLabels: { team: 'vision' } };
  await sandbox.enforce(
    policy.map((one) => ({ ...one, spec: withValue(one.spec, ['namespaceSelector'], elsewhere) })),
  );
  await sandbox.applier.apply([inSpeech(template)]);
  await place('unpaired', /^gpu-0 gpu-1 gpu-2 gpu-3 nic-7 nic-6 nic-5 nic-4$/);
  guide.say(
    'gpu-N and nic-N share a PCIe root, so no pair does. Now with the policy, and the same template:',
  );
  await guide.run('kubectl delete pod unpaired -n speech');
  await sandbox.enforce(policy);
  await place('paired', /^(gpu-(\d) nic-\2 ?){4}$/);
  await guide.show(
    `kubectl get pod paired -n speech ${annotation('device-locality')}`,
    /"alignment":"PCIeRoot"/,
  );
}

async function queue(guide: Guide): Promise<void> {
  guide.heading('The queue');
  guide.say('With whenExhausted: Queue, a pod that does not fit waits instead of being refused.');
  const profile = readExample('sandbox.yaml').filter(
    ({ kind, metadata }) => kind === 'DeviceProfile' && metadata.name === 'gpu',
  );
  await guide.options.sandbox.enforce(
    profile.map((one) => ({ ...one, spec: Object.assign({}, one.spec, { whenExhausted: 'Queue' }) })),
  );
  await guide.create('2 GPUs, with none free', pod('vision-train', 'patient', 2));
  await guide.show(
    'kubectl get events -n vision-train --field-selector=reason=QuotaQueued',
    /waiting for room/,
  );
  await guide.do('kubectl delete pod greedy -n vision-train', /deleted/);
  await guide.show('kubectl get pod patient -n vision-train', /Running/);
}

/** The main job, on the sandbox's fleet and example policies. */
export async function tour(options: TourOptions): Promise<void> {
  const guide = new Guide(options);
  for (const chapter of [budget, claims, pairing, queue]) await chapter(guide);
  guide.heading('Try it yourself');
  guide.say('This sandbox now goes away. To keep one running, and use kubectl on it from another terminal:');
  guide.say('  berth sandbox --dir .sandbox          # in a checkout: npm run sandbox');
  guide.say('  export KUBECONFIG=$PWD/.sandbox/state/admin.kubeconfig');
  guide.say(`  ${options.kubectl} get berth`);
}
