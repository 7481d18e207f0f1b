// Changing the sync config: what is kept, what serves meanwhile, and what is refused.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank, seeded } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { request } from './lib/client.js';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { eventually } from './lib/wait.js';

/**
 * @import { TestContext } from 'node:test'
 */

const WITH_TIPS = `${SYNC_CONFIG}  tips: {auto_subscribe: true, query: SELECT * FROM tips}\n`;

/**
 * Syncs Ann, through a relay to the source that `stallTips` holds up in the copy of that table.
 * @param {TestContext} t
 */
async function setUp(t) {
  const rig = await Rig.create(t);
  await rig.source.sql(`${SCHEMA} CREATE TABLE tips AS SELECT generate_series(1, 1000) AS id, 'a useful tip' AS tip;
    ALTER TABLE tips ADD PRIMARY KEY (id); ${PUBLISH_ALL}`);
  const relay = await rig.relay();
  const server = (await rig.server(relay.uri)).configure(SYNC_CONFIG).start();
  const ann = await rig.client(server, { claims: ANN }).sync();
  return {
    rig, relay, server, ann,
    stallTips: () => relay.stall((chunk) => chunk.includes('a useful tip')),
    deploy: (/** @type {string} */ config) => server.configure(config).process.signal('SIGHUP'),
    async assertLive(/** @type {string} */ name) {
      await rig.source.sql(renameHome(name));
      await ann.catchUp();
      assert.deepEqual(listNames(ann), [name]);
    },
  };
}

test('a new stream is copied while the rest serves, and a client downloads only that', async (t) => {
  const { rig, relay, server, ann, stallTips, deploy, assertLive } = await setUp(t);
  const slots = await rig.source.slots();
  deploy(WITH_TIPS);
  await stallTips();
  await assertLive('During');
  assert.deepEqual(ann.table('tips'), []);

  // A table that serves is copied again ahead of the deploy's.
  await rig.source.sql("ALTER TABLE lists ADD colour text DEFAULT 'red'");
  await ann.catchUp();
  assert.equal(ann.table('lists')[0].colour, 'red');

  relay.release();
  await ann.until(() => ann.table('tips').length === 1000);
  await assertLive('After');
  assert.equal(ann.opsReceived, 1000 + 4);
  assert.deepEqual(await rig.source.slots(), slots);
  assert.equal(server.log.match(/copying public\.members/g)?.length, 1);
});

test('a deploy at the start keeps the same, and one that copies nothing takes effect too', async (t) => {
  const { server, ann, deploy } = await setUp(t);
  await server.stop();
  server.configure(WITH_TIPS).start();
  await (await ann.connect()).until(() => ann.table('tips').length === 1000);
  deploy(WITH_TIPS.replace('tips: {auto_subscribe: true', 'tips: {auto_subscribe: false'));
  await ann.until(() => ann.table('tips').length === 0);
  assert.equal(ann.opsReceived, 1000 + 1);
  assert.equal(server.log.match(/copying public\.tips/g)?.length, 1);
});

test('a stream that is removed leaves clients and the store, and stays gone while its table changes', async (t) => {
  const { rig, server, ann, deploy, assertLive } = await setUp(t);
  const both = `${WITH_TIPS}  ids: {auto_subscribe: true, query: SELECT id FROM tips AS ids WHERE id < 3}`;
  deploy(both);
  await ann.until(() => ann.table('ids').length === 2);
  const removed = ann.positions.find(({ name }) => name.startsWith('tips'))?.name ?? '';
  await server.run('compact', ['--buckets', removed]);

  deploy(both.replace(/ {2}tips:.*\n/, ''));
  await ann.until(() => ann.table('tips').length === 0);
  await server.run('compact');
  await rig.source.sql("UPDATE tips SET tip = 'changed'; DELETE FROM tips WHERE id = 1");
  await assertLive('After');
  assert.deepEqual(ann.table('ids'), [{ id: 2 }]);
  assert.equal(server.log.match(/copying public\.tips/g)?.length, 1);
  assert.doesNotMatch(await server.run('compact'), /old sync configs/);
});

test('a deploy that is replaced or undone midway is given up', async (t) => {
  const { relay, server, ann, stallTips, deploy, assertLive } = await setUp(t);
  deploy(WITH_TIPS);
  await stallTips();
  deploy(SYNC_CONFIG);
  await server.process.printed(/(reading the sync config again[^]*){2}is serving/);
  relay.release();
  await assertLive('Undone');
  assert.deepEqual(ann.table('tips'), []);

  deploy(WITH_TIPS);
  await stallTips();
  deploy(WITH_TIPS.replace('SELECT * FROM tips', 'SELECT id FROM tips WHERE id = 7'));
  await ann.until(() => ann.table('tips').length > 0);
  assert.deepEqual(ann.table('tips'), [{ id: 7 }]);
  relay.release();
});

test('when nothing can be kept, a second stream takes over and the old slot goes', async (t) => {
  const { rig, relay, ann, stallTips, deploy, assertLive } = await setUp(t);
  deploy(WITH_TIPS.replace('edition: 3', 'edition: 3\n  timestamps_iso8601: false'));
  await stallTips();
  await assertLive('During');
  assert.equal((await rig.source.slots()).length, 2);

  relay.release();
  await ann.until(() => ann.ended);
  assert(ann.response?.complete, 'the connection was cut');
  await ann.sync();
  assert.equal(ann.table('tips').length, 1000);
  await assertLive('After');
  await eventually('one slot to be left', async () => (await rig.source.slots('active')).join() === 't');
});

test('a config that is invalid, or would stop replication, never replaces a working one', async (t) => {
  const { rig, server, ann, deploy, assertLive } = await setUp(t);
  deploy(WITH_TIPS.replace('FROM tips', 'FROM tips LIMIT 1'));
  await server.process.printed(/sync-config\.yaml:12:\d+.*LIMIT[^]*last good/);
  await assertLive('Invalid');

  await rig.source.sql('CREATE TABLE sums (id int, twice int GENERATED ALWAYS AS (2 * id) STORED); INSERT INTO sums VALUES (1)');
  deploy(`${SYNC_CONFIG}  sums: {auto_subscribe: true, query: SELECT * FROM sums}`);
  await server.process.printed(/the deploy is waiting.*generated column/);
  await assertLive('Unsafe');
  await rig.source.sql('ALTER TABLE sums ADD PRIMARY KEY (id)');
  await ann.until(() => ann.table('sums').length === 1);
});

test('the admin API validates and deploys', async (t) => {
  const rig = await Rig.create(t);
  const api = { tokens: ['admin-secret'] };
  const server = await rig.serve(`${SCHEMA} CREATE TABLE loose (id int);`, '', { sync_config: undefined, api });
  await server.process.printed(/listening/);
  /**
   * @param {string} path
   * @param {object | string} body
   */
  async function post(path, body, headers = {}) {
    const response = await request(server, `POST /api/${path}`, { body, headers: { authorization: 'Bearer admin-secret', ...headers } });
    return { status: response.statusCode, ...JSON.parse(await text(response)) };
  }
  const validate = async (/** @type {string} */ sync_rules) => (await post('admin/v1/validate', { sync_rules })).data;
  const DEPLOY = 'sync-rules/v1/deploy';

  const good = await validate(SYNC_CONFIG);
  assert.deepEqual(good.errors, []);
  assert.deepEqual(good.connections[0].tables[1], {
    schema: 'public', name: 'members', replication_id: ['user_id', 'list_id'], data_queries: false, parameter_queries: true, errors: [],
  });
  const levels = async (/** @type {string} */ config) =>
    (await validate(config)).errors.map((/** @type {{level: string}} */ { level }) => level);
  assert.deepEqual(await levels(WITH_TIPS), ['warning']);
  assert.deepEqual(await levels(WITH_TIPS.replace('FROM tips', 'FROM loose')), ['fatal']);
  assert.deepEqual(await levels('streams: ['), ['fatal']);

  for (const authorization of ['', 'Bearer wrong', 'Bearer ', 'admin-secret']) {
    assert.equal((await post(DEPLOY, { content: SYNC_CONFIG }, { authorization })).status, 401);
  }
  assert.equal((await post(DEPLOY, {})).status, 400);
  const { data } = await post(DEPLOY, { content: SYNC_CONFIG });
  const ann = await rig.client(server, { claims: ANN }).sync();
  assert.deepEqual(await rig.source.slots(), [data.slot_name]);

  assert.equal((await post(DEPLOY, { content: 'streams: [' })).error.code, 'PSYNC_R0001');
  const shouting = SYNC_CONFIG.replace('SELECT * FROM lists', 'SELECT id, upper(name) AS name FROM lists');
  assert.deepEqual((await post(DEPLOY, shouting, { 'content-type': 'application/yaml' })).data, data);
  await ann.until(() => listNames(ann).join() === 'HOME');

  await server.stop();
  server.start();
  assert.deepEqual(listNames(await ann.sync()), ['HOME']);
  await server.stop();
  await server.configure(shouting, { api }).start().process.printed(/listening/);
  assert.equal((await post(DEPLOY, { content: SYNC_CONFIG })).error.code, 'PSYNC_S4105');
  assert(!server.log.includes('admin-secret'));
});

test('deploys and kills under a writing source never show a client a state that the source did not have', async (t) => {
  const { rig, client, audit } = await openBank(t, 4000);
  const server = (await rig.server()).configure(bank.SYNC_CONFIG).start();
  const random = seeded(t.name);
  const clients = await Promise.all(bank.USERS.slice(0, 2).map((sub) => client(server, sub).sync()));
  const buckets = () => String([...new Set(clients[0].positions.map(({ name }) => name.split('[')[0]))].sort());

  // Each selects the same rows as before, but is a new definition.
  let config = bank.SYNC_CONFIG;
  for (const [round, table] of ['accounts', 'tallies', 'documents', 'accounts', 'tallies', 'members'].entries()) {
    const before = buckets();
    config = config.replace(new RegExp(`(SELECT \\* FROM ${table})(?: WHERE (.*))?`), (_, select, where) =>
      `${select} WHERE ${where ?? 'true'} AND length(id) != ${100 + round}`);
    server.configure(config).process.signal('SIGHUP');
    if (round % 2 === 1) {
      await sleep(random(300));
      await server.kill();
      server.start();
      await Promise.all(clients.map((each) => each.connect()));
    }
    await clients[0].until(() => buckets() !== before);
    await server.run('compact');
  }
  await audit(clients);
  assert.equal((await rig.source.slots()).length, 1);
});
