// Setting up and removing each kind of storage, and what happens when it is set up wrongly or goes away.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { suite, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { ReplicaSet, ThrowawayReplicaSet } from './lib/mongodb.js';
import { ThrowawayCluster } from './lib/postgres.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { SHARED_KINDS, createStorage, mongoStorage, postgresStorage } from './lib/storage.js';
import { eventually } from './lib/wait.js';

/**
 * @import { TestContext } from 'node:test'
 * @import { Server } from './lib/server.js'
 * @import { Storage } from './lib/storage.js'
 */

/** @param {TestContext} t */
async function listsRig(t) {
  const rig = await Rig.create(t);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  /** @param {Storage} storage */
  const server = async (storage, overrides = {}) => (await rig.server(rig.source.uri, storage)).configure(SYNC_CONFIG, overrides);
  return { rig, server };
}

/**
 * Runs a command that must fail with `code`, and returns what it printed.
 * @param {Server} server
 * @param {number} code
 * @param {string[]} args
 */
async function failure(server, code, ...args) {
  const run = server.spawn(...args, '-c', server.configFile);
  assert.equal(await run.exit(), code, run.output);
  return run.output;
}

/**
 * Breaks the storage twice while the bank is being replicated to it and served from it.
 * @param {TestContext} t
 * @param {(rig: Rig) => Promise<{storage: Storage, disturb: () => Promise<unknown>}>} prepare
 */
async function assertNothingLost(t, prepare) {
  const { rig, client, audit, written } = await openBank(t, 2000);
  const { storage, disturb } = await prepare(rig);
  const start = async (/** @type {string} */ runner) =>
    (await rig.server(rig.source.uri, storage)).configure(bank.SYNC_CONFIG).start(runner);
  const servers = [await start('unified'), await start('api')];
  const clients = await Promise.all(servers.map((server, i) => client(server, bank.USERS[i]).sync()));
  for (const each of clients) each.expectsOutages = true;
  for (let round = 0; round < 2; round++) {
    await rig.source.sql(bank.largeTransaction());
    await disturb();
    const fresh = written() + 1;
    for (const each of clients) await each.follow(() => bank.lastTransaction(each) >= fresh);
  }
  await audit(clients);
}

for (const kind of ['embedded', ...SHARED_KINDS]) {
  test(`${kind}: teardown drops the slot and the data, and only when told to`, async (t) => {
    const { rig, server: make } = await listsRig(t);
    const server = await make(rig.use(await createStorage(kind)));
    assert.match(await server.run('migrate', ['up']), /up to date/);
    assert.match(await server.run('migrate', ['down']), /deleted/);
    const ann = await rig.client(server.start(), { claims: ANN }).sync();
    const [bucket] = ann.positions;
    await server.stop();

    assert.match(await failure(server, 1, 'migrate', 'down'), /sakia teardown TEARDOWN/);
    assert.match(await failure(server, 150, 'teardown'), /PSYNC_S0102/);
    assert.equal((await rig.source.slots()).length, 1);
    await server.run('teardown', ['TEARDOWN']);
    assert.deepEqual(await rig.source.slots(), []);
    assert.match(await failure(server, 1, 'compact'), /no data folder|has not been set up/);

    server.start();
    assert.deepEqual(listNames(await ann.sync()), ['Home']);
    assert.notEqual(ann.positions[0].name, bucket.name);
  });
}

test('embedded: only the unified runner is allowed', async (t) => {
  const { rig, server } = await listsRig(t);
  const refused = await server(rig.use(await createStorage('embedded')));
  assert.match(await failure(refused, 150, 'start', '-r', 'api'), /set storage.type to postgresql or mongodb/);
});

suite('postgresql', () => {
  test('it lives in the source database, under a role that owns only the schema, and never feeds itself', async (t) => {
    const rig = await Rig.create(t);
    const role = rig.source.name;
    await rig.source.sql(`${SCHEMA} ${PUBLISH_ALL} CREATE ROLE ${role} LOGIN PASSWORD 'storage'`);
    const uri = Object.assign(new URL(rig.source.uri), { username: role, password: 'storage' }).href;
    const everything = `${SYNC_CONFIG}  all: {auto_subscribe: true, query: 'SELECT id::text AS id FROM powersync."%"'}`;
    const server = (await rig.server()).configure(everything, { storage: { type: 'postgresql', uri, sslmode: 'disable' } });
    assert.match(await server.refusal(150), /CREATE SCHEMA powersync AUTHORIZATION/);

    await rig.source.sql(`CREATE SCHEMA powersync AUTHORIZATION ${role};
      CREATE TABLE powersync.theirs (id int PRIMARY KEY); INSERT INTO powersync.theirs VALUES (7)`);
    const ann = await rig.client(server.start(), { claims: ANN }).sync();
    await rig.source.sql(renameHome('Inside'));
    await ann.catchUp();
    assert.deepEqual(ann.rows.map((row) => row.split(' ', 2).join(' ')).sort(), ['lists home', 'theirs 7']);

    // Three lease renewals pass through the log meanwhile.
    const version = async (/** @type {string} */ table) => String(await rig.source.sql(`SELECT xmin FROM powersync.${table}`));
    const idle = await version('sakia_streams');
    for (let renewals = 0; renewals < 3; renewals++) {
      const lease = await version('sakia_leases');
      await eventually('a renewal', async () => (await version('sakia_leases')) !== lease);
    }
    assert.equal(await version('sakia_streams'), idle);

    await server.stop();
    await server.run('teardown', ['TEARDOWN']);
    assert.deepEqual(await rig.source.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'powersync'"), ['theirs']);
  });

  test('a newer format is refused, and left as it is', async (t) => {
    const { rig, server: make } = await listsRig(t);
    const storage = rig.use(await postgresStorage());
    const server = await make(storage);
    await server.run('migrate', ['up']);
    await storage.database.sql('UPDATE powersync.sakia_meta SET format = 99');
    assert.match(await server.refusal(150), /format 99.*Upgrade Sakia/);
    assert.match(await failure(server, 1, 'teardown', 'TEARDOWN'), /format 99/);
  });

  test('a process that may not set the storage up waits for it, and teardown waits for the process', async (t) => {
    const { rig, server: make } = await listsRig(t);
    const server = (await make(rig.use(await postgresStorage()), { migrations: { disable_auto_migration: true } })).start();
    await server.process.printed(/has not been set up.*sakia migrate up/);
    await server.run('migrate', ['up']);
    const ann = await rig.client(server, { claims: ANN }).sync();
    assert.match(await failure(server, 1, 'teardown', 'TEARDOWN'), /still replicating/);
    await ann.catchUp();
  });

  test('a restart under load loses nothing', (t) => assertNothingLost(t, async (rig) => {
    const cluster = rig.use(await ThrowawayCluster.create('fsync=off'));
    return { storage: await postgresStorage(cluster), disturb: () => cluster.restart() };
  }));

  test('an API process that loses the change signal catches up, write checkpoints included', async (t) => {
    const { rig, server: make } = await listsRig(t);
    const storage = rig.use(await postgresStorage());
    const [api, unified] = [(await make(storage)).start('api'), (await make(storage)).start()];
    const ann = await rig.client(api, { claims: ANN }).sync();
    await rig.client(unified).sync();

    api.process.signal('SIGSTOP');
    await storage.database.sql(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
      WHERE datname = current_database() AND query IN ('LISTEN sakia', 'SELECT')`);
    await rig.source.sql(renameHome('Unheard'));
    ann.server = unified;
    await Promise.all([ann.catchUp(), sleep(500).then(() => api.process.signal('SIGCONT'))]);
    assert.deepEqual(listNames(ann), ['Unheard']);
    assert.match(api.log, /lost the storage's change signal/);
  });
});

if (SHARED_KINDS.includes('mongodb')) {
  suite('mongodb', () => {
    test('a standalone server is refused', async (t) => {
      const { rig, server } = await listsRig(t);
      const standalone = rig.use(await ThrowawayReplicaSet.create(0));
      assert.match(await (await server(mongoStorage(standalone))).refusal(150), /--replSet rs0.*rs\.initiate/);
    });

    test('it needs the readWrite role, and no more', async (t) => {
      const { rig, server: make } = await listsRig(t);
      const keyFile = path.join((await rig.server()).folder, 'key');
      fs.writeFileSync(keyFile, randomBytes(16).toString('hex'), { mode: 0o600 });
      const set = rig.use(await ThrowawayReplicaSet.create(1, '--keyFile', keyFile));
      const storage = mongoStorage(set);
      const pwd = randomBytes(8).toString('hex');
      await set.use('admin', (db) => db.command({ createUser: 'root', pwd, roles: ['root'] }));
      await new ReplicaSet(set.uri.replace('//', `//root:${pwd}@`)).use(storage.name, async (db) => {
        for (const role of ['read', 'readWrite']) await db.command({ createUser: role, pwd, roles: [role] });
      });
      const as = (/** @type {string} */ username, password = pwd) => make(storage, { storage: { ...storage.config, username, password } });

      assert.match(await (await as('readWrite', 'wrong')).refusal(150), /Check the user name, the password/);
      assert.match(await (await as('read')).refusal(150), /readWrite role/);
      const server = (await as('readWrite')).start();
      const ann = await rig.client(server, { claims: ANN }).sync();
      await server.stop();
      await rig.source.sql(renameHome('Allowed'));
      server.start(); // Its takeover ends the last holder's session.
      await (await ann.connect()).catchUp();
      assert.deepEqual(listNames(ann), ['Allowed']);
      await server.stop();
      await server.run('teardown', ['TEARDOWN']);
      assert(!server.log.includes(pwd));
      assert.doesNotMatch(server.log, /error|warn/);
    });

    test('a newer format is refused, and teardown leaves other collections', async (t) => {
      const { rig, server: make } = await listsRig(t);
      const storage = rig.use(mongoStorage());
      const server = (await make(storage)).start();
      await rig.client(server).sync();
      await server.stop();
      await ReplicaSet.shared().use(storage.name, async (db) => {
        await db.collection('sync_rules').insertOne({});
        await db.collection('sakia_meta').updateOne({}, { $set: { format: 99 } });
        assert.match(await server.refusal(150), /format 99.*Upgrade Sakia/);
        await db.collection('sakia_meta').updateOne({}, { $set: { format: 1 } });
        await server.run('teardown', ['TEARDOWN']);
        assert.deepEqual((await db.collections()).map(({ collectionName }) => collectionName), ['sync_rules']);
      });
    });

    test('a step-down under load, with bulk reads on secondaries, loses nothing', (t) => assertNothingLost(t, async (rig) => {
      const set = rig.use(await ThrowawayReplicaSet.create(3));
      const storage = mongoStorage(set);
      Object.assign(storage.config, { bulk_read_preference: 'secondary' });
      return { storage, disturb: () => set.use('admin', (db) => db.command({ replSetStepDown: 11 })) };
    }));
  });
}
