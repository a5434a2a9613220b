import { LABELS } from '../api/keys.ts';
import type { JsonObject, StringMap } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import { Narrator, type TourOptions } from './narrator.ts';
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

function job(
  namespace: string,
  name: string,
  { gpus, seconds, ...counts }: Record<'parallelism' | 'completions' | 'gpus' | 'seconds', number>,
  labels: StringMap = {},
): JsonObject {
  const resources = { limits: { 'nvidia.com/gpu': gpus, cpu: 8 * gpus } };
  const containers = [{ name: 'main', image: 'trainer', command: ['sleep', String(seconds)], resources }];
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { namespace, name },
    spec: { ...counts, template: { metadata: { labels }, spec: { restartPolicy: 'Never', containers } } },
  };
}

const ON_H100 = { nodeSelector: { 'nvidia.com/gpu.product': 'NVIDIA-H100-80GB-HBM3' } };
const BUCKETS =
  'kubectl get qbucket -l berth.dev/consumer-name=vision -o custom-columns=TYPE:.spec.resourceType,LIMIT:.status.limit,ALLOCATED:.status.allocated';
const PODS =
  'kubectl get pods -A -o custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName';
const annotation = (name: string) => `-o jsonpath={.metadata.annotations.berth\\.dev/${name}}`;

async function clearCluster(narrator: Narrator): Promise<void> {
  await narrator.run('kubectl delete jobs,pods,quotaclaims --all --all-namespaces');
  await narrator.until('kubectl get pods,resourceclaims --all-namespaces', /^No resources/);
}

async function budget(narrator: Narrator): Promise<void> {
  narrator.heading('One budget, two namespaces');
  narrator.say(
    'Team vision may use 8 GPUs, at most 2 of them H100s, in vision-train and vision-serve together.',
  );
  await narrator.create('2 H100s in vision-train', pod('vision-train', 'trainer', 2, ON_H100));
  await narrator.create('4 GPUs of any model in vision-serve', pod('vision-serve', 'server', 4));
  await narrator.show(PODS, /Running[^]*Running/);
  await narrator.show(BUCKETS, /gpu +8 +6/);

  narrator.heading('Locality annotations');
  narrator.say(
    'The trainer also asked for a NIC with each GPU. Berth records that, for the scheduler and the agent:',
  );
  await narrator.show(`kubectl get pod trainer -n vision-train ${annotation('locality')}`, /gpu-with-nic/);

  narrator.heading('Steering');
  narrator.say('The H100s were used up, and the server named no model. So Berth kept it off them:');
  await narrator.show('kubectl get pod server -n vision-serve -o jsonpath={..nodeSelectorTerms}', /NotIn/);

  narrator.heading('A refusal, with the numbers');
  narrator.say(
    'The server in vision-serve holds 4 of the 6. A refusal names holders only in your own namespace:',
  );
  await narrator.create('4 more GPUs', pod('vision-train', 'greedy', 4), /exceeded quota/);
}

async function claims(narrator: Narrator): Promise<void> {
  narrator.heading('A claim, reused');
  narrator.say('A hand-written ResourceClaim reserves the last 2 GPUs for a pod that does not exist yet.');
  const requests = [{ resourceType: 'gpu', amount: 2 }];
  await narrator.create('2 GPUs for the pod "launch"', {
    apiVersion: 'berth.dev/v1alpha1',
    kind: 'ResourceClaim',
    metadata: { namespace: 'vision-serve', name: 'launch-day' },
    spec: { requests, resourceRef: { kind: 'Pod', name: 'launch' } },
  });
  await narrator.show('kubectl get qclaim -n vision-serve', /launch-day.*True/);
  narrator.say(
    'The budget is now full, yet that pod is admitted: it reuses the claim, and the two count once.',
  );
  await narrator.create('the pod "launch", with 2 GPUs', pod('vision-serve', 'launch', 2));
  await narrator.show(BUCKETS, /gpu +8 +8/);

  narrator.heading('Room returns when a pod ends');
  await narrator.do('kubectl delete pod server -n vision-serve', /deleted/);
  await narrator.show(BUCKETS, /gpu +8 +4/);
  await narrator.create('the 4 GPUs that were refused', pod('vision-train', 'greedy', 4));
}

async function pairing(narrator: Narrator): Promise<void> {
  narrator.heading('GPUs next to their NICs');
  narrator.say(
    'Team speech asks DRA for 4 GPUs and 4 NICs on a node that has 8 of each. First, without the policy:',
  );
  const { sandbox } = narrator.options;
  const policy = readExample('sandbox.yaml').filter(({ kind }) => kind === 'LocalityPolicy');
  const [template, paired] = readExample('locality-pairs.yaml').filter(({ metadata }) => metadata.namespace);
  const inSpeech = (object: TypedManifest | undefined, name = object?.metadata.name) => ({
    ...object,
    metadata: { namespace: 'speech', name },
  });
  const on = (node: string, name: string) =>
    withValue(inSpeech(paired, name), ['spec', 'nodeSelector'], { 'kubernetes.io/hostname': node });
  const place = async (name: string, expected: RegExp) => {
    await narrator.create('gpu: 4, nic: 4', on('dra-a100-1', name));
    await narrator.show('kubectl get resourceclaims -n speech -o jsonpath={..results[*].device}', expected);
  };
  const elsewhere = { matchLabels: { team: 'vision' } };
  await sandbox.enforce(
    policy.map((one) => ({ ...one, spec: withValue(one.spec, ['namespaceSelector'], elsewhere) })),
  );
  await sandbox.applier.apply([inSpeech(template)]);
  await place('unpaired', /^gpu-0 gpu-1 gpu-2 gpu-3 nic-7 nic-6 nic-5 nic-4$/);
  narrator.say(
    'gpu-N and nic-N share a PCIe root, so no pair does. Now with the policy, and the same template:',
  );
  await narrator.run('kubectl delete pod unpaired -n speech');
  await sandbox.enforce(policy);
  await place('paired', /^(gpu-(\d) nic-\2 ?){4}$/);
  await narrator.show(
    `kubectl get pod paired -n speech ${annotation('device-locality')}`,
    /"alignment":"PCIeRoot"/,
  );
}

async function queue(narrator: Narrator): Promise<void> {
  narrator.heading('The queue');
  narrator.say('With whenExhausted: Queue, a pod that does not fit waits instead of being refused.');
  const profile = readExample('sandbox.yaml').filter(
    ({ kind, metadata }) => kind === 'DeviceProfile' && metadata.name === 'gpu',
  );
  await narrator.options.sandbox.enforce(
    profile.map((one) => ({ ...one, spec: Object.assign({}, one.spec, { whenExhausted: 'Queue' }) })),
  );
  await narrator.create('2 GPUs, with none free', pod('vision-train', 'patient', 2));
  await narrator.show(
    'kubectl get events -n vision-train --field-selector=reason=QuotaQueued',
    /waiting for room/,
  );
  await narrator.do('kubectl delete pod greedy -n vision-train', /deleted/);
  await narrator.show('kubectl get pod patient -n vision-train', /Running/);
}

async function wholeJobs(narrator: Narrator): Promise<void> {
  narrator.heading('Whole jobs take turns');
  narrator.say(
    'Team llm may use 16 GPUs. Each of its two Jobs has 4 pods of 4 GPUs, labelled berth.dev/together.',
  );
  const objects = readExample('training-jobs.yaml');
  const { sandbox } = narrator.options;
  await sandbox.enforce(objects.filter(({ kind }) => kind === 'Namespace' || kind === 'ResourceGrant'));
  const pods = 'kubectl get pods -n llm';
  for (const job of objects.filter(({ kind }) => kind === 'Job')) {
    await narrator.create(`the Job ${job.metadata.name ?? ''}`, job);
    await narrator.until(pods, /(pretrain\S+ +1\/1 +Running[^]*){4}/);
  }
  await narrator.show(pods, /(finetune\S+ +0\/1 +SchedulingGated[^]*){4}/);
  narrator.say('The first Job holds its quota through a group claim. The claim and its pods count once:');
  await narrator.show('berth usage llm', /Job llm\/finetune +1 +4 .*waiting for room/);
  narrator.say('When the first one ends, the second starts, again with all its pods:');
  await narrator.do('kubectl delete job pretrain -n llm', /deleted/);
  await narrator.show(pods, /^NAME.*(\nfinetune\S+ +1\/1 +Running.*){4}$/);
}

async function racks(narrator: Narrator): Promise<void> {
  narrator.heading('A job in one rack');
  narrator.say('The profile names the node labels for blocks and racks. Each block has its own rack-1:');
  await clearCluster(narrator);
  const objects = readExample('racks.yaml');
  await narrator.options.sandbox.enforce(
    objects.filter(({ kind }) => kind === 'Namespace' || kind === 'ResourceGrant'),
  );
  const [ocean = {}, storm = {}] = objects.filter(({ kind }) => kind === 'Job');
  const places =
    'kubectl get pods -n climate --field-selector=status.phase=Running -o custom-columns=NAME:.metadata.name,PLACE:.metadata.annotations.berth\\.dev/device-locality';
  const inOneRack = (name: string) =>
    new RegExp(`^NAME.*(\\n${name}.*"block":"block-2","rack":"rack-1".*){3}$`);
  await narrator.show('berth topology --summary', /block-1[^]*rack-1[^]*block-2[^]*rack-1/);
  narrator.say('A Job that asks for nothing gets the fewest racks, and each pod is told where it is:');
  await narrator.create('a Job of 3 pods of 4 GPUs', ocean);
  await narrator.show(places, inOneRack('ocean'));
  narrator.say('12 A100s are left, but in two racks. A Job with berth.dev/require-topology: rack waits:');
  await narrator.create('another of 3 pods of 4 GPUs', storm);
  await narrator.show(
    'kubectl get events -n climate --field-selector=reason=QuotaQueued,involvedObject.name=storm -o custom-columns=WHY:.message',
    /in one rack/,
  );
  await narrator.do('kubectl delete job ocean -n climate', /deleted/);
  await narrator.show(places, inOneRack('storm'));
}

async function largeJob(narrator: Narrator): Promise<void> {
  narrator.heading('A large job, on a cluster full of small ones');
  narrator.say('A sweep fills all four nodes with one-GPU pods, and starts another whenever one ends.');
  await clearCluster(narrator);
  const allowances = [
    { resourceType: 'gpu', amount: 32 },
    { resourceType: 'gpu/h100', amount: 8 },
  ];
  await narrator.options.sandbox.enforce([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'tuning', labels: { team: 'tuning' } } },
    {
      apiVersion: 'berth.dev/v1alpha1',
      kind: 'ResourceGrant',
      metadata: { name: 'tuning' },
      spec: { consumer: { kind: 'Team', name: 'tuning' }, allowances },
    },
  ]);
  const sweep = job('tuning', 'sweep', { parallelism: 32, completions: 1000, gpus: 1, seconds: 10 });
  const together = { [LABELS.together]: 'true' };
  const large = job('llm', 'large', { parallelism: 2, completions: 2, gpus: 8, seconds: 600 }, together);
  const running =
    'kubectl get pods -A --field-selector=status.phase=Running --no-headers -o custom-columns=NODE:.spec.nodeName,JOB:.metadata.labels.job-name';
  await narrator.create('a Job that runs 32 pods of 1 GPU at a time', sweep);
  await narrator.showCounts(running, /^( +8 \S+ +sweep\n?){4}$/);
  await narrator.create('a Job of 2 pods of 8 GPUs', large);
  await narrator.show(
    'kubectl get events -n llm --field-selector=reason=QuotaQueued,involvedObject.name=large',
    /waiting for nodes/,
  );
  narrator.say('Berth keeps two nodes for it as they drain, and the sweep goes on with the other two:');
  await narrator.showCounts(running, /^(?=([^]*large){2})([^]*8 \S+ +sweep){2}/);
  // The garbage collector removes so many pods much sooner than kubectl would.
  await narrator.run('kubectl delete job sweep -n tuning');
  await narrator.until('kubectl get pods,quotaclaims -n tuning', /^No resources/);
}

async function loan(narrator: Narrator): Promise<void> {
  narrator.heading('A loan, and its return');
  narrator.say('Teams robots and search have 8 GPUs each of a pool of 16. The profile now has sharing.');
  await clearCluster(narrator);
  const objects = readExample('sharing.yaml');
  await narrator.options.sandbox.enforce(objects.filter(({ metadata }) => !metadata.namespace));
  const [sweep = {}, ranker = {}] = objects.filter(({ metadata }) => metadata.namespace);
  await narrator.create('a Job of 4 pods of 4 GPUs, labelled berth.dev/preemptible', sweep);
  await narrator.show('berth usage robots', /Team\/robots +gpu +8 +16 +8/);
  narrator.say(
    'Team search asks for 4 of its own. Once the sweep has had its minRunTime of 10 s, one pod goes:',
  );
  await narrator.create('4 GPUs for team search', ranker);
  await narrator.show(
    'kubectl get events -n robots --field-selector=reason=QuotaReclaimed',
    /evicted to return/,
  );
  await narrator.show('kubectl get pods -n search', /Running/);
}

async function bill(narrator: Narrator): Promise<void> {
  narrator.heading('What a researcher sees, and the bill');
  narrator.say('With only the view role, anyone can read the limits and the line of their own namespace:');
  await narrator.show('kubectl get quotasummary -n robots', /Team robots gpu\/preemptible: 12\/16/);
  narrator.say('The profile also has metering, at 2.50 an hour for each GPU:');
  await narrator.show('berth report --by Team,preemptible', /robots +true[^]*search +false/);
}

/** The demo: walks through Berth's main features on the sandbox's nodes and example policies. */
export async function tour(options: TourOptions): Promise<void> {
  const narrator = new Narrator(options);
  for (const chapter of [budget, claims, pairing, queue, wholeJobs, racks, largeJob, loan, bill])
    await chapter(narrator);
  narrator.heading('Try it yourself');
  narrator.say(
    'This sandbox now goes away. To keep one running, and use kubectl on it from another terminal:',
  );
  narrator.say('  berth sandbox --dir .sandbox          # in a checkout: npm run sandbox');
  narrator.say('  export KUBECONFIG=$PWD/.sandbox/state/admin.kubeconfig');
  narrator.say(`  ${options.kubectl} get berth`);
}
