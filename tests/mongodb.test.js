// MongoDB as the source.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { caseSuite } from './lib/cases.js';
import { ANN, listNames } from './lib/lists.js';
import { ReplicaSet, ThrowawayReplicaSet } from './lib/mongodb.js';
import { Rig } from './lib/rig.js';
import { listsConfig, sourceSuite } from './lib/source-suite.js';

/**
 * @import { TestContext } from 'node:test'
 * @import { MongoDatabase } from './lib/mongodb.js'
 * @import { Driver } from './lib/source-suite.js'
 */

/** @type {(source: MongoDatabase, name: string) => import('mongodb').Collection<any>} */
const collection = ({ db }, name) => db.collection(name);

/** @type {Driver<MongoDatabase>} */
const driver = {
  shared: ReplicaSet.shared,
  throwaway: () => ThrowawayReplicaSet.create(1),
  id: '_id AS id',
  makeLists: (source) =>
    collection(source, 'lists').insertMany([{ _id: 'home', name: 'Home', owner: 'ann' }, { _id: 'work', name: 'Work', owner: 'bob' }]),
  renameHome: (source, name) => collection(source, 'lists').updateOne({ _id: 'home' }, { $set: { name } }),
  async openBank(source, accounts) {
    await collection(source, 'accounts').insertMany(Array.from({ length: accounts }, (_, _id) => ({ _id, balance: 100, branch: 0 })));
    await collection(source, 'progress').insertOne({ _id: 1, n: 0 });
  },
  transfer: (source, { n, from, to, amount, branch }) => source.transact(async (options) => {
    await collection(source, 'accounts').updateOne({ _id: from }, { $inc: { balance: -amount } }, options);
    await collection(source, 'progress').replaceOne({ _id: 1 }, { n }, options);
    await collection(source, 'accounts').updateOne({ _id: to }, { $inc: { balance: amount }, $set: { branch } }, options);
  }),
  balances: async (source) => Object.fromEntries((await collection(source, 'accounts').find().toArray()).map(({ _id, balance }) => [_id, balance])),
};

sourceSuite(driver);

caseSuite('sources/mongodb', async (t) => {
  const rig = await Rig.create(t, ReplicaSet.shared());
  return { rig, change: (script) => rig.source.run(script) };
});

/**
 * A server for the lists, not started yet.
 * @param {TestContext} t
 * @param {Record<string, unknown>} keys For its source.
 */
async function lists(t, keys = {}, set = ReplicaSet.shared()) {
  const rig = await Rig.create(t, set);
  await driver.makeLists(rig.source);
  const server = await rig.server();
  Object.assign(server.config.replication.connections[0], keys);
  return { rig, server: server.configure(listsConfig(driver)), ann: rig.client(server, { claims: ANN }) };
}

test('post_images: read_only waits for them, and auto_configure turns them on', async (t) => {
  const { rig, server, ann } = await lists(t, { post_images: 'read_only' });
  await server.start().process.printed(/PSYNC_S1343.*collMod: "lists"/);
  await server.stop();
  for (const post_images of ['auto_configure', 'read_only']) {
    Object.assign(server.config.replication.connections[0], { post_images });
    server.configure(listsConfig(driver)).start();
    await ann.sync();
    await driver.renameHome(rig.source, post_images);
    await ann.until(() => listNames(ann).join() === post_images);
    await server.stop();
  }
});

test('a transaction of many batches is never shown in part, even after a kill inside it', async (t) => {
  const { rig, server } = await lists(t);
  const count = 9000;
  const ann = rig.client(server.start(), {
    claims: ANN,
    onLine: (line, replica) => assert(!line.checkpoint_complete || [1, count + 1].includes(replica.table('lists').length)),
  });
  await ann.sync();
  await rig.source.transact(async (options) => {
    await collection(rig.source, 'lists').insertMany(Array.from({ length: count }, () => ({ owner: 'nobody', name: 'x'.repeat(6000) })), options);
    await collection(rig.source, 'lists').updateMany({ owner: 'nobody' }, { $set: { owner: 'ann' } }, options);
  });
  await sleep(600);
  await server.kill();
  server.start();
  await ann.follow(() => ann.table('lists').length === count + 1);
});

test('documents of nearly 16 MiB are inserted, replaced and updated', async (t) => {
  const { rig, server, ann } = await lists(t);
  server.start();
  await ann.sync();
  const large = (/** @type {string} */ letter) => letter.repeat(2 ** 24 - 200);
  for (const _id of ['a', 'b']) await collection(rig.source, 'lists').insertOne({ _id, name: 'New', owner: 'ann', large: large('x') });
  await collection(rig.source, 'lists').updateMany({ name: 'New' }, { $set: { name: 'Updated', large: large('y') } });
  await collection(rig.source, 'lists').replaceOne({ _id: 'home' }, { name: 'Replaced', owner: 'ann', large: large('z') });
  await ann.catchUp();
  assert.deepEqual(listNames(ann), ['Replaced', 'Updated', 'Updated']);
});

test('a copy resumes across ids of different types, and another database is read too', async (t) => {
  const { rig, server } = await lists(t);
  const other = rig.use(await ReplicaSet.shared().createDatabase());
  const count = 30_000;
  await other.run(`await db.collection('mixed').insertMany(Array.from({length: ${count}}, (_, n) =>
    ({_id: [n, n + 0.5, 'k' + n, new ObjectId(), {n}, new Date(n)][n % 6], n, text: 'x'.repeat(4000)})))`);
  const config = `${listsConfig(driver)}\n  mixed: {auto_subscribe: true, query: "SELECT n AS id FROM ${other.name}.mixed"}
  bulk: {query: "SELECT n AS id, text FROM ${other.name}.mixed"}`;
  server.configure(config).start();
  const stored = async () => /[1-9]\d{4} rows so far|2 of 2/.test(await server.run('status').catch(() => ''));
  while (!(await stored()));
  await server.kill();
  const client = await rig.client(server.start()).sync();
  assert.equal(client.putsReceived, count);
  await collection(other, 'mixed').deleteMany({ n: { $lt: 6 } });
  await client.catchUp();
  assert.equal(client.table('mixed').length, count - 6);
});

test('storage inside the source is not synced under a wildcard, and does not feed itself', async (t) => {
  const rig = await Rig.create(t, ReplicaSet.shared());
  await driver.makeLists(rig.source);
  const server = (await rig.server()).configure(`config: {edition: 3}
streams:
  all: {auto_subscribe: true, query: "SELECT _id AS id, name FROM \\"%\\""}
  own: {auto_subscribe: true, query: "SELECT _id AS id, name FROM lists WHERE _id IN (SELECT _id FROM lists WHERE owner = auth.user_id())"}`,
  { storage: { type: 'mongodb', uri: rig.source.uri.href } }).start();
  const ann = await rig.client(server, { claims: ANN }).sync();
  await collection(rig.source, 'lists').updateMany({}, { $set: { owner: 'ann' } });
  await ann.catchUp();
  assert.deepEqual([...new Set(ann.rows.map((row) => row.split(' ', 2).join(' ')))].sort(), ['lists home', 'lists work']);
  const commits = () => rig.source.client.db('local').collection('oplog.rs').countDocuments({ 'o.applyOps.ns': `${rig.source.name}.sakia_streams` });
  const before = await commits();
  await sleep(3000);
  assert(before > 0 && await commits() <= before + 2);
});

test('a dropped database is copied again, while the old rows are served', async (t) => {
  const { rig, server, ann } = await lists(t);
  server.start();
  await ann.sync();
  await server.stop();
  await rig.source.db.dropDatabase();
  await driver.makeLists(rig.source);
  await driver.renameHome(rig.source, 'Rebuilt');
  await server.start().process.printed(/copy the source again.*another database/);
  await ann.follow(() => listNames(ann).join() === 'Rebuilt');
});

test('updates older than the server keeps snapshots for are read as they are now, and lost history starts a rebuild', async (t) => {
  const set = await ThrowawayReplicaSet.create(1, '--oplogSize', '1', '--syncdelay', '1', '--setParameter', 'minSnapshotHistoryWindowInSeconds=0');
  const { rig, server, ann } = await lists(t, {}, set);
  server.start();
  await ann.sync();
  await server.stop();
  await driver.renameHome(rig.source, 'Late');
  for (let write = 0; write < 3; write++) await collection(rig.source, 'other').insertOne({}).then(() => sleep(500));
  server.start();
  await ann.follow(() => listNames(ann).join() === 'Late');
  assert.doesNotMatch(server.log, /copy the source again/);

  await server.stop();
  await driver.renameHome(rig.source, 'Lost');
  const oplog = rig.source.client.db('local').collection('oplog.rs');
  while (await oplog.countDocuments({ ns: `${rig.source.name}.lists` })) await collection(rig.source, 'other').insertOne({ text: 'x'.repeat(2 ** 20) });
  await server.start().process.printed(/copy the source again.*replSetResizeOplog/);
  await ann.follow(() => listNames(ann).join() === 'Lost');
});

test('a standalone server is refused, and a missing privilege comes with its cure', async (t) => {
  const standalone = await lists(t, {}, await ThrowawayReplicaSet.create(0));
  await assert.rejects(standalone.server.run('test-connection'), /PSYNC_S1342.*rs\.initiate/);

  const keyFile = path.join(standalone.server.folder, 'key');
  fs.writeFileSync(keyFile, randomBytes(16).toString('hex'), { mode: 0o600 });
  const set = standalone.rig.use(await ThrowawayReplicaSet.create(1, '--keyFile', keyFile));
  const pwd = randomBytes(8).toString('hex');
  await set.use('admin', (db) => db.command({ createUser: 'root', pwd, roles: ['root'] }));
  const source = standalone.rig.use(await new ReplicaSet(set.uri.replace('//', `//root:${pwd}@`)).createDatabase());
  await driver.makeLists(source);
  await source.db.command({ createUser: 'sync', pwd, roles: ['read'] });
  const server = (await standalone.rig.server(Object.assign(new URL(source.uri), { username: 'sync', password: pwd }))).configure(listsConfig(driver));
  await assert.rejects(server.run('test-connection'), /PSYNC_S1307.*grantRolesToUser\("sync", \[\{role: "readWrite"/);

  const privileges = [{ resource: { db: source.name, collection: '_powersync_checkpoints' }, actions: ['insert', 'update'] }];
  await source.db.command({ createRole: 'marks', privileges, roles: [] });
  await source.db.command({ grantRolesToUser: 'sync', roles: ['marks'] });
  assert.deepEqual(listNames(await standalone.rig.client(server.start(), { claims: ANN }).sync()), ['Home']);
});
