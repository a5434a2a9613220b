import t from 'tap';
import { resourceSlice } from '../../../src/api/dra.ts';
import { discoverManifests } from '../../../src/offline/discover/known-devices.ts';
import { Inventory } from '../../../src/devices/inventory.ts';
import { gb200, p4d } from '../../locality/machines.ts';
import { plain } from '../check-text.ts';

t.test('discover writes only the levels that the hardware can meet', async (t) => {
  const discovered = (slices) => {
    const inventory = new Inventory();
    for (const slice of slices) inventory.setSlice(slice.metadata.name, resourceSlice.parse(slice));
    return plain(discoverManifests(inventory));
  };
  const [gpu, nic, policy] = discovered(p4d('n')).manifests;
  t.equal(gpu.spec.models.length, 1);
  t.hasStrict(
    [gpu.spec, nic.spec],
    [
      { whenExhausted: 'Warn', models: [{ name: 'a100', memory: '40Gi' }] },
      { quota: 'None', numaAttribute: 'dra.net/numaNode' },
    ],
  );
  t.strictSame(policy.spec, { devices: ['gpu', 'nic'], align: ['PCIeRoot'], mode: 'Prefer' });
  const { manifests, notes } = discovered(gb200('n'));
  t.match(
    [manifests.length, notes.at(-1)],
    [2, /^no LocalityPolicy fits: .*no gpu device publishes resource.kubernetes.io\/numaNode/],
  );
});
