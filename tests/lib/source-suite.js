// What is asked alike of MongoDB and MySQL as sources.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { SEED, seeded } from './bank-rig.js';
import { askAdmin } from './client.js';
import { Device } from './device.js';
import { Link } from './link.js';
import { Rig } from './rig.js';
import { eventually } from './wait.js';

/**
 * @template {{uri: URL} & AsyncDisposable} Source
 * @typedef {object} Driver
 * @property {() => {createDatabase: () => Promise<Source>}} shared
 * @property {() => Promise<{createDatabase: () => Promise<Source>, restart: () => Promise<void>} & AsyncDisposable>} throwaway
 * @property {string} id A query's column for a row's id.
 * @property {(source: Source) => Promise<unknown>} makeLists `lists`, with the row ("home", "Home") of the `owner` ann and
 *   the row ("work", "Work") of bob.
 * @property {(source: Source, name: string) => Promise<unknown>} renameHome
 * @property {(source: Source, accounts: number) => Promise<unknown>} openBank `accounts` with the ids from 0, each with a
 *   `balance` of 100 and a `branch`; and one row in `progress`, whose `n` is 0.
 * @property {(source: Source, change: Transfer) => Promise<unknown>} transfer One transaction, which also sets `n`.
 * @property {(source: Source) => Promise<Record<string, number>>} balances By id.
 */
/** @typedef {{n: number, from: number, to: number, amount: number, branch: number}} Transfer `to` moves to `branch`. */

/** More than one page of either source's copy. */
const ACCOUNTS = 60_000;
/** Those that clients sync and transfers touch are spread over them all. */
const STRIDE = 200;

/** @param {Driver<any>} driver */
export const listsConfig = ({ id }) => `config: {edition: 3}
streams:
  lists: {auto_subscribe: true, query: "SELECT ${id}, name FROM lists WHERE owner = auth.user_id()"}`;

/**
 * @template {{uri: URL} & AsyncDisposable} Source
 * @param {Driver<Source>} driver
 */
export function sourceSuite(driver) {
  test('a bank adds up at every checkpoint, through kills, pauses, restarts and broken links', async (t) => {
    t.diagnostic(`SAKIA_TEST_SEED=${SEED}`);
    const random = seeded('bank');
    const database = await driver.throwaway();
    const rig = await Rig.create(t, database);
    await driver.openBank(rig.source, ACCOUNTS);

    let [written, writing, restarting] = [0, true, false];
    const account = () => STRIDE * random(ACCOUNTS / STRIDE);
    const writer = (async () => {
      for (; writing; await sleep(10)) {
        const change = { n: written + 1, from: account(), to: account(), amount: 1 + random(50), branch: random(8) };
        await driver.transfer(rig.source, change).then(() => written++, (error) => assert(restarting, error));
      }
    })();
    writer.catch(() => {}); // It is awaited below.
    rig.defer(() => void (writing = false));

    const link = rig.use(await new Link(rig.source.uri).open());
    const server = (await rig.server(link.uri)).configure(`config: {edition: 3}
streams:
  progress: {auto_subscribe: true, query: "SELECT ${driver.id}, n FROM progress"}
  accounts:
    auto_subscribe: true
    query: SELECT ${driver.id}, balance FROM accounts WHERE ${driver.id.split(' ')[0]} % ${STRIDE} = 0 AND branch IN ARRAY[0, 1, 2, 3, 4, 5, 6, 7]`);
    let reached = 0;
    const client = rig.client(server, {
      onLine(line, replica) {
        if (!line.checkpoint_complete) return;
        const balances = replica.table('accounts').map(({ balance }) => balance);
        assert.deepEqual([balances.length, balances.reduce((a, b) => a + b)], [ACCOUNTS / STRIDE, 100 * ACCOUNTS / STRIDE]);
        assert(replica.table('progress')[0].n >= reached, 'the client went back in time');
        reached = replica.table('progress')[0].n;
      },
    });
    await server.start().process.printed(/copying \S+accounts/);
    await sleep(random(100));

    const faults = {
      'kill -9': () => server.kill().then(() => void server.start()),
      'cut link': async () => link.cut(),
      async SIGSTOP() {
        server.process.signal('SIGSTOP');
        await sleep(random(2000));
        server.process.signal('SIGCONT');
      },
      async 'source restart'() {
        restarting = true;
        await database.restart();
        const before = written;
        await eventually('writes to go on', () => written > before + 1);
        restarting = false;
      },
      'half-open link': async () => rig.defer(link.silence()),
      'second kill -9': () => server.kill().then(() => void server.start()),
    };
    for (const [name, fault] of Object.entries(faults)) {
      await fault();
      const [started, fresh] = [performance.now(), written + 20];
      if (!client.response) await client.connect();
      await client.follow(() => reached >= fresh);
      t.diagnostic(`${name}: fresh data after ${Math.round(performance.now() - started)} ms`);
    }

    writing = false;
    await writer;
    await client.catchUp();
    const balances = await driver.balances(rig.source);
    for (const { id, balance } of client.table('accounts')) assert.equal(balance, balances[id]);
    assert.doesNotMatch(server.log, /copy the source again/);
    t.diagnostic(`${written} transactions; ${client.checkpoints} checkpoints verified`);
  });

  test('the real SDK gets its rows, changes, and its own write back', async (t) => {
    const rig = await Rig.create(t, driver.shared());
    await driver.makeLists(rig.source);
    const server = (await rig.server()).configure(listsConfig(driver)).start();
    const device = new Device(rig, server.folder, (name) => driver.renameHome(rig.source, name));
    await device.connect(server.url);
    await device.shows('SELECT name FROM lists', ['Home']);
    await driver.renameHome(rig.source, 'Changed');
    await device.shows('SELECT name FROM lists', ['Changed']);
    await device.db.execute("UPDATE lists SET name = 'mine'");
    await device.shows('SELECT name FROM lists', ['MINE']);
  });

  test('init, test-connection, validate, status and the admin API lead to a first sync', async (t) => {
    const rig = await Rig.create(t, driver.shared());
    await driver.makeLists(rig.source);
    const server = await rig.server();
    server.configFile = path.join(server.folder, 'powersync.yaml');
    const edit = (/** @type {string} */ file, /** @type {RegExp} */ pattern, /** @type {string} */ text) =>
      fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(pattern, text));
    const init = server.spawn('init', rig.source.uri.href);
    assert.equal(await init.exit(), 0, init.output);
    assert.match(await server.run('test-connection'), /source is ready/);
    edit(server.configFile, /8080/, String(server.config.port));
    edit(server.syncConfigFile, /^ {2}# /gm, '  ');
    fs.appendFileSync(server.syncConfigFile, '  absent: {query: SELECT * FROM absent}\n');
    assert.match(await server.run('validate'), /has no table \S+absent[^]*errors: 0/);
    server.start();
    assert.match(await server.run('client', ['--sub', 'ann']), /^lists home \{.*"name":"Home".*\}\n$/);
    await eventually('the status', async () => /state +serving\nsource +m\w+:\/\/127[^@]*\n[^]*serving at \S+, 1 of 1 tables/.test(await server.run('status')));

    await server.stop();
    await rig.client(server.configure(listsConfig(driver)).start()).sync();
    const { data } = await askAdmin(server, 'POST /api/admin/v1/schema', {});
    const { tables } = data.connections[0].schemas.find((/** @type {any} */ { name }) => name === data.defaultSchema);
    assert.deepEqual(tables.map((/** @type {any} */ { name, columns }) => `${name} ${columns.length}`), ['lists 3']);
  });
}
