// The unmodified PowerSync SDK for Node.js, with its SQLite database, against the server.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import { pipeline } from 'node:stream';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { PowerSyncDatabase, Schema, SyncStreamConnectionMethod, Table, column } from '@powersync/node';
import { openStream } from './lib/client.js';
import { ANN, SCHEMA, SYNC_CONFIG, renameHome } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { token } from './lib/token.js';
import { eventually } from './lib/wait.js';

/**
 * @import { AddressInfo } from 'node:net'
 * @import { TestContext } from 'node:test'
 * @import { Server } from './lib/server.js'
 */

/**
 * A loopback proxy that notes what the SDK asks for and what it is sent.
 * @param {Rig} rig
 * @param {Server} server
 */
async function observe(rig, server) {
  /** @type {{path: string, reply: string}[]} */
  const exchanges = [];
  const proxy = http.createServer((request, response) => {
    const exchange = { path: request.url?.split('?')[0] ?? '', reply: '' };
    exchanges.push(exchange);
    const headers = { ...request.headers, 'accept-encoding': 'identity' };
    const forwarded = http.request(server.url + request.url, { method: request.method, headers, agent: false });
    request.pipe(forwarded).on('error', () => response.destroy()).on('response', (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.headers);
      pipeline(reply.on('data', (chunk) => (exchange.reply += chunk.toString('latin1'))), response, () => {});
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  rig.defer(() => proxy.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${/** @type {AddressInfo} */ (proxy.address()).port}`,
    paths: () => exchanges.map(({ path }) => path),
    /** Counts PUTs and REMOVEs by a field name that is spelled alike in JSON and BSON. */
    ops: () => exchanges.flatMap(({ reply }) => reply.match(/object_id/g) ?? []).length,
  };
}

/**
 * Starts a server, and syncs Ann's database for the first time.
 * @param {TestContext} t
 * @param {'legacy' | 'requests'} checkpointMode
 */
async function setUp(t, checkpointMode = 'legacy') {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  (await openStream(server, ANN)).destroy();
  const traffic = await observe(rig, server);

  /** @type {string[]} */
  const log = [];
  const db = new PowerSyncDatabase({
    logger: { log: ({ message }) => log.push(message) },
    schema: new Schema({
      lists: new Table({ name: column.text }),
      todos: new Table({ list_id: column.text, title: column.text }),
    }),
    database: {
      dbFilename: 'ann.db',
      dbLocation: server.folder,
      readWorkerCount: 1,
      implementation: { type: 'node:sqlite' },
    },
  });
  rig.defer(async () => {
    await db.close();
    // The SDK heals a mismatch by downloading again, so only its log would show one.
    assert.deepEqual(log.filter((message) => /checksums? (didn't|did not) match|checksum mismatch/i.test(message)), []);
  });
  const connect = () => db.connect({
    fetchCredentials: async () => ({ endpoint: traffic.url, token: token(ANN) }),
    // This backend stores names in capitals, so that its version of a row differs from the local one.
    async uploadData() {
      const transaction = await db.getNextCrudTransaction();
      for (const { opData } of transaction?.crud ?? []) await rig.source.sql(renameHome(opData?.name.toUpperCase()));
      await transaction?.complete();
    },
  }, { connectionMethod: SyncStreamConnectionMethod.HTTP, checkpointMode, retryDelayMs: 100 });
  await connect();

  /**
   * Waits until the one column that a query selects holds these values.
   * @param {string} query
   * @param {string[]} expected
   */
  async function shows(query, expected) {
    /** @type {unknown[]} */
    let actual = [];
    await eventually(() => `[${expected}], not [${actual}]; the SDK's error: ${db.currentStatus.downloadError}`, async () => {
      actual = (await db.getAll(query)).flatMap((row) => Object.values(Object(row)));
      return isDeepStrictEqual(actual, expected);
    });
  }

  await eventually(() => `the first sync: ${db.currentStatus.downloadError}`, () => db.currentStatus.hasSynced);
  return { rig, server, db, traffic, shows, connect };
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

for (const [mode, route] of /** @type {const} */ ([
  ['legacy', '/write-checkpoint2.json'],
  ['requests', '/sync/checkpoint-request'],
])) {
  test(`an upload is acknowledged through ${route}`, async (t) => {
    const { db, traffic, shows } = await setUp(t, mode);
    // After a local write the SDK shows nothing from the server until a write checkpoint covers the upload.
    for (const name of ['first', 'second']) {
      await db.execute("UPDATE lists SET name = ? WHERE id = 'home'", [name]);
      await shows(LISTS, [name.toUpperCase()]);
    }
    assert.deepEqual(new Set(traffic.paths()), new Set(['/sync/stream', route]));
  });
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

for (const end of /** @type {const} */ (['stop', 'kill'])) {
  test(`after a ${end} and a restart only what changed is downloaded`, async (t) => {
    const { rig, server, traffic, shows } = await setUp(t);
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
