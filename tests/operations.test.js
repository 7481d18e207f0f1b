// Outages, schema changes and mistakes in the set-up. None may lose data or need a restart once its cause is gone.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { Session, ThrowawayCluster } from './lib/postgres.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { freePort } from './lib/server.js';
import { STORAGE_KIND } from './lib/storage.js';
import { eventually } from './lib/wait.js';

/** @import { Client } from './lib/client.js' */

/**
 * Requires that a change to the source reaches Ann's client, on the connection that it has.
 * @param {Rig} rig
 * @param {Client} ann
 * @param {string} name
 */
async function assertLive(rig, ann, name) {
  await rig.source.sql(renameHome(name));
  await ann.until(() => listNames(ann).includes(name));
}

/** @param {Rig} rig */
const oneActiveSlot = (rig) =>
  eventually('one slot to be left', async () => (await rig.source.slots('active')).join() === 't');

test('a column added without a default costs no copy and no download', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  await rig.source.sql('ALTER TABLE lists ADD colour text');
  await ann.catchUp();
  assert.equal(ann.opsReceived, 1);

  // The log then holds rows of both shapes, and the new one is news to the server.
  await rig.source.sql(`BEGIN; ${renameHome('Before')} ALTER TABLE lists ADD size int; UPDATE lists SET size = 3; COMMIT`);
  await ann.catchUp();
  assert.deepEqual(ann.table('lists'), [{ id: 'home', name: 'Before', colour: null, size: 3 }]);
  assert.equal(server.log.match(/copying public\.lists/g)?.length, 1);
});

test('rows of a new partition arrive with their transaction', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(`${SCHEMA} CREATE TABLE events (id int PRIMARY KEY) PARTITION BY LIST (id);`,
    `${SYNC_CONFIG}  events: {auto_subscribe: true, query: SELECT * FROM events}`);
  const ann = await rig.client(server, { claims: ANN }).sync();
  const before = ann.checkpoints;
  await rig.source.sql(`CREATE TABLE first PARTITION OF events DEFAULT;
    BEGIN; INSERT INTO events VALUES (1); ${renameHome('Together')} COMMIT`);
  await ann.until(() => ann.checkpoints > before);
  assert.deepEqual(listNames(ann), ['Together']);
  assert.deepEqual(ann.table('events'), [{ id: 1 }]);
});

test('a promoted server that has the slot is followed, unless it lacks changes that were synced', async (t) => {
  const cluster = await ThrowawayCluster.create('fsync=off');
  const rig = await Rig.create(t, cluster);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  /** @param {string} script Runs on the data folder, $0, while all is stopped. */
  async function restartAfter(script) {
    await server.stop();
    await cluster.stop();
    execFileSync('sh', ['-ec', script, cluster.data]);
    await cluster.start();
    if ((await cluster.sql('SELECT pg_promote() WHERE pg_is_in_recovery()')).length > 0) {
      // Takes the new timeline past all that the old one had.
      await cluster.sql("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 1000000))");
    }
    server.start();
    await ann.connect();
  }
  const STANDBY = 'cp -p "$0/PG_VERSION" "$0/standby.signal"';

  await restartAfter('cp -a "$0" "$0.old"');
  await assertLive(rig, ann, 'Undone');
  await restartAfter(`rm -r "$0"; mv "$0.old" "$0"; ${STANDBY}`);
  await ann.follow(() => listNames(ann).includes('Home'));
  assert.match(server.log, /undone changes/);
  await oneActiveSlot(rig);

  const slots = await rig.source.slots();
  await restartAfter(STANDBY);
  await assertLive(rig, ann, 'Followed');
  assert.deepEqual(await rig.source.slots(), slots);
});

test('an invalid sync config is refused, and loses nothing', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  const slots = await rig.source.slots();
  await server.stop();

  const output = await server.configure(SYNC_CONFIG.replace('FROM lists', 'FROM lists LIMIT 1')).refusal(1);
  assert.match(output, /sync-config\.yaml:9:32\b.*LIMIT/);

  await rig.source.sql(renameHome('Meanwhile'));
  server.configure(SYNC_CONFIG).start();
  await (await ann.connect()).catchUp();
  assert.deepEqual(listNames(ann), ['Meanwhile']);
  assert.equal(ann.opsReceived, 2, 'the row was downloaded once, and its change once');
  assert.deepEqual(await rig.source.slots(), slots);
});

test('replication goes on after its connections are terminated', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  await ann.catchUp();
  for (const victims of ["backend_type = 'walsender'", 'pid <> pg_backend_pid()']) {
    const terminated = await rig.source.sql(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
      WHERE datname = current_database() AND ${victims}`);
    assert(terminated.includes('t'));
    await assertLive(rig, ann, `After ${victims.split(' ')[0]}`);
    await ann.catchUp();
  }
  assert.equal(ann.opsReceived, 3);
});

test('stored data is served while the source is down, and replication goes on afterwards', async (t) => {
  const cluster = await ThrowawayCluster.create('fsync=off');
  const rig = await Rig.create(t, cluster);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  await assertLive(rig, ann, 'Before');

  await cluster.stop();
  assert.deepEqual(listNames(await rig.client(server, { claims: ANN }).sync()), ['Before']);
  await cluster.start();
  await assertLive(rig, ann, 'After');
  await ann.catchUp();
  assert.equal(ann.opsReceived, 3);
});

test('a dropped slot is rebuilt, with the changes that it missed', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(`${SCHEMA} INSERT INTO members VALUES ('ann', 'work');`, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  await server.stop();
  await eventually('the slot to be released', async () => (await rig.source.slots('active')).join() === 'f');
  await rig.source.slots('pg_drop_replication_slot(slot_name)');
  await rig.source.sql(`${renameHome('Missed')} DELETE FROM lists WHERE id = 'work'`);

  server.start();
  await ann.follow(() => listNames(ann).join() === 'Missed');
  await assertLive(rig, ann, 'After');
  await oneActiveSlot(rig);
});

test('the slot moves on when only other tables and databases are written', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(`${SCHEMA} CREATE TABLE unsynced (n int); CREATE TABLE unpublished (n int);
    CREATE PUBLICATION powersync FOR TABLE lists, members, todos, unsynced`);
  const server = await rig.server();
  Object.assign(server.config.replication.connections[0], { heartbeat_interval_seconds: 1 });
  await rig.client(server.configure(SYNC_CONFIG).start()).sync();
  await using elsewhere = await rig.source.cluster.createDatabase();
  await elsewhere.sql('CREATE TABLE other (n int)');

  for (const [table, database] of Object.entries({ unsynced: rig.source, unpublished: rig.source, other: elsewhere })) {
    const [position] = await database.sql(`BEGIN; INSERT INTO ${table} SELECT generate_series(1, 10000);
      SELECT pg_current_wal_insert_lsn(); COMMIT`);
    await eventually(`the slot to pass a write to ${table}`,
      async () => (await rig.source.slots(`confirmed_flush_lsn >= '${position}'`)).join() === 't');
  }
});

test('a transaction that was open at the first start is not lost', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  await using session = new Session(rig.source.uri);
  await session.sql(`BEGIN; ${renameHome('Slow')}`);
  const server = (await rig.server()).configure(SYNC_CONFIG).start();
  await eventually('the slot to be under way', async () => (await rig.source.slots()).length > 0);
  await session.sql('COMMIT');
  assert.deepEqual(listNames(await rig.client(server, { claims: ANN }).sync()), ['Slow']);
});

test('an unreachable source and a wrong wal_level are explained and retried', async (t) => {
  const cluster = await ThrowawayCluster.create('fsync=off', 'wal_level=replica');
  const rig = await Rig.create(t, cluster);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  await cluster.stop();

  const server = (await rig.server()).configure(SYNC_CONFIG).start();
  await server.process.printed(new RegExp(`127\\.0\\.0\\.1.*${cluster.uri.port}.*refused`, 'i'));
  await cluster.start();
  await server.process.printed(/wal_level.*replica.*ALTER SYSTEM SET wal_level/);
  await cluster.sql('ALTER SYSTEM SET wal_level = logical');
  await cluster.stop();
  await cluster.start();
  assert.deepEqual(listNames(await rig.client(server, { claims: ANN }).sync()), ['Home']);
});

test('a URI may name a Unix socket, or several hosts of which the first is down', async (t) => {
  const cluster = await ThrowawayCluster.create('fsync=off', 'unix_socket_directories=/tmp');
  const rig = await Rig.create(t, cluster);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  const { password, host, port, pathname } = rig.source.uri;
  for (const place of [`${pathname}?host=/tmp&port=${port}`, `127.0.0.1:${await freePort()},${host}${pathname}`]) {
    const server = await rig.server();
    server.config.replication.connections[0].uri = `postgresql://postgres:${password}@${place}`;
    await assertLive(rig, await rig.client(server.configure(SYNC_CONFIG).start(), { claims: ANN }).sync(), place);
  }
});

test('a missing publication is explained and retried', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(SCHEMA);
  const server = (await rig.server()).configure(SYNC_CONFIG).start();
  await server.process.printed(/CREATE PUBLICATION powersync/);
  await rig.source.sql(PUBLISH_ALL);
  assert.deepEqual(listNames(await rig.client(server, { claims: ANN }).sync()), ['Home']);
});

test('a wrong password is explained and retried, and never printed', async (t) => {
  const rig = await Rig.create(t);
  const role = rig.source.name;
  await rig.source.sql(`${SCHEMA} ${PUBLISH_ALL} CREATE ROLE ${role} LOGIN REPLICATION BYPASSRLS PASSWORD 'old';
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO ${role}`);
  const uri = Object.assign(new URL(rig.source.uri), { username: role, password: 'not%40for%2Flogs' });
  const server = (await rig.server(uri)).configure(SYNC_CONFIG, { system: { logging: { level: 'debug' } } }).start();
  await server.process.printed(/password authentication failed/);

  await rig.source.sql(`ALTER ROLE ${role} PASSWORD 'not@for/logs'`);
  const ann = await rig.client(server, { claims: ANN }).sync();
  await ann.catchUp();
  assert.deepEqual(listNames(ann), ['Home']);
  assert.doesNotMatch(server.log, /not.{1,3}for.{1,3}logs/);
});

test('a second server is refused the port and the data folder of the first', async (t) => {
  const rig = await Rig.create(t);
  const first = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(first, { claims: ANN }).sync();
  const second = await rig.server();

  const { port, storage } = first.config;
  assert.match(await second.configure(SYNC_CONFIG, { port }).refusal(150), new RegExp(`${port}.*in use`));
  if (STORAGE_KIND === 'embedded') {
    const output = await second.configure(SYNC_CONFIG, { storage }).refusal(150);
    assert(output.includes(storage.path), output);
    assert.match(output, /in use|another process/);
  }
  await assertLive(rig, ann, 'Undisturbed');
  assert.equal((await rig.source.slots()).length, 1);
});
