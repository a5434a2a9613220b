// What a job's `gpus`, `pods` and `model` mean on the nodes at hand.
import { groupBy } from '../../api/collections.ts';
import { ownValue } from '../../api/object.ts';
import type { Toleration } from '../../api/pod.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import type { Requirement } from '../../api/selector.ts';
import { MAX_GROUP_SIZE } from '../../api/terms.ts';
import { pluralize, suggestion } from '../../api/text.ts';
import { OUT_OF_SERVICE, type NodeInfo } from '../../devices/inventory.ts';
import type { Profile } from '../../devices/profile.ts';
import type { View } from '../../state/view.ts';
import { InputError } from '../input/input-error.ts';
import type { Job } from './job.ts';

/** What a job's pods ask for. */
export interface Request {
  profile: Profile;
  resource: string;
  /** Set if it must have one model. */
  onModel?: Requirement;
  /** The GPUs of each pod, the largest first. */
  sizes: number[];
  /** The nodes that it could use, and how many of its pods each could hold. */
  room: Map<NodeInfo, number>;
}

/** The part of a node's CPU and memory that goes with its GPUs. */
const WITH_GPUS = 7 / 8;

const countOn = ({ allocatable }: NodeInfo, resource: string): number =>
  Number((allocatable.get(resource) ?? 0n) / ONE_UNIT);

const sum = (numbers: Iterable<number>): number => [...numbers].reduce((a, b) => a + b, 0);

/** As few equal pods as nodes of this size allow. */
function fewestEqualPods(gpus: number, largestNode: number): number {
  let size = Math.min(gpus, largestNode);
  while (gpus % size !== 0) size--;
  return gpus / size;
}

const evenly = (gpus: number, pods: number): number[] =>
  Array.from({ length: pods }, (_, i) => Math.floor(gpus / pods) + Number(i < gpus % pods));

export class Hardware {
  /** Those with devices that some profile counts, and that take pods. */
  readonly nodes: NodeInfo[];
  readonly outOfService: NodeInfo[];
  /** The resource that a job asks for unless its model has another. */
  readonly resource: string;
  /** The one that counts it. */
  readonly profile: Profile;
  /** A real job tolerates the taints of the nodes that are meant for it. */
  readonly tolerations: Toleration[];
  readonly #profiles: Profile[];
  readonly #usedResources = new Set<string>();

  constructor({ inventory, policies }: Pick<View, 'inventory' | 'policies'>) {
    this.#profiles = policies.profiles.map(({ profile }) => profile);
    const withDevices = [...inventory.nodes.values()].filter(({ resources }) =>
      resources.some((resource) => this.#profileOf(resource)),
    );
    const isOut = ({ taints }: NodeInfo) => taints.some(({ key }) => OUT_OF_SERVICE.includes(key));
    this.nodes = withDevices.filter((node) => !isOut(node));
    this.outOfService = withDevices.filter(isOut);
    const keys = new Set(this.nodes.flatMap(({ taints }) => taints.map(({ key }) => key)));
    this.tolerations = [...keys].map((key) => ({ key, operator: 'Exists' }));
    const [resource] = [...new Set(this.nodes.flatMap(({ resources }) => resources))]
      .filter((one) => this.#profileOf(one) && this.#total(one) > 0)
      .sort(
        (a, b) => Number(b.endsWith('/gpu')) - Number(a.endsWith('/gpu')) || this.#total(b) - this.#total(a),
      );
    const profile = resource === undefined ? undefined : this.#profileOf(resource);
    if (resource === undefined || !profile)
      throw new InputError('--filename', this.#whyNone(inventory.nodes.size));
    [this.resource, this.profile] = [resource, profile];
    this.#usedResources.add(resource);
  }

  /** How many devices there are of the resources that jobs have asked for. */
  get gpus(): number {
    return sum([...this.#usedResources].map((resource) => this.#total(resource)));
  }

  /** Returns the cause as a string if the nodes could never hold it. */
  requestOf({ gpus, pods, model }: Pick<Job, 'gpus' | 'pods' | 'model'>): Request | string {
    const wanted = this.#devicesOf(model);
    if (typeof wanted === 'string') return wanted;
    const { resource, onModel } = wanted;
    const isOfModel = ({ labels }: NodeInfo) =>
      !onModel || onModel.values?.includes(ownValue(labels, onModel.key) ?? '');
    const nodes = this.nodes.filter((node) => countOn(node, resource) > 0 && isOfModel(node));
    const devices = `${resource}${onModel ? ` of the model ${model ?? ''}` : ''}`;
    const total = sum(nodes.map((node) => countOn(node, resource)));
    if (gpus > total) return `it needs ${gpus} ${devices}, and the nodes have ${total}`;

    const largestNode = nodes.reduce((most, node) => Math.max(most, countOn(node, resource)), 0);
    const count = pods ?? fewestEqualPods(gpus, largestNode);
    if (count > MAX_GROUP_SIZE) return `it would have ${count} pods, and a group may have ${MAX_GROUP_SIZE}`;
    const size = Math.ceil(gpus / count);
    const room = new Map(nodes.map((node) => [node, Math.floor(countOn(node, resource) / size)]));
    if (sum(room.values()) < count)
      return `it needs ${pluralize(count, 'pod')} of ${size} ${devices}, and the nodes could hold ${sum(room.values())}`;
    this.#usedResources.add(resource);
    return { ...wanted, sizes: evenly(gpus, count), room };
  }

  /** The scheduler spreads pods by their CPU and memory. These are small enough never to keep a pod off a node. */
  requestsOf({ resource, room }: Request, gpus: number): Record<string, string> {
    const forPod = (name: string) =>
      [...room.keys()].reduce(
        (least, node) => Math.min(least, (WITH_GPUS * gpus * countOn(node, name)) / countOn(node, resource)),
        Infinity,
      );
    return {
      cpu: `${Math.floor(forPod('cpu') * 1000)}m`,
      memory: `${Math.floor(forPod('memory') / 2 ** 20)}Mi`,
      [resource]: String(gpus),
    };
  }

  /** Where no profile lists models, a job's model limits nothing. */
  #devicesOf(name: string | undefined): Omit<Request, 'sizes' | 'room'> | string {
    const own = this.profile;
    const listed = [...new Set([own, ...this.#profiles])].flatMap((profile) =>
      profile.models.map((model) => ({ profile, model })),
    );
    if (name === undefined || listed.length === 0) return { profile: own, resource: this.resource };
    const byName = groupBy(listed, ({ model }) => model.name);
    const [found] = byName.get(name.toLowerCase().split('/').at(-1) ?? '') ?? [];
    if (!found) return `no DeviceProfile lists the model ${name}${suggestion(name, byName.keys())}`;
    const { profile, model } = found;
    const { modelLabel: key, extendedResources = [] } = profile.spec;
    const ofProfile = profile === own ? this.resource : extendedResources[0];
    const onModel = key && model.labelValues ? { key, operator: 'In', values: model.labelValues } : undefined;
    const resource = model.extendedResource ?? (onModel && ofProfile);
    return resource === undefined
      ? `the model ${model.name} has neither labelValues nor an extendedResource`
      : { profile, resource, onModel };
  }

  #profileOf(resource: string): Profile | undefined {
    return this.#profiles.find((profile) => profile.listsResource(resource));
  }

  #total(resource: string): number {
    return sum(this.nodes.map((node) => countOn(node, resource)));
  }

  #whyNone(nodes: number): string {
    if (this.#profiles.length === 0) return 'there is no DeviceProfile among the inputs; add your policies';
    if (nodes === 0)
      return 'there is no Node among the inputs; add the output of `kubectl get nodes -o yaml`';
    return this.outOfService.length > 0
      ? 'every Node that has devices is cordoned or not ready'
      : 'no Node among the inputs has devices that a DeviceProfile counts; for DRA, add the output of `kubectl get resourceslices,deviceclasses -o yaml`';
  }
}
