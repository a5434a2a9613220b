// The image, run as its pod would be: a non-root user, a read-only root, and a ServiceAccount's files for credentials.
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import t from 'tap';
import { DEFAULT_INSTALLATION } from '../src/api/names.ts';
import { installationOf, tokenOf } from '../src/sandbox/installation.ts';
import { plainProfile, pod } from '../test/builders.ts';
import { readBack } from '../test/kube/kubeconfigs.ts';
import { buildImage, whyNoImage } from './image-builder.ts';
import { run, World } from './world.ts';

const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const skip = whyNoImage();

await t.test('the image', { skip }, async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'berth-image-'));
  t.teardown(() => rmSync(folder, { recursive: true, force: true }));
  const { root, config } = await buildImage(folder);
  for (const mountPoint of ['dev', ACCOUNT]) mkdirSync(join(root, mountPoint), { recursive: true });
  const [uid, gid] = config.User.split(':');
  /** A container runtime sets HOME for a user that the image does not list. */
  const container = (args, { env = {}, mounts = [] } = {}) => [
    ...['bwrap', '--unshare-user', '--uid', uid, '--gid', gid, '--cap-drop', 'ALL', '--die-with-parent'],
    ...['--ro-bind', root, '/', '--dev', '/dev', ...mounts, '--chdir', config.WorkingDir, '--clearenv'],
    ...Object.entries({ HOME: '/', ...env }).flatMap((variable) => ['--setenv', ...variable]),
    ...config.Entrypoint,
    ...args,
  ];

  await t.test('its user is a number other than root, and any user can read its files', async (t) => {
    t.match(config.User, /^[1-9]\d*:[1-9]\d*$/);
    const app = join(root, 'app');
    const hidden = readdirSync(app, { recursive: true }).filter(
      (name) => !(statSync(join(app, name)).mode & 0o004),
    );
    t.strictSame(hidden, []);
  });

  await t.test('it has no source, build tools or sandbox, and says where the sandbox is', async (t) => {
    const list = (path) => readdirSync(join(root, 'app', path));
    t.strictSame(list('.'), ['LICENSE', 'dist', 'node_modules', 'package.json', 'proto']);
    t.strictSame(
      list('node_modules').filter((name) => ['typescript', 'tap', 'tar'].includes(name)),
      [],
    );
    t.match(await run(container(['sandbox'])), {
      code: 1,
      stderr: "error: the sandbox is not part of Berth's image; run `npm run sandbox` in a clone\n",
    });
  });

  await t.test('every other command loads', async (t) => {
    const commands = readdirSync(join(root, 'app/dist/cli'));
    t.ok(commands.includes('agent.js') && commands.includes('uninstall.js'));
    const imports = commands.map((name) => `await import('/app/dist/cli/${name}');`).join('');
    const node = container([]).slice(0, -1);
    const { code, stderr } = await run([...node, '--input-type=module', '--eval', imports]);
    t.equal(code, 0, stderr);
  });

  await t.test('it admits one pod and refuses another', async (t) => {
    const world = await World.start(t, { replicas: 0, fleet: false });
    const { sandbox, admin } = world;
    await sandbox.openService();
    await world.apply(...installationOf(DEFAULT_INSTALLATION, sandbox.webhookUrl));
    const { server, ca } = readBack(sandbox.plane.kubeconfig);
    const account = join(folder, 'account');
    mkdirSync(account);
    writeFileSync(join(account, 'token'), await tokenOf(admin, DEFAULT_INSTALLATION));
    writeFileSync(join(account, 'ca.crt'), ca);
    const { hostname, port } = new URL(server);
    const replica = await sandbox.addReplica(
      container(['serve', `--tls-host=${hostname}`], {
        env: { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port },
        mounts: ['--ro-bind', account, ACCOUNT],
      }),
    );
    await sandbox.untilBerthAnswers();
    await world.enforce(plainProfile());
    await world.team('team', { gpu: 1 });
    t.equal((await world.create(pod('team', 'first', { gpus: 1 }))).code, 200);
    t.match(await world.create(pod('team', 'second', { gpus: 1 })), { code: 403, message: 'exceeded quota' });
    t.notMatch(replica.process.log, /"level":"error"/);
  });
});
