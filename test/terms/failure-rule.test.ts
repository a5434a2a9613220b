import t from 'tap';
import { IGNORE_EVICTIONS as RULE, ignoresEvictions, withRuleFirst } from '../../src/terms/failure-rule.ts';
import { range } from '../builders.ts';

const onExit = (action, code = 1) => ({ action, onExitCodes: { operator: 'In', values: [code] } });
const onCondition = (action, ...onPodConditions) => ({ action, onPodConditions });
const DISRUPTED = { type: 'DisruptionTarget' };
const specWith = (rules, restartPolicy = 'Never') => ({
  podFailurePolicy: rules && { rules },
  template: { spec: { restartPolicy } },
});
const many = (count) => range(count).map((i) => onExit('Count', i + 1));

t.test('the rules that a Job gets', async (t) => {
  const [own, fail] = [onCondition('Ignore', DISRUPTED), onExit('FailJob')];
  const wider = onCondition('Ignore', { type: 'Other' }, DISRUPTED);
  const inverse = onCondition('Ignore', { ...DISRUPTED, status: 'False' });
  const cases = [
    ['none', undefined, [RULE]],
    ['an empty list', [], [RULE]],
    ['others', [fail], [RULE, fail]],
    ['its own, first', [own, fail], 'same'],
    ['its own, behind one that ignores too', [onExit('Ignore'), own, fail], 'same'],
    ['its own, too late', [fail, own], [RULE, fail]],
    ['a wider one, first', [wider, fail], 'same'],
    ['a wider one, too late', [fail, wider], [RULE, fail, wider]],
    ['one for the opposite', [inverse], [RULE, inverse]],
    ['only one for an exit code', [onExit('Ignore')], [RULE, onExit('Ignore')]],
    ['one that counts evictions', [onCondition('Count', DISRUPTED)], [RULE, onCondition('Count', DISRUPTED)]],
    ['19', many(19), [RULE, ...many(19)]],
    ['20, of which the last is its own', [...many(19), own], [RULE, ...many(19)]],
  ];
  for (const [what, rules, expected] of cases) {
    const changed = withRuleFirst(specWith(rules));
    t.strictSame(changed, { rules: expected === 'same' ? rules : expected }, what);
    t.equal(ignoresEvictions(specWith(rules)), expected === 'same');
    t.strictSame(withRuleFirst(specWith(changed.rules)), changed, 'and a second pass changes nothing');
  }
});

t.test('a Job that cannot have the rule', async (t) => {
  t.strictSame(withRuleFirst(specWith(undefined, 'OnFailure')), { remedy: 'set its restartPolicy to Never' });
  t.strictSame(withRuleFirst(specWith(many(20))), {
    remedy: 'leave at most 19 rules in its podFailurePolicy',
  });
});
