export const inZone = (zone) => [{ matchExpressions: [{ key: 'zone', operator: 'In', values: [zone] }] }];

export const volume = (name, terms?, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name, ...metadata },
  spec: {
    capacity: { storage: '1Gi' },
    accessModes: ['ReadWriteOnce'],
    csi: { driver: 'disks.example.com', volumeHandle: name },
    ...(terms && { nodeAffinity: { required: { nodeSelectorTerms: terms } } }),
  },
});

/** What Kubernetes adds to a claim once it has bound it. */
export const BOUND = { annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } };

export const volumeClaim = (ns, name, volumeName, metadata = {}, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { namespace: ns, name, ...metadata },
  spec: { volumeName, accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
});
