// MySQL as the source.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { SEED, seeded } from './lib/bank-rig.js';
import { caseSuite } from './lib/cases.js';
import { askAdmin } from './lib/client.js';
import { ANN, listNames } from './lib/lists.js';
import { MysqlServer, ThrowawayMysql } from './lib/mysql.js';
import { Rig } from './lib/rig.js';
import { listsConfig, sourceSuite } from './lib/source-suite.js';

/**
 * @import { MysqlDatabase } from './lib/mysql.js'
 * @import { Driver } from './lib/source-suite.js'
 */

/** @param {number} count */
const numbers = (count) => `(WITH RECURSIVE d (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM d WHERE n < 999)
  SELECT a.n * 1000 + b.n AS n FROM d a, d b WHERE a.n * 1000 < ${count} HAVING n < ${count}) numbers`;

/** @type {Driver<MysqlDatabase>} */
const driver = {
  shared: MysqlServer.shared,
  throwaway: () => ThrowawayMysql.create(),
  id: 'id',
  makeLists: (source) => source.sql(`CREATE TABLE lists (id varchar(20) PRIMARY KEY, name text, owner text);
    INSERT INTO lists VALUES ('home', 'Home', 'ann'), ('work', 'Work', 'bob');`),
  renameHome: (source, name) => source.sql(`UPDATE lists SET name = '${name}' WHERE id = 'home';`),
  openBank: (source, accounts) => source.sql(`CREATE TABLE accounts (id int PRIMARY KEY, balance int, branch int);
    INSERT INTO accounts SELECT n, 100, 0 FROM ${numbers(accounts)};
    CREATE TABLE progress (id int, n int); INSERT INTO progress VALUES (1, 0);`),
  transfer: (source, { n, from, to, amount, branch }) => source.sql(`BEGIN;
    UPDATE accounts SET balance = balance - ${amount} WHERE id = ${from}; UPDATE progress SET n = ${n};
    UPDATE accounts SET balance = balance + ${amount}, branch = ${branch} WHERE id = ${to}; COMMIT;`),
  balances: async (source) => Object.fromEntries((await source.sql('SELECT id, balance FROM accounts;')).map((line) => line.split('\t').map(Number))),
};

sourceSuite(driver);

caseSuite('sources/mysql', async (t) => {
  const rig = await Rig.create(t, MysqlServer.shared());
  return { rig, change: (script) => rig.source.sql(script) };
});

/**
 * Random SQL literals, by column type.
 * @param {(below: number) => number} random
 * @returns {Record<string, () => string | number>}
 */
function generators(random) {
  const digits = (/** @type {number} */ count) => Array.from({ length: count }, () => random(3) ? random(10) : 0).join('');
  const sign = () => random(2) ? '-' : '';
  const double = (range = 25) => `${sign()}${1 + random(9)}.${digits(random(18))}e${random(2 * range) - range}`;
  const clock = (/** @type {number} */ hours) => `${random(hours)}:${random(60)}:${random(60)}.${digits(6)}`;
  const date = (first = 0, years = 10_000) => `${String(first + random(years)).padStart(4, '0')}-${1 + random(12)}-${1 + random(28)}`;
  const text = () => `'${Array.from({ length: random(9) }, () => ['a', ' ', 'é', '€', '日', 'я', '😀', '\\\\', '"', '\\n', '\\Z', '\\0'][random(12)]).join('')}'`;
  /** @type {(depth: number) => string} */
  const json = (depth) => [
    double, () => double(300), text, () => `${sign()}${digits(1 + random(18))}`, () => '18446744073709551615', () => 'NULL', () => 'TRUE',
    () => `${sign()}${digits(1 + random(20))}.${digits(1 + random(12))}`, () => `TIMESTAMP '${date(1, 9999)} ${clock(24)}'`,
    () => `DATE '${date(1, 9999)}'`, () => `TIME '${sign()}${clock(838)}'`, () => `X'${digits(2 * random(80))}'`,
    () => random(30) ? text() : "REPEAT('x', 70000)",
    () => `JSON_ARRAY(${Array.from({ length: random(5) }, () => json(depth - 1))})`,
    () => `JSON_OBJECT(${Array.from({ length: random(5) }, () => `${text()}, ${json(depth - 1)}`)})`,
  ][random(depth > 0 ? 15 : 13)]();
  /** @type {Record<string, () => string | number>} */
  const types = {
    json: () => `JSON_ARRAY(${json(3)}, ${json(3)}, ${double()})`,
    float: double, double: () => double(300), 'float(7,2)': () => double(4), year: () => random(4) ? 1901 + random(255) : 0,
    date: () => `'${date()}'`, 'bit(1)': () => random(2), 'bit(13)': () => random(2 ** 13), 'bit(64)': () => digits(19),
    'binary(5)': () => `X'${digits(2 * random(6))}'`, 'varbinary(300)': () => `X'${digits(2 * random(9))}'`, tinyblob: text, longtext: text,
    "enum('a','b''c','d\\\\e','é,')": () => random(5), 'int(8) zerofill': () => random(1000),
    [`set(${Array.from({ length: 64 }, (_, i) => `'m${i}'`)})`]: () => `(${digits(18)} << ${random(9)})`,
    point: () => `POINT(${double()}, ${double()})`,
  };
  for (const size of ['tiny', 'small', 'medium', '', 'big']) {
    for (const type of [`${size}int`, `${size}int unsigned`]) types[type] = () => `${sign()}${digits(1 + random(21))}`;
  }
  for (const shape of ['1,0', '5,5', '10,2', '18,9', '65,30', '40,0']) types[`decimal(${shape})`] = () => `${sign()}0${digits(random(36))}.${digits(30)}`;
  for (let precision = 0; precision <= 6; precision++) {
    types[`time(${precision})`] = () => `'${sign()}${clock(random(2) ? 838 : 1)}'`;
    types[`datetime(${precision})`] = () => `'${date()} ${clock(24)}'`;
    types[`timestamp(${precision})`] = () => `'${date(1971, 66)} ${clock(24)}'`;
  }
  for (const charset of ['utf8mb4', 'utf8mb3', 'latin1', 'cp1251', 'koi8r', 'sjis', 'ujis', 'gbk', 'gb18030', 'big5', 'euckr', 'ucs2', 'utf16', 'utf16le', 'utf32']) {
    for (const type of ['char(9)', 'char(100)', 'varchar(9)']) types[`${type} CHARACTER SET ${charset}`] = text;
  }
  return types;
}

test('random values of every type are the same from the log as from a copy', async (t) => {
  t.diagnostic(`SAKIA_TEST_SEED=${SEED}`);
  const random = seeded('values');
  const types = Object.entries(generators(random));
  const rows = Array.from({ length: 300 }, (_, id) => `(${id}, ${types.map(([, make]) => random(20) ? make() : 'NULL')})`);
  const rig = await Rig.create(t, MysqlServer.shared());
  await rig.source.sql(`SET sql_mode = ''; CREATE TABLE copied (id int, ${types.map(([type], i) => `c${i} ${type}`)}) ROW_FORMAT = DYNAMIC;
    CREATE TABLE logged LIKE copied; INSERT INTO copied VALUES ${rows};`);
  const columns = `*, ${types.map(([type], i) => `${/bi[tn]|blob|point/.test(type) ? `hex(c${i})` : 0} AS h${i}`)}`;
  const client = await rig.client((await rig.server()).configure(`config: {edition: 3, timestamp_max_precision: microseconds}
streams:
  all: {auto_subscribe: true, queries: ["SELECT ${columns} FROM copied", "SELECT ${columns} FROM logged"]}`).start()).sync();
  const copied = client.table('copied').sort((a, b) => a.id - b.id);
  assert.equal(copied.length, rows.length);
  assert.deepEqual(copied.map(({ c0 }) => c0 ?? 'NULL'), await rig.source.sql('SELECT c0 FROM copied ORDER BY id;'));

  // Without a key, a row is deleted only if every one of its values is spelled as the copy had it.
  await rig.source.sql("SET sql_mode = ''; INSERT INTO logged SELECT * FROM copied; DELETE FROM copied;");
  await client.catchUp();
  for (const row of client.table('logged')) assert.deepEqual(row, copied[row.id]);
  assert.deepEqual([client.table('copied').length, client.table('logged').length], [0, rows.length]);
  assert.equal(client.server.log.match(/copying/g)?.length, 2, 'a table was copied again');
});

test('a copy pages along keys of every kind, and gives each row once', async (t) => {
  const count = 50_100;
  const keys = {
    'varchar(20) COLLATE utf8mb4_0900_ai_ci': "CONCAT(ELT(1 + n % 3, 'É', 'e', 'Z'), n)",
    'varchar(20) CHARACTER SET latin1': "CONCAT(ELT(1 + n % 3, 'Å', 'a', 'Z'), n)",
    'binary(16)': 'UNHEX(MD5(n))',
    'datetime(3)': "TIMESTAMP '2031-01-01 00:00:00' + INTERVAL n * 1000 MICROSECOND",
    'decimal(30,20)': '1 + n * 0.00000000000000000001',
    float: 'n / 7',
    'bit(20)': 'n',
  };
  const rig = await Rig.create(t, MysqlServer.shared());
  await rig.source.sql(Object.entries(keys).map(([type, value], i) =>
    `CREATE TABLE paged_${i} (kind enum('z', 'a'), k ${type}, id int, PRIMARY KEY (kind, k));
     INSERT INTO paged_${i} SELECT 1 + (n < 20), ${value}, n FROM ${numbers(count)};`).join('\n'));
  const server = (await rig.server()).configure('config: {edition: 3}\nstreams: {all: {auto_subscribe: true, query: SELECT id FROM "paged_%"}}').start();
  assert.equal((await rig.client(server, { keepRows: false }).sync()).putsReceived, count * Object.keys(keys).length);
});

test('transactions of other servers, and tagged ones, are followed and resumed after', async (t) => {
  const rig = await Rig.create(t, MysqlServer.shared());
  await driver.makeLists(rig.source);
  const server = (await rig.server()).configure(listsConfig(driver), {}).start();
  const ann = await rig.client(server, { claims: ANN }).sync();
  const other = randomUUID();
  for (const gtid of [`${other}:70000`, `${other}:3`, `${other}:job:300`, 'AUTOMATIC:job']) {
    await rig.source.sql(`SET gtid_next = '${gtid}'; UPDATE lists SET name = '${gtid}' WHERE id = 'home';`);
    await ann.catchUp();
    assert.deepEqual(listNames(ann), [gtid]);
    await server.stop();
    server.start();
    await ann.sync();
  }
  await ann.catchUp();
  assert.equal(ann.putsReceived, 5);
  assert.doesNotMatch(server.log, /error/);
});

test('each missing setting and privilege comes with its cure; TLS; and lost history', async (t) => {
  const database = await ThrowawayMysql.create('--gtid-mode=OFF', '--binlog-row-image=MINIMAL', '--binlog-format=MIXED', '--require-secure-transport');
  const rig = await Rig.create(t, database);
  await driver.makeLists(rig.source);
  await rig.source.sql(`CREATE USER sync IDENTIFIED BY 'a secret' REQUIRE X509; GRANT SELECT (id) ON lists TO sync;`);
  const server = await rig.server(Object.assign(new URL(rig.source.uri), { username: 'sync', password: 'a secret' }));
  const pem = (/** @type {string} */ name) => fs.readFileSync(path.join(database.data, `${name}.pem`), 'utf8');
  const withKeys = (/** @type {object} */ keys) => {
    Object.assign(server.config.replication.connections[0], keys);
    return server.configure(listsConfig(driver));
  };
  await assert.rejects(withKeys({}).run('test-connection'), /Set `sslmode`|Check the user name/);
  const client = { client_certificate: pem('client-cert'), client_private_key: pem('client-key') };
  await assert.rejects(withKeys({ ...client, cacert: pem('client-cert') }).run('test-connection'), /Check `sslmode` and `cacert`/);
  await assert.rejects(withKeys({ cacert: pem('ca'), sslmode: 'verify-full' }).run('test-connection'), /Check `sslmode` and `cacert`/);

  const refusal = await withKeys({ sslmode: undefined, debug_api: true }).run('test-connection').catch(String);
  const cures = refusal.match(/(SET|GRANT) [^;]*;/g) ?? [];
  assert.equal(cures.length, 7, refusal);
  await rig.source.sql(cures.join('\n'));
  await assert.rejects(server.run('validate'), /GRANT SELECT ON `\w+`.`lists`/);
  await rig.source.sql('GRANT SELECT ON lists TO sync;');
  const ann = await rig.client(server.start(), { claims: ANN }).sync();
  const { data } = await askAdmin(server, 'POST /api/admin/v1/execute-sql', { sql: { query: 'SELECT name, 7 FROM lists WHERE id = ?', args: ['home'] } });
  assert.deepEqual(data.results.rows, [['Home', 7]]);

  await server.stop();
  await driver.renameHome(rig.source, 'Purged');
  const [file] = (await rig.source.sql('FLUSH BINARY LOGS; SHOW BINARY LOG STATUS;'))[0].split('\t');
  while ((await rig.source.sql(`PURGE BINARY LOGS TO '${file}'; SHOW BINARY LOGS;`)).length > 1);
  await server.start().process.printed(/copy the source again.*binlog_expire_logs_seconds/);
  await ann.follow(() => listNames(ann).join() === 'Purged');
});
