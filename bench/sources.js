// Times one server on a MongoDB or MySQL source, and prints the figures as JSON. scripts/bench is the way in.
import { parseArgs } from 'node:util';
import { Client } from '../tests/lib/client.js';
import { ThrowawayReplicaSet } from '../tests/lib/mongodb.js';
import { MysqlSession, ThrowawayMysql } from '../tests/lib/mysql.js';
import { Server } from '../tests/lib/server.js';
import { createStorage } from '../tests/lib/storage.js';
import { COMMON_OPTIONS, PATIENCE_SECONDS, figures, openCluster, range, report, reportLatencies, seconds, timed } from './harness.js';

/**
 * Tasks, 100 to a project and interleaved, and one notice that every user syncs.
 * @typedef {object} Source
 * @property {URL} uri
 * @property {string} id
 * @property {(count: number) => Promise<unknown>} updateMany In one statement.
 * @property {(count: number) => Promise<unknown>} updateEach In a transaction each.
 * @property {(mark: string) => Promise<unknown>} notify
 */

const { values: options } = parseArgs({
  options: { ...COMMON_OPTIONS, source: { type: 'string' }, rows: { type: 'string', default: '1000000' } },
});
const rows = Number(options.rows);
if (!(rows >= 10_000 && rows % 1000 === 0) || !['mongodb', 'mysql'].includes(String(options.source))) {
  console.error('--source takes mongodb or mysql, and --rows a multiple of 1000 from 10000');
  process.exit(2);
}
await using cleanUp = new AsyncDisposableStack();

/** @returns {Promise<Source>} */
async function openMongo() {
  const { uri, db } = cleanUp.use(await cleanUp.use(await ThrowawayReplicaSet.create(1)).createDatabase());
  const [tasks, notices] = [db.collection('tasks'), db.collection('notices')];
  for (const thousand of range(rows / 1000)) {
    await tasks.insertMany(range(1000).map((i) => thousand * 1000 + i).map((n) => ({
      n, project: `p${n % (rows / 100)}`, title: `Task number ${n}`, status: ['open', 'doing', 'closed'][n % 3], priority: n % 7,
      description: `Follow up on "${(n * 2654435761).toString(36)}" with the team before the review, and note what was agreed.`,
      estimate: n % 40 / 4, done: n % 3 === 0, meta: { source: 'import', tags: [`area${n % 11}`] }, created_at: new Date(1.8e12 + n * 1234),
    })));
  }
  await tasks.createIndex({ n: 1 });
  await notices.insertOne({ body: '' });
  const raise = { $inc: { priority: 1 } };
  return {
    uri,
    id: '_id AS id',
    updateMany: (count) => tasks.updateMany({ n: { $lt: count } }, raise),
    updateEach: (count) => tasks.bulkWrite(range(count).map((n) => ({ updateOne: { filter: { n }, update: raise } }))),
    notify: (body) => notices.updateOne({}, { $set: { body } }),
  };
}

/** @returns {Promise<Source>} */
async function openMysql() {
  const server = cleanUp.use(await ThrowawayMysql.create('--innodb-buffer-pool-size=2G', '--innodb-redo-log-capacity=2G'));
  const database = await server.createDatabase();
  const session = cleanUp.use(new MysqlSession(database.uri));
  await session.sql(`CREATE TABLE notices (id int PRIMARY KEY, body text); INSERT INTO notices VALUES (1, '');
    CREATE TABLE tasks (id int PRIMARY KEY, project varchar(20), title text, status enum('open', 'doing', 'closed'), priority int,
      description text, estimate double, done bool, meta json, created_at datetime(3));
    SET cte_max_recursion_depth = ${rows};
    INSERT INTO tasks WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${rows - 1})
    SELECT n, CONCAT('p', n % ${rows / 100}), CONCAT('Task number ', n), 1 + n % 3, n % 7,
      CONCAT('Follow up on "', MD5(n), '" with the team before the review, and note what was agreed.'), n % 40 / 4, n % 3 = 0,
      JSON_OBJECT('source', 'import', 'tags', JSON_ARRAY(CONCAT('area', n % 11))), FROM_UNIXTIME(1.8e9 + n * 1.234) FROM numbers;`);
  const raise = 'UPDATE tasks SET priority = priority + 1 WHERE id';
  return {
    uri: database.uri,
    id: 'id',
    updateMany: (count) => session.sql(`${raise} < ${count};`),
    // Or the source's own syncs would be all that is timed.
    updateEach: (count) => session.sql(`SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0;
      ${range(count).map((n) => `${raise} = ${n};`).join('\n')} SET GLOBAL sync_binlog = 1, GLOBAL innodb_flush_log_at_trx_commit = 1;`),
    notify: (mark) => session.sql(`UPDATE notices SET body = '${mark}';`),
  };
}

const source = await (options.source === 'mysql' ? openMysql() : openMongo());
const cluster = options.storage === 'postgresql' ? await openCluster(cleanUp, options.postgres) : undefined;
const server = cleanUp.use(await Server.create(source.uri, cleanUp.use(await createStorage(options.storage, cluster))));
server.configure(`config: {edition: 3}
streams:
  notices: {auto_subscribe: true, query: "SELECT ${source.id}, body FROM notices"}
  tasks: {auto_subscribe: true, query: "SELECT ${source.id}, * FROM tasks WHERE project = auth.user_id()"}`).start();
const watcher = new Client(server, { claims: { sub: 'p1' }, seconds: PATIENCE_SECONDS });
cleanUp.defer(() => watcher.close());

let marks = 0;
async function roundTrip() {
  const mark = `mark-${++marks}`;
  await source.notify(mark);
  await watcher.follow(() => watcher.table('notices')[0].body === mark);
}

await timed(server, 'snapshot', () => watcher.sync());
if (watcher.table('tasks').length !== 100) throw new Error('the client lacks rows');
report('snapshot_peak_mib', server.process.usage().peak);
reportLatencies('latency', await Array.fromAsync(range(100), async () => 1000 * await seconds(roundTrip)));
for (const [name, change] of Object.entries({ bulk: () => source.updateMany(rows / 5), small: () => source.updateEach(10_000) })) {
  await timed(server, `stream_${name}`, async () => {
    report(`source_${name}_s`, await seconds(change));
    await roundTrip();
  });
  // A server that keeps up is only as fast as its source, so the same changes are also timed as a backlog.
  server.process.signal('SIGSTOP');
  await change();
  server.process.signal('SIGCONT');
  await timed(server, `backlog_${name}`, roundTrip);
}
console.log(JSON.stringify(figures));
