import t from 'tap';
import { parseServerVersion } from '../../src/kube/server-version.ts';

t.test('Berth goes by the emulated version, and leaves out what is absent', async (t) => {
  const cases = [
    [
      { major: '1', minor: '34+' },
      { binary: '1.34', effective: '1.34', skew: 'supported' },
    ],
    [
      { major: '1', minor: '36', emulationMajor: '1', emulationMinor: '34', minCompatibilityMinor: '33' },
      { binary: '1.36', emulation: '1.34', minCompatibility: '1.33', effective: '1.34', skew: 'supported' },
    ],
    [
      { major: '1', minor: '34', emulationMajor: '1', emulationMinor: '31' },
      { binary: '1.34', emulation: '1.31', effective: '1.31', skew: 'older' },
    ],
    [
      { major: '', minor: '', gitVersion: 'v1.40.1-gke.1' },
      { binary: '1.40', effective: '1.40', skew: 'newer' },
    ],
    [{}, { skew: 'unknown' }],
  ];
  for (const [body, expected] of cases)
    t.strictSame(JSON.parse(JSON.stringify(parseServerVersion(body))), expected);
});
