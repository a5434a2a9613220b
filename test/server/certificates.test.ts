import { X509Certificate } from 'node:crypto';
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { selfManaged } from '../../src/server/certificates.ts';

t.test('a Secret that never keeps what is written is an error, and is not written for ever', async (t) => {
  let writes = 0;
  const client = {
    get: async (_, metadata) => ({ metadata, data: {} }),
    update: async () => t.ok(++writes <= 6),
  };
  const options = { hosts: ['berth.berth-system.svc'], lifetime: 86_400_000 };
  const source = selfManaged(client, { now: Date.now }, DEFAULT_INSTALLATION, options, async () => true);
  await t.rejects(source.load(), { message: /^Secret berth-system\/\S+ still needs renewal after 6 writes/ });
});

t.test(
  'the keys of an unchanged Secret are checked every ten minutes, and of a changed one at once',
  async (t) => {
    let stored;
    const write = async (_, object) => (stored = object);
    const client = { get: async () => stored, create: write, update: write };
    const clock = { time: Date.now(), now: () => clock.time };
    const options = { hosts: ['berth.berth-system.svc'], lifetime: 86_400_000 };
    const source = selfManaged(client, clock, DEFAULT_INSTALLATION, options, async () => true);
    const first = await source.load();
    const { prototype } = X509Certificate;
    const checks = t.capture(prototype, 'checkPrivateKey', prototype.checkPrivateKey);
    const checksAfter = async (delay) => ((clock.time += delay), await source.load(), checks().length);
    t.strictSame([await checksAfter(5000), await checksAfter(590_000), await checksAfter(5000)], [0, 0, 2]);
    stored = { ...stored, data: { ...stored.data, 'tls.key': '' } };
    t.not((await source.load()).cert, first.cert);
  },
);
