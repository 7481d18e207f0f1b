// The same lines in every encoding and compression, over HTTP and WebSocket, and through a proxy.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { ask, openStream, ready, request } from './lib/client.js';
import { Device } from './lib/device.js';
import { BSON_STREAM, bodyOf } from './lib/lines.js';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { Replica } from './lib/replica.js';
import { Rig } from './lib/rig.js';
import { Flag, RSocket, Type, unsigned } from './lib/rsocket.js';
import { Process, freePort } from './lib/server.js';
import { token, unixTime } from './lib/token.js';
import { eventually } from './lib/wait.js';

/** @import { TestContext } from 'node:test' */

const TODOS = { stream: 'todos', parameters: { list: 'home' } };
const MANY_TODOS = `INSERT INTO todos SELECT n, 'home', md5(n::text) || E' "é😀\\n\\\\' FROM generate_series(1, 20000) n;
  INSERT INTO todos VALUES ('long', 'home', repeat('long ', 500000));`;

/** @param {TestContext} t */
async function setUp(t, moreSchema = '') {
  const rig = await Rig.create(t);
  const server = await ready(await rig.serve(SCHEMA + moreSchema, SYNC_CONFIG));
  async function open() {
    const socket = await RSocket.open(server);
    rig.defer(() => socket.close());
    return socket;
  }
  return { rig, server, open };
}

/**
 * Applies lines up to the next complete checkpoint.
 * @param {RSocket} socket
 */
async function receive(socket, replica = new Replica()) {
  for (const before = replica.checkpoints; replica.checkpoints === before;) replica.apply(await socket.line());
  return replica;
}

test('every encoding and compression carries the same rows, and a change at once', async (t) => {
  const { rig, server, open } = await setUp(t, MANY_TODOS);
  const plain = await rig.client(server, { claims: ANN, subscriptions: [TODOS] }).sync();
  assert.equal(plain.rows.length, 20_003);

  for (const accept of ['application/x-ndjson', BSON_STREAM]) {
    for (const coding of ['identity', 'gzip', 'zstd']) {
      await t.test(`${accept}, ${coding}`, async () => {
        const headers = { accept, 'accept-encoding': coding };
        const client = await rig.client(server, { claims: ANN, subscriptions: [TODOS], headers }).sync();
        assert.equal(client.response?.headers['content-type'], accept);
        assert.equal(client.response?.headers['content-encoding'] ?? 'identity', coding);
        if (coding !== 'identity') assert(Number(client.response?.socket.bytesRead) < plain.rows.join().length / 3);
        await rig.source.sql(renameHome(accept + coding));
        for (const each of [plain, client]) await each.until(() => listNames(each).includes(accept + coding));
        assert.deepEqual(client.rows, plain.rows);
        client.close();
      });
    }
  }
  for (const type of ['application/json', 'application/bson']) {
    await t.test(`WebSocket, asked in ${type}`, async () => {
      const socket = (await open()).setUp(ANN, { type }).request({ streams: { subscriptions: [TODOS] } });
      assert.match(socket.extensions, /permessage-deflate/);
      assert.deepEqual((await receive(socket)).rows, plain.rows);
    });
  }
});

test('the best of what a client accepts is chosen', async (t) => {
  const { server } = await setUp(t);
  for (const [accept, codings, expected] of [
    ['*/*', 'gzip, deflate, br, zstd', 'application/x-ndjson zstd'],
    [`${BSON_STREAM};q=0.9, application/x-ndjson;q=0.8`, 'gzip, zstd;q=0', `${BSON_STREAM} gzip`],
    [`application/x-ndjson, ${BSON_STREAM}`, 'br', 'application/x-ndjson undefined'],
    ['text/html', 'GZIP;q=0.5, zstd;q=0.1', 'application/x-ndjson gzip'],
  ]) {
    const { headers } = (await openStream(server, ANN, {}, { headers: { accept, 'accept-encoding': codings } })).destroy();
    assert.equal(`${headers['content-type']} ${headers['content-encoding']}`, expected);
  }
});

test('a compressed stream ends as a whole file, and many idle ones still get their changes', async (t) => {
  const { rig, server } = await setUp(t, MANY_TODOS);
  await Promise.all(['gzip', 'zstd'].map(async (coding) => {
    const headers = { 'accept-encoding': coding };
    const response = await openStream(server, { ...ANN, exp: unixTime() + 2 }, {}, { headers });
    assert.match(await text(bodyOf(response)), /"token_expires_in":0}\n$/);
  }));

  // More than keep a compressor.
  const clients = [];
  const options = { claims: ANN, headers: { 'accept-encoding': 'zstd' } };
  for (let i = 0; i < 100; i++) clients.push(await rig.client(server, options).sync());
  for (const name of ['long '.repeat(40_000), 'short', 'again '.repeat(1000)]) {
    await rig.source.sql(renameHome(name));
    for (const client of clients) await client.until(() => listNames(client).includes(name));
  }
});

test('a WebSocket is sent no more lines than it has asked for', async (t) => {
  const { rig, open } = await setUp(t);
  const socket = (await open()).setUp(ANN).request({}, { credit: 1 });
  const replica = new Replica();
  async function assertNothingElseCame() {
    const { type, body } = await socket.send(0, Type.KEEPALIVE, Flag.RESPOND, Buffer.alloc(8), Buffer.from('echo')).frame();
    assert.deepEqual([type, body.subarray(8).toString()], [Type.KEEPALIVE, 'echo']);
  }
  while (replica.checkpoints === 0) {
    replica.apply(await socket.line());
    await assertNothingElseCame();
    socket.send(1, Type.REQUEST_N, 0, unsigned(1));
  }
  await rig.source.sql(renameHome('House'));
  assert.deepEqual(listNames(await receive(socket.send(1, Type.REQUEST_N, 0, unsigned(9)), replica)), ['House']);

  await assert.rejects(socket.request({}, { stream: 3 }).line(), /3 0x202 .*one stream at a time/);
  socket.send(1, Type.CANCEL);
  await assertNothingElseCame();
  assert.deepEqual(listNames(await receive(socket.request({}, { stream: 5 }))), ['House']);
});

test('a bad frame gets a code, and ends only its own WebSocket', async (t) => {
  const { rig, server, open } = await setUp(t);
  const bystander = (await open()).setUp(ANN).request();
  const replica = await receive(bystander);

  /** @type {[string, (socket: RSocket) => RSocket, RegExp, number?][]} The last is the closing code, if it closes. */
  const table = [
    ['an expired token', (s) => s.setUp({ ...ANN, exp: unixTime() - 100 }), /0 0x3 \[PSYNC_S2103\]/, 1000],
    ['no token', (s) => s.setUp(ANN, { jwt: '' }), /0 0x3 \[PSYNC_S2106\]/, 1000],
    ['another MIME type', (s) => s.setUp(ANN, { type: 'text/plain' }), /0 0x3 \[PSYNC_S2001\].*MIME/, 1000],
    ['no SETUP', (s) => s.request(), /0 0x2 \[PSYNC_S2001\]/, 1000],
    ['text', (s) => s.sendRaw('hello'), /0 0x101 \[PSYNC_S2001\].*binary/, 1002],
    ['a short frame', (s) => s.setUp(ANN).sendRaw(Buffer.from([0, 0])), /0 0x101 .*cut short/, 1002],
    ['a stranger\'s large frame', (s) => s.sendRaw(Buffer.alloc(2 ** 16 + 1)), /0 0x101 .*64 KiB/, 1009],
    ['a frame over 16 MiB', (s) => s.setUp(ANN).sendRaw(Buffer.alloc(2 ** 24 + 1)), /0 0x101 .*16384 KiB/, 1009],
    ['another path', (s) => s.setUp(ANN).request({}, { path: '/' }), /1 0x201 \[PSYNC_S2002\]/],
    ['a wrong field', (s) => s.setUp(ANN).request({ buckets: 1 }), /1 0x201 \[PSYNC_S2001\].*buckets/],
    ['another kind of request', (s) => s.setUp(ANN).send(1, Type.REQUEST_RESPONSE), /1 0x202 /],
  ];
  for (const [name, act, expected, closingCode] of table) {
    await t.test(name, async () => {
      const socket = act(await open());
      await assert.rejects(socket.line(), expected);
      if (closingCode) assert.equal(await socket.closed, closingCode);
      else await receive(socket.request({}, { stream: 3 }));
    });
  }
  await rig.source.sql(renameHome('Still here'));
  assert.deepEqual(listNames(await receive(bystander, replica)), ['Still here']);

  await server.stop();
  assert.equal((await bystander.frame()).flags, Flag.COMPLETE);
  assert.equal(await bystander.closed, 1001);
});

test('the oldest write checkpoint route answers with a checkpoint that has the write', async (t) => {
  const { rig, server } = await setUp(t);
  let completed = '0';
  const ann = await rig.client(server, {
    claims: ANN,
    onLine: (line) => (completed = line.checkpoint_complete?.last_op_id ?? completed),
  }).sync();
  await rig.source.sql(renameHome('House'));
  const { data } = await ask(server, 'GET /write-checkpoint.json', { claims: ANN });
  await ann.until(() => BigInt(completed) >= BigInt(data.checkpoint));
  assert.deepEqual(listNames(ann), ['House']);
});

test('sockets that show no token cannot crowd out a client', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(`${SCHEMA} CREATE PUBLICATION powersync FOR ALL TABLES`);
  const server = (await rig.server()).configure(SYNC_CONFIG);
  server.command.unshift('prlimit', '--nofile=300');
  const early = await rig.client(server.start(), { claims: ANN }).sync();

  const strangers = Array.from({ length: 600 }, () => net.connect(server.config.port, '127.0.0.1').on('error', () => {}));
  rig.defer(() => strangers.forEach((socket) => socket.destroy()));
  await Promise.all(strangers.map((socket) => once(socket, 'connect')));
  const late = await rig.client(server, { claims: ANN }).sync();
  assert(!strangers.at(-1)?.resume().closed, 'it had to wait for the strangers to time out');
  await rig.source.sql(renameHome('House'));
  for (const client of [early, late]) await client.until(() => listNames(client).includes('House'));
});

test('sync is live behind nginx with its default settings', async (t) => {
  const { rig, server } = await setUp(t, MANY_TODOS);
  const [port, upstream] = [await freePort(), server.url];
  const folder = server.folder;
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  // Debian's settings that bear on a stream, and the three lines that nginx's manual gives for WebSocket.
  fs.writeFileSync(path.join(folder, 'nginx.conf'), `daemon off; master_process off; pid nginx.pid; events {}
    http { sendfile on; tcp_nopush on; gzip on; access_log off; ${temporary.join(' ')}
      server { listen 127.0.0.1:${port};
        location / { proxy_pass ${upstream}; }
        location /socket/ { proxy_pass ${upstream}/; proxy_http_version 1.1;
          proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; } } }`);
  const nginx = new Process(['/usr/sbin/nginx', '-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], folder);
  rig.defer(async () => void (await nginx.stop()));
  server.url = `http://127.0.0.1:${port}`;
  await eventually('nginx', () => (nginx.assertRunning(), request(server, 'GET /probes/liveness').catch(() => false)));

  const client = await rig.client(server, { claims: ANN, subscriptions: [TODOS] }).sync();
  assert.match(String(client.response?.headers.server), /nginx/);
  const socket = (await RSocket.open({ url: `${server.url}/socket` })).setUp(ANN, { jwt: token(ANN) }).request();
  const replica = await receive(socket);
  const device = new Device(rig, folder);
  await device.connect(server.url);
  await device.shows('SELECT name FROM lists', ['Home']);

  await device.db.execute("UPDATE lists SET name = 'house'");
  await device.shows('SELECT name FROM lists', ['HOUSE']);
  await client.until(() => listNames(client).includes('HOUSE'));
  assert.deepEqual(listNames(await receive(socket, replica)), ['HOUSE']);
  socket.close();
});
