import { parseTypeMeta } from '../../src/api/resource.ts';

/** The AdmissionReview for creating an object. */
export function reviewOf(object, more = {}) {
  const kind = parseTypeMeta(object);
  const resource = { group: kind.group, version: kind.version, resource: `${kind.kind.toLowerCase()}s` };
  const { name, namespace } = object.metadata;
  const request = {
    uid: 'review',
    kind,
    resource,
    name,
    namespace,
    operation: 'CREATE',
    userInfo: { username: 'user' },
    object,
    ...more,
  };
  return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request };
}
