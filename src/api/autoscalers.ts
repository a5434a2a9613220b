// The traces that node autoscalers leave in a cluster.
import { metadataOf, valueAt, type JsonObject } from './object.ts';
import { CLUSTER_AUTOSCALERS, CONFIG_MAPS, CRDS, kindKey, parseTypeMeta, type TypeMeta } from './resource.ts';

export const KARPENTER_GROUP = 'karpenter.sh';
/** The default of cluster-autoscaler's `--status-config-map-name`. */
export const AUTOSCALER_STATUS = 'cluster-autoscaler-status';
/** Every OpenShift cluster serves the kind, so only the object tells. Its operator acts on the one of this name. */
export const OPENSHIFT_AUTOSCALER = 'default';

export function showsAutoscaler(object: JsonObject & TypeMeta): boolean {
  const type = parseTypeMeta(object);
  switch (kindKey(type)) {
    case kindKey(CONFIG_MAPS):
      return metadataOf(object).name === AUTOSCALER_STATUS;
    case kindKey(CLUSTER_AUTOSCALERS):
      return metadataOf(object).name === OPENSHIFT_AUTOSCALER;
    case kindKey(CRDS):
      return valueAt(object, ['spec', 'group']) === KARPENTER_GROUP;
    default:
      return type.group === KARPENTER_GROUP;
  }
}
