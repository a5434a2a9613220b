// Values that the API server would refuse.
import t from 'tap';
import { grant, namespace, pod } from '../../builders.ts';
import { booking } from '../../reservations/booking-builders.ts';
import { custom, mistakesOf, templateOf, yamlOf } from '../check-text.ts';

const causesOf = async (object) =>
  (await mistakesOf(yamlOf(object))).map((line) => line.replace(/^f:\d+: /, ''));
const generated = (generateName) => ({ ...pod('a', ''), metadata: { generateName } });
const job = (name, spec = {}) => custom('batch/v1 Job', { template: templateOf({}), ...spec }, name);

t.test('a name that the API server would refuse is a mistake, at its line', async (t) => {
  t.strictSame(await mistakesOf(yamlOf(booking({}, 'Launch_Day'))), [
    'f:4: metadata.name: "Launch_Day" has "L", "_", "D"; use only a to z, digits, "-" and "."',
  ]);
  for (const [object, expected] of [
    [grant('a', { gpu: 1 }, { name: 'my grant' }), 'metadata.name: "my grant" has " ";'],
    [pod('a', 'café'), 'metadata.name: "café" has "é";'],
    [pod('a', 'p-'), 'metadata.name: "p-" needs a letter or a digit at each end'],
    [pod('a', 'p..q'), 'and on each side of a "."'],
    [pod('a', 'p'.repeat(254)), 'has 254 characters, and may have at most 253'],
    [pod('A', 'p'), 'metadata.namespace: "A" has "A";'],
    [namespace('a.b'), 'metadata.name: "a.b" has "."; use only a to z, digits and "-"'],
    [generated('Run-'), 'metadata.generateName: "Run-" has "R";'],
    [job('j'.repeat(64)), 'may have at most 63'],
    [custom('batch/v1 CronJob', { jobTemplate: { spec: job('j').spec } }, 'c'.repeat(53)), 'at most 52'],
  ])
    t.match(await causesOf(object), { length: 1, 0: expected });
});

t.test('a name that the API server takes is no mistake', async (t) => {
  for (const object of [
    pod('a', '0.p-q'),
    generated('run-'),
    generated('r'.repeat(253)),
    job('j'.repeat(64), { manualSelector: true }),
    custom('rbac.authorization.k8s.io/v1 ClusterRole', undefined, 'system:Viewer'),
    custom('user.openshift.io/v1 User', undefined, 'Ann@example.com'),
    { ...namespace('a'), metadata: { name: 'a', namespace: 'Not_Read' } },
  ])
    t.strictSame(await causesOf(object), []);
});

t.test('a time that is wrong is told its own fault', async (t) => {
  for (const [time, expected] of [
    ['2027-02-30T08:00:00Z', 'is on a day that the calendar does not have'],
    ['2027-01-01 08:00:00Z', 'needs a capital T between the date and the time'],
    ['2027-01-01T08:00:00+0100', 'needs a colon and minutes in its offset; write +01:00'],
    ['2027-01-01T08:00:00', 'has no zone; end it with Z for UTC, or with an offset such as +01:00'],
    ['2027-01-01T08:00:00 CET', 'ends in " CET"; end it with Z for UTC, or with an offset such as +01:00'],
    ['2027-01-01T24:00:00Z', 'has a time of day outside 00:00:00 to 23:59:59'],
    ['2027-01-01T08:00Z', 'has no seconds'],
    ['2027-01-01T8:00Z', 'needs two digits for the hour, and has no seconds'],
    ['2027-01-01', 'has no time of day; write 2027-01-01T00:00:00Z for its start in UTC'],
    ['01/02/2027', 'is not a time such as 2027-02-16T08:00:00Z or 2027-02-16T09:00:00+01:00'],
  ]) {
    t.strictSame(await causesOf(booking({ start: time })), [`spec.start: "${time}" ${expected}`]);
    t.strictSame(await causesOf(grant('a', { gpu: 1 }, { notAfter: time })), [
      `spec.notAfter: "${time}" ${expected}`,
    ]);
  }
});

t.test('a number in quotes is told to lose them, and a word is not', async (t) => {
  t.strictSame(await causesOf(booking({ nodes: '2' })), [
    'spec.nodes: must be a number, and "2" is text; remove the quotes',
  ]);
  t.notMatch((await causesOf(booking({ nodes: 'two' })))[0], 'quotes');
  t.match(await causesOf(pod('a', 'p', { activeDeadlineSeconds: '60' })), { length: 1, 0: 'without quotes' });
});
