import t from 'tap';
import { renderUsage } from '../../src/cli/usage-tables.ts';

t.test('usage is in human units, and a name cannot drive the terminal', async (t) => {
  const bucket = {
    consumer: { kind: 'Team', name: 'a\u001b[2J' },
    resourceType: 'gpu/memory',
    unit: 'Bytes',
    used: 1.5 * 2 ** 40,
    limit: 2 ** 40,
    queued: 0,
  };
  t.equal(
    renderUsage({ buckets: [bucket] })
      .split('\n')[1]
      .replace(/ +/g, ' '),
    `Team/a\\u001b[2J gpu/memory ${'█'.repeat(20)} over 1.5Ti 1Ti 0 -`,
  );
});

t.test('columns line up when a name has wide or combining characters', async (t) => {
  const bucket = (name) => ({
    consumer: { kind: 'Team', name },
    resourceType: 'gpu',
    unit: 'Count',
    used: 0,
    limit: 1,
    queued: 0,
  });
  const lines = renderUsage({
    buckets: ['abcd', '視覚', 'abce\u0301', 'ｶﾞｿﾞ', '👩\u200d🔬ab'].map(bucket),
  }).split('\n');
  t.strictSame(
    lines.slice(1).map((line) => line.split('gpu')[0]),
    ['Team/abcd  ', 'Team/視覚  ', 'Team/abce\u0301  ', 'Team/ｶﾞｿﾞ  ', 'Team/👩\u200d🔬ab  '],
  );
});

t.test('a pod that waits in several buckets has its name and its reason once', async (t) => {
  const unit = (name, position) => ({
    kind: 'Pod',
    namespace: 'a',
    name,
    position,
    pods: 1,
    amount: 4,
    reason: `why ${name}`,
  });
  const bucket = (kind, resourceType) => ({
    consumer: { kind, name: 'a' },
    resourceType,
    unit: 'Count',
    used: 0,
    limit: 1,
    queued: 8,
    waiting: [unit('p', 1), unit('q', 2)],
  });
  const buckets = [bucket('Team', 'gpu'), bucket('Team', 'gpu/h100'), bucket('User', 'gpu')];
  t.strictSame(renderUsage({ buckets }).split('\n\n')[1].split('\n'), [
    'WAITING  POSITION  PODS  TYPE      AMOUNT  WHY',
    'Pod a/p  1         1     gpu       4       why p',
    '                         gpu/h100  4',
    'Pod a/q  2         1     gpu       4       why q',
    '                         gpu/h100  4',
  ]);
});
