// Tokens and requests that must be refused, their neighbours that must not be, and the limits.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { request } from './lib/client.js';
import { ANN, BOB, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { token, unixTime } from './lib/token.js';
import { eventually } from './lib/wait.js';

const STREAM = 'POST /sync/stream';
const CHECKPOINT_REQUEST = 'POST /sync/checkpoint-request';

/**
 * The status of a reply, followed by its error code if it has one.
 * @param {Parameters<typeof request>} args
 */
async function outcome(...args) {
  const response = await request(...args);
  if (response.statusCode === 200) return response.destroy() && '200';
  const body = await text(response);
  if (!body) return `${response.statusCode}`;
  const { code, description } = JSON.parse(body).error;
  assert(description, 'the error does not say why');
  return `${response.statusCode} ${code}`;
}

test('tokens', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  await rig.client(server).sync();

  const now = unixTime();
  /** @type {typeof token} */
  const bearer = (claims, options) => `Bearer ${token({ ...ANN, ...claims }, options)}`;
  const [header, , signature] = token(ANN).split('.');
  /** @type {[string, string | undefined, string][]} */
  const table = [
    ['Bearer', bearer({}), '200'],
    ['Token', `Token ${token(ANN)}`, '200'],
    ['one audience of several', bearer({ aud: ['other', 'tests'] }), '200'],
    ['a number as the subject', bearer({ sub: 7 }), '200'],
    ['a clock that is a little ahead', bearer({ nbf: now + 30 }), '200'],
    ['no header', undefined, '401 PSYNC_S2106'],
    ['another scheme', `Basic ${token(ANN)}`, '401 PSYNC_S2106'],
    ['not a JWT', 'Bearer nonsense', '401 PSYNC_S2101'],
    ['another secret', bearer({}, { secret: 'x'.repeat(43) }), '401 PSYNC_S2101'],
    ['changed claims', `Bearer ${header}.${token(BOB).split('.')[1]}.${signature}`, '401 PSYNC_S2101'],
    ['no signature', bearer({}, { header: { alg: 'none' } }).replace(/[^.]+$/, ''), '401 PSYNC_S2101'],
    ['another algorithm', bearer({}, { header: { alg: 'HS512' } }), '401 PSYNC_S2101'],
    ['an unknown key id', bearer({}, { header: { kid: 'other' } }), '401 PSYNC_S2101'],
    ['no key id', bearer({}, { header: { kid: undefined } }), '401 PSYNC_S2101'],
    ['no sub', bearer({ sub: undefined }), '401 PSYNC_S2101'],
    ['no iat', bearer({ iat: undefined }), '401 PSYNC_S2101'],
    ['no exp', bearer({ exp: undefined }), '401 PSYNC_S2101'],
    ['parameters that are no object', bearer({ parameters: 'text' }), '401 PSYNC_S2101'],
    ['not valid yet', bearer({ nbf: now + 1800 }), '401 PSYNC_S2101'],
    ['expired', bearer({ iat: now - 600, exp: now - 120 }), '401 PSYNC_S2103'],
    ['valid for over a day', bearer({ iat: now, exp: now + 86_401 }), '401 PSYNC_S2104'],
    ['dated a year ahead', bearer({ iat: now + 365 * 86_400, exp: now + 365 * 86_400 + 60 }), '401 PSYNC_S2101'],
    ['another audience', bearer({ aud: 'other' }), '401 PSYNC_S2105'],
  ];
  for (const [name, authorization, expected] of table) {
    await t.test(name, async () => {
      const headers = authorization ? { authorization } : {};
      assert.deepEqual([
        await outcome(server, STREAM, { headers, body: {} }),
        await outcome(server, 'GET /write-checkpoint2.json?client_id=c', { headers }),
        await outcome(server, CHECKPOINT_REQUEST, { headers, body: { client_id: 'c', checkpoint_request_id: 1 } }),
      ], [expected, expected, expected]);
      assert(!authorization || !server.log.includes(authorization.split(' ')[1]), 'the token is in the log');
    });
  }
});

test('requests', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const bystander = await rig.client(server, { claims: ANN }).sync();

  const padded = (/** @type {number} */ bytes) => ({ unknown: 'x'.repeat(bytes - '{"unknown":""}'.length) });
  const subscribing = (/** @type {unknown} */ subscription) => ({ streams: { subscriptions: [subscription] } });
  const BAD = '400 PSYNC_S2001';
  /** @type {[string, string, string | object | undefined, string][]} */
  const table = [
    ['an unknown field', STREAM, { colour: 'red' }, '200'],
    ['nulls', STREAM, { parameters: null, buckets: null, streams: null, client_id: null }, '200'],
    ['a body of 16 MiB', STREAM, padded(2 ** 24), '200'],
    ['a body over 16 MiB', STREAM, padded(2 ** 24 + 1), '413 PSYNC_S2001'],
    ['an empty body', STREAM, '', BAD],
    ['malformed JSON', STREAM, '{"buckets": [', BAD],
    ['a list as the body', STREAM, [], BAD],
    ['deep nesting', STREAM, `{"parameters":{"a":${'['.repeat(100_000)}${']'.repeat(100_000)}}}`, BAD],
    ['buckets that are no list', STREAM, { buckets: 'all' }, BAD],
    ['a position that is no number', STREAM, { buckets: [{ name: 'b', after: 'start' }] }, BAD],
    ['a position beyond 63 bits', STREAM, { buckets: [{ name: 'b', after: String(2n ** 64n) }] }, BAD],
    ['parameters that are no object', STREAM, { parameters: 'text' }, BAD],
    ['a subscription with no stream', STREAM, subscribing({ parameters: null, override_priority: null }), BAD],
    ['a priority in words', STREAM, subscribing({ stream: 'todos', parameters: null, override_priority: 'top' }), BAD],
    ['no checkpoint request id', CHECKPOINT_REQUEST, { client_id: 'c' }, BAD],
    ['a checkpoint request id of 0', CHECKPOINT_REQUEST, { client_id: 'c', checkpoint_request_id: 0 }, BAD],
    ['an unknown path', 'GET /sync', undefined, '404 PSYNC_S2002'],
    ['another method', 'GET /sync/stream', undefined, '404 PSYNC_S2002'],
  ];
  for (const [name, route, body, expected] of table) {
    await t.test(name, async () => assert.equal(await outcome(server, route, { claims: ANN, body }), expected));
  }
  await t.test('another content type', async () => {
    const headers = { 'content-type': 'application/xml' };
    assert.match(await outcome(server, STREAM, { claims: ANN, body: '<sync/>', headers }), /^415/);
  });

  await rig.source.sql(renameHome('Still here'));
  await bystander.until(() => listNames(bystander).includes('Still here'));
});

/** @type {[string, Record<string, number>, number][]} */
const BUCKET_LIMITS = [
  ['the default', {}, 100_000],
  ['max_buckets_per_connection', { max_buckets_per_connection: 5 }, 5],
  ['max_parameter_query_results', { max_parameter_query_results: 5 }, 5],
];
for (const [name, parameters, limit] of BUCKET_LIMITS) {
  test(`a user who outgrows a limit is refused until back within it: ${name}`, async (t) => {
    const rig = await Rig.create(t);
    const server = await rig.serve(`${SCHEMA} INSERT INTO members SELECT 'ann', generate_series(2, ${limit});`,
      SYNC_CONFIG, { api: { parameters } });
    const ann = await rig.client(server, { claims: ANN }).sync();
    const bob = await rig.client(server, { claims: BOB }).sync();
    assert.equal(ann.positions.length, limit);

    await rig.source.sql("INSERT INTO members VALUES ('ann', 'work')");
    await ann.until(() => ann.ended);
    assert.equal(await outcome(server, STREAM, { claims: ANN, body: {} }), '500 PSYNC_S2305');

    await rig.source.sql("DELETE FROM members WHERE list_id = '2'");
    await bob.catchUp();
    assert.deepEqual(listNames(await ann.sync()), ['Home', 'Work']);
  });
}

test('streams beyond max_concurrent_connections are refused until one closes', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG, { api: { parameters: { max_concurrent_connections: 2 } } });
  const first = await rig.client(server, { claims: ANN }).sync();
  await rig.client(server, { claims: BOB }).sync();
  const third = () => outcome(server, STREAM, { claims: ANN, body: {} });
  assert.match(await third(), /^429/);
  await first.catchUp(); // Other routes still answer.

  first.close();
  await eventually('the closed stream to make room', async () => (await third()) === '200');
});
