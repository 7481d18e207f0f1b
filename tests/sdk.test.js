// The unmodified PowerSync SDK for Node.js, with its SQLite database, against the server.
import assert from 'node:assert/strict';
import http from 'node:http';
import net from 'node:net';
import { pipeline } from 'node:stream';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { SyncStreamConnectionMethod } from '@powersync/node';
import { ready } from './lib/client.js';
import { Device } from './lib/device.js';
import { SCHEMA, SYNC_CONFIG, renameHome } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { eventually } from './lib/wait.js';

/**
 * @import { TestContext } from 'node:test'
 * @import { SyncOptions } from '@powersync/node'
 * @import { Server } from './lib/server.js'
 */

const { HTTP, WEB_SOCKET } = SyncStreamConnectionMethod;

/**
 * A loopback proxy that notes what the SDK asks for and what it is sent.
 * @param {Rig} rig
 * @param {Server} server
 * @param {boolean} compressed Otherwise the SDK's offers of compression are withheld, so that ops can be counted.
 */
async function observe(rig, server, compressed) {
  /** @type {{path: string, reply: string}[]} */
  const exchanges = [];
  /** @param {http.IncomingMessage} request */
  function note({ url = '', headers }) {
    const exchange = { path: url.split('?')[0], reply: '' };
    exchanges.push(exchange);
    if (!compressed) for (const name of ['accept-encoding', 'sec-websocket-extensions']) delete headers[name];
    return (/** @type {Buffer} */ chunk) => (exchange.reply += chunk.toString('latin1'));
  }
  const proxy = http.createServer((request, response) => {
    const record = note(request);
    const { method, headers } = request;
    const forwarded = http.request(server.url + request.url, { method, headers, agent: false });
    request.pipe(forwarded).on('error', () => response.destroy()).on('response', (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.headers);
      pipeline(reply.on('data', record), response, () => {});
    });
  });
  proxy.on('upgrade', (request, socket) => {
    const upstream = net.connect(server.config.port, '127.0.0.1').on('data', note(request));
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    upstream.write(`GET ${request.url} HTTP/1.1\r\n${headers.join('')}\r\n`);
    pipeline(socket, upstream, socket, () => {});
  });
  return {
    url: await rig.listen(proxy),
    paths: () => exchanges.map(({ path }) => path),
    /** Counts PUTs and REMOVEs by a field name that is spelled alike in JSON and BSON. */
    ops: () => exchanges.flatMap(({ reply }) => reply.match(/object_id/g) ?? []).length,
  };
}

/**
 * Stands in for a server that a client is leaving. Its op ids and write checkpoints are far ahead of a new one's.
 * @param {Rig} rig
 */
async function formerServer(rig) {
  const [bucket, last_op_id, checksum] = ['1#lists|0["home"]', '900000000', 7];
  const put = { op_id: last_op_id, op: 'PUT', object_type: 'lists', object_id: 'home', checksum, data: '{"name":"Former"}' };
  const lines = [
    { checkpoint: { last_op_id, buckets: [{ bucket, checksum, count: 1, priority: 3 }] } },
    { data: { bucket, data: [put], has_more: false } },
    { checkpoint_complete: { last_op_id } },
  ];
  let number = 40;
  const url = await rig.listen(http.createServer(async (request, response) => {
    if (request.url === '/sync/stream') return response.write(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
    const asked = request.method === 'POST' ? Number(Object(await json(request)).checkpoint_request_id) : number + 1;
    number = Math.max(number, asked);
    return response.end(JSON.stringify({ data: { write_checkpoint: `${number}`, checkpoint_request_id: `${number}` } }));
  }));
  return { url, hasIssued: () => number > 40 };
}

/**
 * Starts a server, and syncs Ann's database for the first time.
 * @param {TestContext} t
 * @param {SyncOptions} options
 */
async function setUp(t, options = {}, compressed = false) {
  const rig = await Rig.create(t);
  const server = await ready(await rig.serve(SCHEMA, SYNC_CONFIG));
  const traffic = await observe(rig, server, compressed);
  const device = new Device(rig, server.folder);
  const { db } = device;
  const connect = () => device.connect(traffic.url, options);
  await connect();
  await eventually(() => `the first sync: ${db.currentStatus.downloadError}`, () => db.currentStatus.hasSynced);
  return { rig, server, db, traffic, shows: device.shows.bind(device), connect };
}

const LISTS = 'SELECT name FROM lists ORDER BY name';
const TODOS = 'SELECT title FROM todos ORDER BY title';

test('the first sync brings the user\'s rows and no others', async (t) => {
  const { db } = await setUp(t);
  assert.deepEqual((await db.getAll('SELECT id, name FROM lists')).map((row) => ({ ...Object(row) })),
    [{ id: 'home', name: 'Home' }]);
  assert.deepEqual(await db.getAll(TODOS), []);
});

test('a change, a grant and a revocation arrive live', async (t) => {
  const { rig, traffic, shows } = await setUp(t);
  await rig.source.sql(renameHome('House'));
  await shows(LISTS, ['House']);
  await rig.source.sql("INSERT INTO members VALUES ('ann', 'work')");
  await shows(LISTS, ['House', 'Work']);
  await rig.source.sql("DELETE FROM members WHERE user_id = 'ann' AND list_id = 'home'");
  await shows(LISTS, ['Work']);
  assert.deepEqual(traffic.paths(), ['/sync/stream'], 'it all came over one connection');
});

test('a deploy brings a new stream\'s rows, and no others, over the same connection', async (t) => {
  const { rig, server, traffic, shows } = await setUp(t);
  server.configure(`${SYNC_CONFIG}  all_todos: {auto_subscribe: true, query: SELECT * FROM todos}`).process.signal('SIGHUP');
  await shows(TODOS, ['Buy milk', 'Write the memo']);
  await rig.source.sql(renameHome('House'));
  await shows(LISTS, ['House']);
  server.configure(SYNC_CONFIG).process.signal('SIGHUP');
  await shows(TODOS, []);
  assert.equal(traffic.ops(), 4);
  assert.deepEqual(traffic.paths(), ['/sync/stream']);
});

for (const connectionMethod of [HTTP, WEB_SOCKET]) {
  for (const [checkpointMode, route] of /** @type {const} */ ([
    ['legacy', '/write-checkpoint2.json'],
    ['requests', '/sync/checkpoint-request'],
  ])) {
    test(`over ${connectionMethod}, compressed, rows arrive and uploads are acknowledged through ${route}`, async (t) => {
      const { rig, db, traffic, shows } = await setUp(t, { connectionMethod, checkpointMode }, true);
      // After a local write the SDK shows nothing from the server until a write checkpoint covers the upload.
      for (const name of ['first', 'second']) {
        await db.execute("UPDATE lists SET name = ? WHERE id = 'home'", [name]);
        await shows(LISTS, [name.toUpperCase()]);
      }
      assert.deepEqual(new Set(traffic.paths()), new Set(['/sync/stream', route]));

      // More lines than the SDK's first credit.
      await rig.source.sql("INSERT INTO todos SELECT n, 'home', md5(n::text) FROM generate_series(1, 30000) n");
      await db.syncStream('todos', { list: 'home' }).subscribe();
      await shows('SELECT CAST(count(DISTINCT title) AS text) FROM todos', ['30001']);
      await rig.source.sql("DELETE FROM members WHERE user_id = 'ann'");
      await shows(TODOS, []);
    });

    for (const uploaded of [false, true]) {
      const write = uploaded ? 'that it never acknowledged' : 'that is not uploaded yet';
      test(`over ${connectionMethod} in ${checkpointMode} mode, a client leaves another server with a write ${write}`, async (t) => {
        const rig = await Rig.create(t);
        const server = await ready(await rig.serve(SCHEMA, SYNC_CONFIG));
        const former = await formerServer(rig);
        const device = new Device(rig, server.folder);
        await device.connect(former.url, { checkpointMode });
        await device.shows(LISTS, ['Former']);

        if (!uploaded) await device.db.disconnect();
        await device.db.execute("UPDATE lists SET name = 'pending'");
        if (uploaded) await eventually('the upload to end', () => former.hasIssued() && !device.db.currentStatus.uploading);
        await device.connect(server.url, { connectionMethod, checkpointMode });
        await device.shows(LISTS, ['PENDING']);
        await device.db.execute("UPDATE lists SET name = 'later'");
        await device.shows(LISTS, ['LATER']);
      });
    }
  }
}

test('a subscription brings the rows that the user may see', async (t) => {
  const { rig, db, shows } = await setUp(t);
  for (const list of ['work', 'home']) await db.syncStream('todos', { list }).subscribe();
  await shows(TODOS, ['Buy milk']);
  await rig.source.sql("INSERT INTO todos VALUES ('eggs', 'home', 'Buy eggs'), ('plan', 'work', 'Plan')");
  await shows(TODOS, ['Buy eggs', 'Buy milk']);
});

test('it syncs through compaction, live and after time away, with no checksum failure', async (t) => {
  const { rig, server, db, shows, connect } = await setUp(t);
  await rig.source.sql(`BEGIN;
    INSERT INTO lists SELECT 'more' || n, 'More' FROM generate_series(1, 5) n;
    INSERT INTO members SELECT 'ann', 'more' || n FROM generate_series(1, 5) n;
    INSERT INTO todos SELECT 'todo' || n, 'home', 'Old' FROM generate_series(1, 3000) n;
    COMMIT`);
  await db.syncStream('todos', { list: 'home' }).subscribe();
  const witness = await rig.client(server).sync();

  for (let round = 1; round <= 4; round++) {
    const away = round % 2 === 0;
    if (away) await db.disconnect();
    for (const title of ['Passing', `Round ${round}`]) {
      await rig.source.sql(`UPDATE todos SET title = '${title}' WHERE id <> 'milk'`);
    }
    await rig.source.sql(`DELETE FROM todos WHERE id LIKE 'todo%${round}'; DELETE FROM members WHERE list_id = 'more${round}'`);
    await witness.catchUp();
    assert.match(await server.run('compact'), /deleted [1-9]\d* superseded rows/);
    if (away) await connect();
    await shows("SELECT title || ' ' || count(*) FROM todos GROUP BY title ORDER BY title",
      ['Buy milk 1', `Round ${round} ${3000 - 300 * round}`]);
    await shows('SELECT CAST(count(*) AS text) FROM lists', [String(6 - round)]);
  }
});

for (const [end, connectionMethod] of /** @type {const} */ ([['stop', HTTP], ['kill', HTTP], ['stop', WEB_SOCKET]])) {
  test(`after a ${end} and a restart only what changed is downloaded over ${connectionMethod}`, async (t) => {
    const { rig, server, traffic, shows } = await setUp(t, { connectionMethod });
    await rig.source.sql(`BEGIN;
      INSERT INTO lists SELECT 'more' || n, 'More' FROM generate_series(1, 200) n;
      INSERT INTO members SELECT 'ann', 'more' || n FROM generate_series(1, 200) n;
      COMMIT`);
    await shows('SELECT CAST(count(*) AS text) FROM lists', ['201']);
    assert.equal(traffic.ops(), 201);

    await server[end]();
    await rig.source.sql(renameHome('House'));
    server.start();
    await shows('SELECT DISTINCT name FROM lists ORDER BY name', ['House', 'More']);
    assert.equal(traffic.ops(), 202);
  });
}
