import t from 'tap';
import { PODS } from '../../src/api/resource.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { listAndWatch } from '../../src/kube/reflector.ts';
import { apiError, manualClock } from '../in-memory-leader.ts';

const at = (version, name?) => ({ metadata: { name, resourceVersion: String(version) } });

/** Runs a reflector whose requests the test answers. Each step gives what the client and the store then saw. */
function reflector(options = {}) {
  const clock = manualClock();
  const stopping = new AbortController();
  const seen = [];
  const note = (...words) => void seen.push(words.join(' '));
  let request;
  const send = (fields) => new Promise((resolve, reject) => (request = { ...fields, resolve, reject }));
  const client = {
    forEach: (resource, visit, options) => (note('LIST'), send({ visit, options })),
    watch: (resource, options, listener) => (
      note('WATCH', options.query.resourceVersion),
      send({ listener, options })
    ),
  };
  const named = (verb) => (object) => note(verb, object.metadata.name);
  const store = {
    beginList: () => ({ add: named('add'), commit: (version) => note('commit', version) }),
    upsert: named('upsert'),
    remove: named('remove'),
    bookmark: (version) => note('bookmark', version),
    setWatchError: (error) => note(error ? `error ${error.code} ${error.message}` : 'no error'),
  };
  void listAndWatch(client, PODS, store, { clock, signal: stopping.signal, ...options }).then(() =>
    note('returned'),
  );
  const wait = async (delay = 0) => (await clock.advance(delay), seen.splice(0));
  const step =
    (act) =>
    (...args) => (act(...args), wait());
  return {
    wait,
    options: () => request.options,
    page: step((name) => request.visit(at(1, name))),
    end: step((version) => request.resolve(version)),
    fail: step((error) => request.reject(error)),
    open: step(() => request.listener.opened()),
    event: step((type, object) => {
      try {
        request.listener.event({ type, object });
      } catch (error) {
        request.reject(error);
      }
    }),
    abort: step(() => stopping.abort()),
  };
}

/** Brings a reflector to a stage of its work, with a list at version 10. */
async function reflectorAt(stage) {
  const one = reflector();
  await one.wait();
  if (stage !== 'listing') await one.end('10');
  if (stage === 'watching') await one.open();
  return one;
}

t.test('a reflector lists, watches from the version of the list, and passes each event on', async (t) => {
  const { page, end, open, event } = reflector();
  t.strictSame(await page('a'), ['LIST', 'add a']);
  t.strictSame(await end('10'), ['commit 10', 'WATCH 10']);
  t.strictSame(await open(), ['no error']);
  t.strictSame(await event('ADDED', at(11, 'b')), ['upsert b']);
  t.strictSame(await event('MODIFIED', at(12, 'b')), ['upsert b']);
  t.strictSame(await event('DELETED', at(13, 'a')), ['remove a']);
  t.strictSame(await event('BOOKMARK', at(14)), ['bookmark 14']);
});

t.test(
  'both requests carry the query, and a watch asks for bookmarks and cannot stall for ever',
  async (t) => {
    const { end, options } = reflector({ query: { labelSelector: 'x' }, watchSeconds: 60 });
    t.strictSame(options().query, { labelSelector: 'x' });
    await end('10');
    t.strictSame(
      [options().query, options().timeout],
      [
        { labelSelector: 'x', resourceVersion: '10', allowWatchBookmarks: 'true', timeoutSeconds: '60' },
        70_000,
      ],
    );
  },
);

t.test('a watch that ends is resumed at once from its last event or bookmark, with no list', async (t) => {
  for (const type of ['ADDED', 'DELETED', 'BOOKMARK']) {
    const { event, wait, end } = await reflectorAt('watching');
    await event(type, at(15, 'a'));
    await wait(30_000);
    t.strictSame(await end(), ['WATCH 15'], type);
  }
});

t.test(
  'only a lost version needs a new list, and only a request that never opened is reported',
  async (t) => {
    const reported = (code) => `error ${code} cannot list pods: HTTP ${code}`;
    const cases = [
      ['a refused list', 'listing', apiError(403), [reported(403), 'LIST']],
      ['a list that cannot be read', 'listing', new Error('odd'), ['error 0 cannot list pods: odd', 'LIST']],
      ['a list whose next page has expired', 'listing', apiError(410), ['LIST']],
      ['a refused watch', 'opening', apiError(403), [reported(403), 'WATCH 10']],
      ["a proxy's timeout", 'opening', apiError(504), [reported(504), 'WATCH 10']],
      ['a version compacted before the watch', 'opening', apiError(410), ['LIST']],
      ['a version compacted during it', 'watching', apiError(410), ['LIST']],
      ['a server that has not reached the version', 'watching', apiError(504), ['LIST']],
      ['a dropped connection', 'watching', apiError(0), ['WATCH 10']],
    ];
    for (const [what, stage, error, expected] of cases) {
      const { fail, wait } = await reflectorAt(stage);
      t.strictSame([...(await fail(error)), ...(await wait(100))], expected, what);
    }
  },
);

t.test('a watch that opens and fails twice running is reported, until a short one works', async (t) => {
  const recoveries = {
    'an event': ({ event }) => event('ADDED', at(11, 'a')),
    'its clean end': async ({ wait, end }) => (await wait(1000), end()),
  };
  for (const [how, failure] of [
    ['an error', ({ fail }) => fail(apiError(500))],
    ['an end at once', ({ end }) => end()],
  ]) {
    for (const [what, recover] of Object.entries(recoveries)) {
      const one = await reflectorAt('watching');
      t.strictSame(
        [await failure(one), await one.wait(100), await one.open()],
        [[], ['WATCH 10'], []],
        `${how}, once`,
      );
      t.equal(one.options().query.timeoutSeconds, '1');
      t.match(await failure(one), [/^error/], 'twice');
      t.strictSame([await one.wait(200), await one.open()], [['WATCH 10'], []], 'opening is not enough');
      t.ok((await recover(one)).includes('no error'), what);
    }
  }
});

t.test('a watch that is slow to open and then ends at once has not recovered', async (t) => {
  const { end, open, wait } = await reflectorAt('watching');
  for (const which of ['first', 'second']) {
    await end();
    await wait(5000);
    t.strictSame(await open(), [], `after the ${which} failure`);
  }
  t.match(await end(), [/^error .* closed as soon as it had opened/]);
});

t.test('a handler that throws is given the event again, and is reported if it throws again', async (t) => {
  const { event, wait, open } = await reflectorAt('watching');
  const broken = {
    get metadata() {
      throw new Error('a bug');
    },
  };
  t.strictSame([await event('ADDED', broken), await wait(100), await open()], [[], ['WATCH 10'], []]);
  t.strictSame(await event('ADDED', broken), ['error 0 cannot watch pods: a bug']);
});

t.test('an error stands through a good list, until a watch opens', async (t) => {
  const { fail, wait, end, open } = await reflectorAt('listing');
  await fail(apiError(500));
  await wait(100);
  t.strictSame([await end('10'), await open()], [['commit 10', 'WATCH 10'], ['no error']]);
});

t.test('a version of up to 128 bits is watched from to its last digit', async (t) => {
  for (const version of [1771433134872271011n, 2n ** 128n - 2n]) {
    const { end, open, event, wait } = await reflectorAt('listing');
    t.strictSame(await end(String(version)), [`commit ${version}`, `WATCH ${version}`]);
    await open();
    await event('ADDED', at(version + 1n, 'a'));
    await wait(30_000);
    t.strictSame(await end(), [`WATCH ${version + 1n}`]);
  }
});

t.test('a list whose version is not a decimal is reported, and not committed', async (t) => {
  for (const version of ['opaque', '0x10', '1e3', '-1', ' 1', '1'.repeat(40)])
    t.strictSame(await (await reflectorAt('listing')).end(version), [
      `error 0 cannot list pods: the resourceVersion "${version}" is not a decimal of up to 128 bits, so it cannot be compared`,
    ]);
});

t.test('a version that is lost after each of three lists is reported, until a watch works', async (t) => {
  const { fail, wait, end, open, event } = await reflectorAt('watching');
  const lose = async () => [...(await fail(apiError(410))), ...(await wait(2000))];
  const watchAgain = async () => (await end('10'), open());
  t.strictSame([await lose(), await watchAgain()], [['LIST'], ['no error']]);
  t.strictSame([await lose(), await watchAgain()], [['LIST'], ['no error']]);
  t.strictSame([await lose(), await watchAgain()], [['error 410 cannot list pods: HTTP 410', 'LIST'], []]);
  t.strictSame(await event('ADDED', at(11, 'a')), ['upsert a', 'no error']);
  t.strictSame(await lose(), ['LIST'], 'the count starts again');
});

t.test('a reflector returns when the kind is no longer served', async (t) => {
  for (const stage of ['listing', 'opening', 'watching'])
    t.strictSame(await (await reflectorAt(stage)).fail(apiError(404)), ['returned'], stage);
});

t.test('after an abort it returns, and the store hears nothing more', async (t) => {
  const cases = [
    ['the list is cut off', 'listing', ({ fail }) => fail(apiError(0))],
    ['the list still completes', 'listing', ({ end }) => end('10')],
    ['the watch never opens', 'opening', ({ fail }) => fail(apiError(0))],
    ['an event still arrives', 'watching', ({ event }) => event('ADDED', at(11, 'a'))],
  ];
  for (const [what, stage, then] of cases) {
    const one = await reflectorAt(stage);
    await one.abort();
    t.strictSame([one.options().signal.aborted, await then(one)], [true, ['returned']], what);
  }
  const { fail, abort } = await reflectorAt('listing');
  await fail(apiError(500));
  t.strictSame(await abort(), ['returned'], 'it is backing off');
});

t.test('retries back off from 100 ms to 2 s, and only a watch that lasts resets that', async (t) => {
  const { fail, open, end, wait } = await reflectorAt('opening');
  const retriesAfter = async (delay, what) =>
    t.strictSame([await wait(delay - 1), await wait(1)], [[], ['WATCH 10']], what);
  for (const delay of [100, 200, 400, 800, 1600, 2000, 2000]) {
    await fail(apiError(500));
    await retriesAfter(delay, `${delay} ms`);
  }
  await open();
  await end();
  await retriesAfter(2000, 'after a watch that closed at once');
  await open();
  await wait(1001);
  await end();
  await fail(apiError(500));
  await retriesAfter(100, 'after one that lasted');
});

t.test('Retry-After is reported at once, and delays the next list or watch by up to 10 s', async (t) => {
  const cases = [
    ['listing', 3000, 3000, 'LIST'],
    ['opening', 3000, 3000, 'WATCH 10'],
    ['opening', 3_600_000, 10_000, 'WATCH 10'],
  ];
  for (const [stage, asked, waited, next] of cases) {
    const { fail, wait } = await reflectorAt(stage);
    const error = new ApiError({ verb: 'list', group: '', resource: 'pods' }, 429, 'busy', '', asked);
    t.strictSame(
      [await fail(error), await wait(waited - 1), await wait(1)],
      [['error 429 cannot list pods: busy'], [], [next]],
    );
  }
});
