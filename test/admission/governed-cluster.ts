// A cluster with device profiles, a LocalityPolicy and no room for H100s, and one phase of admission on it.
import { admit } from '../../src/admission/admit.ts';
import { parseReview } from '../../src/admission/review.ts';
import { gpuProfile, grant, localityPolicy, nicProfile, pod } from '../builders.ts';
import { clusterWith, fleet } from '../cluster.ts';
import { reviewOf } from './review.ts';

export const governed = (...more) =>
  clusterWith(
    gpuProfile(),
    nicProfile(),
    localityPolicy(),
    grant('a', { gpu: 4, 'gpu/h100': 0 }),
    ...fleet(),
    ...more,
  );

export const call = (cluster, phase, object, more?) =>
  admit(phase, parseReview(reviewOf(object, more)), cluster.admissionDeps, 0);

export const paired = (more = {}) => pod('a', 'p', { gpus: 1, requests: { 'rdma/ib': 1 }, ...more });
