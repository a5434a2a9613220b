import { outlookOf } from '../../locality/pod-pairing.ts';
import type { Locality } from '../../locality/policy.ts';
import { describeSource } from '../../quota/source.ts';
import { obstacleIn } from '../../state/obstacle.ts';
import { HARDWARE } from '../../state/view.ts';
import { allowed, invalid, obstructed, warned, type Answer } from '../answer.ts';
import type { Call, Rule } from '../call.ts';
import { pairingOf, surroundingsOf } from '../claim-locality.ts';
import { localityOf } from '../pod-locality.ts';

function unmet({ view }: Call, policy: Locality, cause: string): Answer {
  const text = `${describeSource(policy)}: ${cause}`;
  if (policy.spec.mode === 'Prefer') return warned(text);
  const obstacle = obstacleIn(view, HARDWARE);
  return obstacle ? obstructed(obstacle) : invalid('', text);
}

/** The pod's author is the one who can act, and is there only now: later, only a controller would hear. */
export const checkPodLocality: Rule = async (call) => {
  const use = call.review.oldObject ? undefined : await call.use();
  const locality = use && localityOf(call, call.review.object, call.pod(), use);
  if (!locality) return allowed();
  const { policy } = locality;
  if ('error' in locality) return unmet(call, policy, `${locality.error.field}: ${locality.error.message}`);
  const { obstacle, warning } = outlookOf(call.pod(), use, surroundingsOf(call, policy));
  if (obstacle) return unmet(call, policy, `cannot align ${policy.spec.devices.join(' with ')}: ${obstacle}`);
  return warning ? warned(`${describeSource(policy)}: ${warning}`) : allowed();
};

/** Makes `Require` hold even if mutation was skipped. A direct claim that cannot be paired is refused with its pod. */
export const checkClaimLocality: Rule = async (call) => {
  const pairing = call.review.oldObject ? undefined : await pairingOf(call, call.review.object);
  if (pairing?.policy.spec.mode !== 'Require') return allowed();
  const cause = pairing.rewritten
    ? "Berth's mutating webhook did not add its constraints; create it again"
    : pairing.forPod && pairing.obstacle;
  return cause ? unmet(call, pairing.policy, `this DRA claim would not be aligned: ${cause}`) : allowed();
};
