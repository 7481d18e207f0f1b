// Token keys that are fetched from a URL, which a stand-in provider serves on loopback.
import assert from 'node:assert/strict';
import { generateKeyPairSync, sign } from 'node:crypto';
import http from 'node:http';
import { test } from 'node:test';
import { ask, ready } from './lib/client.js';
import { ANN, SCHEMA, SYNC_CONFIG } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { RSocket } from './lib/rsocket.js';
import { AUDIENCE, KEY, token } from './lib/token.js';

/**
 * @import { KeyPairKeyObjectResult } from 'node:crypto'
 * @import { TestContext } from 'node:test'
 * @import { Server } from './lib/server.js'
 */

/**
 * @param {string} kid
 * @param {string} alg
 * @param {KeyPairKeyObjectResult} pair
 */
function issuer(kid, alg = 'EdDSA', { publicKey, privateKey } = generateKeyPairSync('ed25519')) {
  const digest = alg === 'EdDSA' ? null : `sha${alg.slice(2)}`;
  return {
    jwk: { ...publicKey.export({ format: 'jwk' }), kid, alg },
    jwt: token(ANN, {
      header: { kid, alg },
      sign: (message) => sign(digest, message, { key: privateKey, dsaEncoding: 'ieee-p1363' }),
    }),
  };
}

/**
 * `in`, or the refusal's code.
 * @param {Server} server
 * @param {{jwt: string}} user
 */
async function logIn(server, { jwt }) {
  const { error } = await ask(server, 'GET /write-checkpoint2.json', { headers: { authorization: `Bearer ${jwt}` } });
  return error?.code ?? 'in';
}

/**
 * @param {TestContext} t
 * @param {(url: string) => object} settings For `client_auth`, given the provider's URL.
 */
async function setUp(t, settings = (url) => ({ jwks_uri: `${url}/keys?secret=hush` })) {
  const rig = await Rig.create(t);
  const provider = {
    /** @type {object[]} */
    keys: [],
    requests: 0,
    /** @type {http.RequestListener} */
    answer: (_, response) => void response.end(JSON.stringify({ keys: provider.keys })),
  };
  const url = await rig.listen(http.createServer((request, response) => {
    provider.requests++;
    if (request.url === '/moved') response.writeHead(302, { location: '/keys' }).end();
    else provider.answer(request, response);
  }));
  const client_auth = { audience: [AUDIENCE], jwks: { keys: [KEY] }, ...settings(url) };
  const server = await ready(await rig.serve(SCHEMA, SYNC_CONFIG, { client_auth }));
  rig.defer(() => assert.doesNotMatch(server.log, /hush/));
  return { server, provider };
}

test('keys of every algorithm are fetched once, and those that cannot be trusted are passed over', async (t) => {
  const { server, provider } = await setUp(t);
  const rsa = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const good = [
    ...['RS256', 'RS384', 'RS512'].map((alg) => issuer(alg, alg, rsa)),
    ...Object.entries({ ES256: 'P-256', ES384: 'P-384', ES512: 'P-521' })
      .map(([alg, namedCurve]) => issuer(alg, alg, generateKeyPairSync('ec', { namedCurve }))),
    issuer('25519'),
    issuer('448', 'EdDSA', generateKeyPairSync('ed448')),
  ];
  const weak = issuer('weak', 'RS256', generateKeyPairSync('rsa', { modulusLength: 1024 }));
  const forEncryption = issuer('encrypts');
  const shared = { jwk: { ...KEY, kid: 'shared' }, jwt: token(ANN, { header: { kid: 'shared' } }) };
  provider.keys = [{ kty: 'new' }, { ...forEncryption.jwk, use: 'enc' }, ...[weak, shared, ...good].map(({ jwk }) => jwk)];

  assert.deepEqual(await Promise.all(good.map((user) => logIn(server, user))), good.map(() => 'in'));
  assert.equal(provider.requests, 1);
  for (const user of [weak, forEncryption, shared]) assert.equal(await logIn(server, user), 'PSYNC_S2101');
});

test('the first token of a new key is let in, over either transport, and its old one no longer', async (t) => {
  const { server, provider } = await setUp(t, (url) => ({ jwks_uri: [`${url}/moved`] }));
  const [first, second, third] = ['1', '2', '3'].map((kid) => issuer(kid));
  for (const user of [first, second]) {
    provider.keys = [user.jwk];
    assert.equal(await logIn(server, user), 'in');
  }
  provider.keys = [third.jwk];
  const socket = (await RSocket.open(server)).setUp(ANN, third).request();
  assert((await socket.line()).checkpoint);
  socket.close();
  assert.equal(await logIn(server, first), 'PSYNC_S2101');
});

/** @type {[string, http.RequestListener, RegExp?][]} */
const FAILURES = [
  ['hangs', () => {}],
  ['fails', (_, response) => response.writeHead(503).end(), /jwks_uri\[0\].*503/],
  ['serves a page', (_, response) => response.end('<html>'), /not a JSON object/],
  ['serves too much', (_, response) => response.end(' '.repeat(2 ** 21)), /over 1 MiB/],
];
for (const [name, answer, logged] of FAILURES) {
  test(`a provider that ${name} holds up only its own users, and not a stop`, async (t) => {
    const { server, provider } = await setUp(t);
    provider.answer = answer;
    const refusal = logIn(server, issuer('unknown'));
    assert.equal(await logIn(server, { jwt: token(ANN) }), 'in');
    assert.equal(await refusal, 'PSYNC_S2204');
    if (logged) await server.process.printed(logged);
  });
}

test('an address that the config rejects is never asked, by whatever name', async (t) => {
  for (const [host, rules] of Object.entries({
    '127.0.0.1': { block_local_jwks: true },
    localhost: { jwks_reject_ip_ranges: ['127.0.0.0/8', '::1'] },
    2130706433: { jwks_reject_ip_ranges: ['local'] },
    '[::ffff:127.0.0.1]': { jwks_reject_ip_ranges: ['127.0.0.0/8'] },
  })) {
    await t.test(host, async (t) => {
      const { server, provider } = await setUp(t, (url) => ({ jwks_uri: url.replace('127.0.0.1', host), ...rules }));
      assert.equal(await logIn(server, issuer('unknown')), 'PSYNC_S2203');
      assert.equal(provider.requests, 0);
    });
  }
});

test('nor is one that a redirect leads to', async (t) => {
  const { server, provider } = await setUp(t, (url) => ({ jwks_uri: url, jwks_reject_ip_ranges: ['127.0.0.2/32'] }));
  provider.answer = ({ socket }, response) => response.writeHead(302, { location: `http://127.0.0.2:${socket.localPort}` }).end();
  assert.equal(await logIn(server, issuer('unknown')), 'PSYNC_S2203');
});

test('Supabase\'s secret signs tokens for its own audience', async (t) => {
  const { server } = await setUp(t, () => ({ supabase: true, supabase_jwt_secret: 'hush' }));
  const options = { header: { kid: undefined }, secret: Buffer.from('hush').toString('base64url') };
  assert.equal(await logIn(server, { jwt: token({ ...ANN, aud: 'authenticated' }, options) }), 'in');
  assert.equal(await logIn(server, { jwt: token({ ...ANN, aud: 'anon' }, options) }), 'PSYNC_S2105');
});
