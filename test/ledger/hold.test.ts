import t from 'tap';
import { decodeHold, encodeHold } from '../../src/ledger/hold.ts';

t.test('a hold keeps any text in its fields, and foreign text is no hold', async (t) => {
  const hold = {
    id: 'a/b',
    kind: 'Role',
    namespace: '',
    name: 'x %2F y',
    uid: 'u',
    oldVersion: 7n,
    amount: 5n,
    countsWith: { kind: 'Pod', name: 'p' },
  };
  t.strictSame(decodeHold(encodeHold(hold)), hold);
  t.equal(decodeHold('something else'), undefined);
});
