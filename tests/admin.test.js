// The admin API, probes, metrics and `sakia status`.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ask, askAdmin, ready, request } from './lib/client.js';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { ThrowawayCluster } from './lib/postgres.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { freePort } from './lib/server.js';
import { SHARED_KINDS, createStorage } from './lib/storage.js';
import { eventually } from './lib/wait.js';

/** @import { Server } from './lib/server.js' */

/**
 * Waits until the status lists a problem that matches or, unless `present`, lists none.
 * @param {Server} server
 * @param {RegExp} pattern
 */
async function reports(server, pattern, present = true) {
  let problems = '';
  await eventually(() => `${pattern} to be ${present ? 'in' : 'gone from'} ${problems}`, async () => {
    problems = JSON.stringify((await askAdmin(server, 'GET /api/sakia/v1/status')).data.problems);
    return pattern.test(problems) === present;
  });
}

const scrape = async (/** @type {number} */ port) => (await fetch(`http://127.0.0.1:${port}/metrics`)).text();

test('the official routes', async (t) => {
  const rig = await Rig.create(t);
  const server = await ready(await rig.serve(SCHEMA, SYNC_CONFIG));
  const [slot] = await rig.source.slots();

  await t.test('each takes an admin token, and no other', async () => {
    for (const route of [
      ...['diagnostics', 'validate', 'reprocess', 'schema', 'execute-sql'].map((name) => `POST /api/admin/v1/${name}`),
      ...['validate', 'deploy', 'reprocess'].map((name) => `POST /api/sync-rules/v1/${name}`),
      'GET /api/sync-rules/v1/current', 'GET /api/sakia/v1/status', 'GET /api/sakia/v1/buckets', 'POST /api/sakia/v1/explain',
    ]) {
      for (const claims of [undefined, ANN]) assert.equal((await ask(server, route, { claims })).status, 401, route);
    }
  });

  await t.test('diagnostics', async () => {
    const { data } = await askAdmin(server, 'POST /api/admin/v1/diagnostics', { sync_rules_content: true });
    assert.equal(data.connections[0].connected, true);
    assert(!JSON.stringify(data).includes(rig.source.uri.password));
    const { content, connections: [connection] } = data.active_sync_rules;
    assert.equal(content, SYNC_CONFIG);
    assert.partialDeepStrictEqual(connection, { slot_name: slot, initial_replication_done: true, wal_status: 'reserved' });
    assert.match(connection.last_lsn, /^[0-9A-F]{8}\/[0-9A-F]{8}$/);
    assert.deepEqual(connection.tables.find((/** @type {{name: string}} */ { name }) => name === 'members'), {
      schema: 'public', name: 'members', replication_id: ['user_id', 'list_id'], data_queries: false, parameter_queries: true, errors: [],
    });
  });

  await t.test('schema', async () => {
    const { data } = await askAdmin(server, 'POST /api/admin/v1/schema', {});
    assert.partialDeepStrictEqual(data.connections[0].schemas, [{
      name: 'public',
      tables: [{ name: 'lists', columns: [{ name: 'id', sqlite_type: 2, pg_type: 'text' }, { name: 'name' }] }],
    }]);
  });

  await t.test('validate gives offsets as JavaScript counts them', async () => {
    const sync_rules = `# 😀\r\n${SYNC_CONFIG.replace('FROM lists', 'FROM lists LIMIT 1')}`;
    const { data: { errors: [{ location }] } } = await askAdmin(server, 'POST /api/admin/v1/validate', { sync_rules });
    assert.equal(sync_rules.slice(location.start_offset, location.end_offset), 'LIMIT');
  });

  await t.test('the sync rules routes', async () => {
    const check = (/** @type {string} */ content) => askAdmin(server, 'POST /api/sync-rules/v1/validate', { content });
    assert.partialDeepStrictEqual(await check('streams: 1'), { valid: false });
    assert.partialDeepStrictEqual(await check(SYNC_CONFIG), { valid: true, bucket_definitions: ['stream lists', 'stream todos'] });
    assert.partialDeepStrictEqual((await askAdmin(server, 'GET /api/sync-rules/v1/current')).data,
      { current: { slot_name: slot, content: SYNC_CONFIG, valid: true }, next: null });
  });

  await t.test('reprocess copies everything again, under a new slot', async () => {
    const ann = await rig.client(server, { claims: ANN }).sync();
    const { data } = await askAdmin(server, 'POST /api/admin/v1/reprocess', {});
    await eventually('the new slot alone', async () => (await rig.source.slots()).join() === data.connections[0].slot_name);
    assert.notEqual(data.connections[0].slot_name, slot);
    await rig.source.sql(renameHome('House'));
    await ann.follow(() => listNames(ann).includes('House'));
  });

  await t.test('execute-sql needs debug_api, and keeps arguments apart from the statement', async () => {
    const body = { sql: { query: 'SELECT $1::text AS a, $2::int + 1 AS b, NULL AS c', args: ["'; DROP TABLE lists; --", 1] } };
    const execute = async () => (await askAdmin(server, 'POST /api/admin/v1/execute-sql', body)).data;
    assert.match((await execute()).error, /debug_api/);
    await server.stop();
    Object.assign(server.config.replication.connections[0], { debug_api: true });
    await ready(server.configure(SYNC_CONFIG).start());
    assert.deepEqual(await execute(), { success: true, results: { columns: ['a', 'b', 'c'], rows: [[body.sql.args[0], 2, null]] } });
  });
});

test('metrics count what happens, and the log can be JSON', async (t) => {
  const rig = await Rig.create(t);
  const port = await freePort();
  const server = await rig.serve(SCHEMA, SYNC_CONFIG, { telemetry: { prometheus_port: port }, system: { logging: { format: 'json' } } });
  const ann = await rig.client(server, { claims: ANN }).sync();
  await rig.source.sql(renameHome('House'));
  await ann.until(() => listNames(ann).includes('House'));
  await request(server, 'POST /sync/stream', { claims: { ...ANN, aud: 'other' } });

  const metrics = Object.fromEntries((await scrape(port)).split('\n').map((line) => line.split(' ')));
  assert.partialDeepStrictEqual(metrics, {
    powersync_concurrent_connections: '1',
    powersync_operations_synced_total: '2',
    powersync_rows_replicated_total: '7',
    powersync_transactions_replicated_total: '1',
    sakia_commit_to_client_seconds_count: '1',
    'sakia_errors_total{kind="token"}': '1',
    sakia_stuck: '0',
  });
  assert(Number(metrics.powersync_data_sent_bytes_total) > 500);
  assert.equal((await ask(server, 'GET /metrics')).status, 404, 'the public port has them');
  for (const line of server.log.trim().split('\n')) assert(JSON.parse(line).message, line);
});

test('a copy shows its progress', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(`${SCHEMA} ${PUBLISH_ALL}
    INSERT INTO todos SELECT n, 'home', repeat('x', 500) FROM generate_series(1, 60000) n; UPDATE todos SET title = 'the last' WHERE id = '60000'`);
  const relay = await rig.relay();
  const server = (await rig.server(relay.uri)).configure(SYNC_CONFIG).start();
  await relay.stall((chunk) => chunk.includes('the last'));
  await eventually('its progress', async () => /^state +starting$[^]*copying public\.todos: [1-9]\d* rows so far/m.test(await server.run('status')));
  relay.release();
});

for (const kind of ['embedded', ...SHARED_KINDS]) {
  test(`the size of ${kind} storage is a metric, and \`sakia status\` reads it with or without a server`, async (t) => {
    const rig = await Rig.create(t);
    await rig.source.sql(SCHEMA + PUBLISH_ALL);
    const port = await freePort();
    const server = await rig.server(rig.source.uri, rig.use(await createStorage(kind)));
    await ready(server.configure(SYNC_CONFIG, { telemetry: { prometheus_port: port } }).start());
    await server.stop();
    assert.match(await server.run('status'), /no server answered[^]*serving at/);

    await ready(server.start());
    await eventually('the status', async () => /^state +serving$/m.test(await server.run('status')));
    await eventually('the sizes', async () => (await scrape(port)).match(/^powersync_\w+_storage_size_bytes [1-9]/gm)?.length === 3);
  });
}

test('the sync role serves only probes, and only if asked; a rejected address is not connected to', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.server(rig.source.uri, rig.use(await createStorage('postgresql')));
  Object.assign(server.config.replication.connections[0], { reject_ip_ranges: ['local'] });
  await server.configure(SYNC_CONFIG).start('sync').process.printed(/127\.0\.0\.1.*reject/);
  await assert.rejects(ask(server, 'GET /probes/liveness'), /ECONNREFUSED/);
  await server.stop();

  await server.configure(SYNC_CONFIG, { healthcheck: { probes: { use_http: true } } }).start('sync').process.printed(/listening/);
  assert.equal((await ask(server, 'GET /probes/liveness')).status, 200);
  assert.equal((await ask(server, 'POST /sync/stream', { claims: ANN, body: {} })).status, 404);
});

test('when the source goes, only the sync probe fails, and the status says why', async (t) => {
  const cluster = await ThrowawayCluster.create('fsync=off');
  const rig = await Rig.create(t, cluster);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  const server = await rig.server();
  Object.assign(server.config.replication.connections[0], { heartbeat_interval_seconds: 1 });
  await rig.client(server.configure(SYNC_CONFIG).start(), { claims: ANN }).sync();
  const probes = async () => (await Promise.all(['startup', 'readiness', 'liveness', 'sync']
    .map(async (name) => (await ask(server, `GET /probes/${name}`)).status))).join();

  assert.equal(await probes(), '200,200,200,200');
  assert.deepEqual(fs.readdirSync(path.join(server.folder, '.probes')).sort(), ['poll', 'ready', 'startup']);
  await eventually('the status', async () => /^state +serving$[^]*^clients +1$[^]*3 of 3 tables/m.test(await server.run('status')));

  await cluster.stop();
  await eventually('the sync probe to fail', async () => (await probes()) === '200,200,200,400');
  const status = server.spawn('status', '-c', server.configFile, '--url', server.url);
  assert.equal(await status.exit(), 1);
  assert.match(status.stdout, /^state +stuck$[^]*^error .*refused/m);
  await cluster.start();
  await eventually('it to pass again', async () => (await probes()) === '200,200,200,200');
});

test('a slot that nobody reads, and one of ours that is running out of WAL, are reported', async (t) => {
  const rig = await Rig.create(t, await ThrowawayCluster.create('fsync=off', 'max_slot_wal_keep_size=64MB'));
  const server = await ready(await rig.serve(SCHEMA, SYNC_CONFIG));
  await rig.source.sql("SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')");
  await reports(server, /pg_drop_replication_slot\('forgotten'\)/);
  await rig.source.sql("SELECT pg_drop_replication_slot('forgotten')");
  await reports(server, /slot/, false);

  // Replication pauses without its publication.
  await server.stop();
  await rig.source.sql("DROP PUBLICATION powersync; SELECT pg_logical_emit_message(true, 'filler', repeat('x', 55000000))");
  await reports(await ready(server.start()), /over half of max_slot_wal_keep_size \(64/);
});

test('row security stops the one table that has it, until it is cured', async (t) => {
  const rig = await Rig.create(t);
  const role = rig.source.name;
  await rig.source.sql(`${SCHEMA} ${PUBLISH_ALL} CREATE ROLE ${role} LOGIN REPLICATION PASSWORD 'a-password';
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO ${role}; ALTER TABLE todos ENABLE ROW LEVEL SECURITY`);
  const server = await rig.server(Object.assign(new URL(rig.source.uri), { username: role, password: 'a-password' }));
  const subscriptions = [{ stream: 'todos', parameters: { list: 'home' } }];
  const ann = await rig.client(server.configure(SYNC_CONFIG).start(), { claims: ANN, subscriptions }).sync();
  await reports(server, /row security.*todos.*BYPASSRLS/);
  await rig.source.sql(`${renameHome('House')} INSERT INTO todos VALUES ('eggs', 'home', 'Buy eggs')`);
  await ann.catchUp();
  assert.deepEqual([listNames(ann), ann.table('todos')], [['House'], []]);

  await rig.source.sql(`CREATE POLICY everything ON todos FOR SELECT TO ${role} USING (true)`);
  await ann.catchUp();
  assert.equal(ann.table('todos').length, 2);
  await reports(server, /row security/, false);

  // The log is not subject to it, so a table that has been copied goes on.
  await rig.source.sql("DROP POLICY everything ON todos; DELETE FROM todos WHERE id = 'eggs'");
  await ann.catchUp();
  assert.deepEqual(ann.table('todos').map(({ id }) => id), ['milk']);
});
