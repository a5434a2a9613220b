// A script written against a release keeps working on a cluster. The rest is in test/released/.
import t from 'tap';
import { clusterOutput } from '../scripts/pinning/cluster-output.ts';
import { breaks } from '../test/released/breaks.ts';
import { RELEASES } from '../test/released/releases.ts';

for (const release of RELEASES) {
  t.test(
    `the manifests of ${release.commit} apply, and commands print all the JSON that they did`,
    async (t) => {
      t.strictSame(breaks(release.surface.clusterOutput, await clusterOutput(release)), []);
    },
  );
}
