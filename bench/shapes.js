// Times one server on data and loads of unusual shapes, and prints the figures as JSON. scripts/bench is the way in.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { PowerSyncDatabase, Schema, Table, column } from '@powersync/node';
import { Client } from '../tests/lib/client.js';
import { PUBLISH_ALL } from '../tests/lib/rig.js';
import { token } from '../tests/lib/token.js';
import {
  COMMON_OPTIONS, PATIENCE_SECONDS, drain, figures, openCluster, range, report, reportLatencies, seconds, setUp, skim, timed,
} from './harness.js';
import { SHAPES } from './workloads/shapes.js';

/**
 * @import { Server } from '../tests/lib/server.js'
 * @import { Shape } from './workloads/shapes.js'
 */

const NAMES = [...Object.keys(SHAPES), 'sdk', 'crowd'];
const { values: options } = parseArgs({
  options: { ...COMMON_OPTIONS, scale: { type: 'string', default: '1' }, only: { type: 'string', default: NAMES.join() } },
});
const chosen = options.only.split(',');
if (!(Number(options.scale) > 0) || !chosen.every((name) => NAMES.includes(name))) {
  console.error(`--scale takes a positive number, and --only some of ${NAMES}`);
  process.exit(2);
}
const scaled = (/** @type {number} */ count) => Math.ceil(count * Number(options.scale));

await using cleanUp = new AsyncDisposableStack();
const cluster = await openCluster(cleanUp, options.postgres);

/**
 * @param {Server} server
 * @param {string} sub
 */
const follower = (server, sub) => new Client(server, { claims: { sub }, seconds: PATIENCE_SECONDS }).sync();

/**
 * @param {string} name
 * @param {Shape} shape
 */
async function timeShape(name, { schema, syncConfig, change }) {
  await using scope = new AsyncDisposableStack();
  const marks = "CREATE TABLE marks (id text PRIMARY KEY); INSERT INTO marks VALUES ('before');";
  const { server, source } = await setUp(scope, cluster, schema + marks + PUBLISH_ALL, options.storage);
  server.configure(syncConfig).start();
  await timed(server, `${name}_copy`, async () => (await follower(server, 'watcher')).close());
  await timed(server, `${name}_download`, () => drain(server, 'reader'));
  const watcher = await follower(server, 'watcher');
  report(`${name}_source_change_s`, await seconds(() => source.sql(change)));
  await timed(server, `${name}_change`, async () => {
    await source.sql("INSERT INTO marks VALUES ('after')");
    await watcher.until(() => watcher.table('marks').length === 2);
  });
  watcher.close();
  report(`${name}_peak_mib`, server.process.usage().peak);
}

/**
 * Serves one note for each number up to `count`, to the user that the SQL expression `owner` names.
 * @param {AsyncDisposableStack} scope
 * @param {number} count
 * @param {string} owner
 */
async function serveNotes(scope, count, owner) {
  const { server, source } = await setUp(scope, cluster, `CREATE TABLE notes (id text PRIMARY KEY, owner text, body text);
    INSERT INTO notes SELECT n, ${owner}, repeat(md5(n::text), 4) FROM generate_series(0, ${count - 1}) n; ${PUBLISH_ALL}`,
  options.storage);
  server.configure(`config: {edition: 3}
streams:
  notes: {auto_subscribe: true, query: SELECT * FROM notes WHERE owner = auth.user_id()}`,
  { api: { parameters: { max_concurrent_connections: count + 100 } } }).start();
  (await follower(server, 'nobody')).close();
  return { server, source };
}

/** A first sync by the real SDK, into SQLite. */
async function timeSdk() {
  await using scope = new AsyncDisposableStack();
  const rows = scaled(200_000);
  const { server } = await serveNotes(scope, rows, "'reader'");
  const db = new PowerSyncDatabase({
    schema: new Schema({ notes: new Table({ owner: column.text, body: column.text }) }),
    database: { dbFilename: 'device.db', dbLocation: server.folder, implementation: { type: 'node:sqlite' } },
  });
  scope.defer(() => db.close());
  await db.init();
  await timed(server, 'sdk_first_sync', async () => {
    await db.connect({
      fetchCredentials: async () => ({ endpoint: server.url, token: token({ sub: 'reader' }) }),
      uploadData: async () => {},
    });
    await db.waitForFirstSync();
  });
  const { count } = Object(await db.get('SELECT count(*) AS count FROM notes'));
  if (count !== rows) throw new Error(`the SDK got ${count} of ${rows} rows`);
}

/** Commits that touch one user, among ten connections and among very many. */
async function timeCrowd() {
  await using scope = new AsyncDisposableStack();
  const size = scaled(20_000);
  const { server, source } = await serveNotes(scope, size, "'user' || n");
  const first = await follower(server, 'user0');
  scope.defer(() => first.close());
  let connected = 1;
  for (const [name, connections] of Object.entries({ few: 10, crowd: size })) {
    await timed(server, `${name}_connect`, () => Promise.all(range(20).map(async () => {
      while (connected < connections) {
        const response = (await skim(server, `user${connected++}`)).resume();
        scope.defer(() => void response.destroy());
      }
    })));
    /** @type {number[]} */
    const times = [];
    await timed(server, `${name}_commits`, async () => {
      for (const i of range(1000)) {
        const arrived = first.until(() => first.rows[0].includes(`${name}-${i}"`));
        times.push(1000 * await seconds(() =>
          Promise.all([arrived, source.sql(`UPDATE notes SET body = '${name}-${i}' WHERE id = '0'`)])));
        await sleep(2);
      }
    });
    reportLatencies(`${name}_latency`, times);
    report(`${name}_rss_mib`, server.process.usage().rss);
  }
}

for (const name of chosen) {
  if (name === 'sdk') await timeSdk();
  else if (name === 'crowd') await timeCrowd();
  else await timeShape(name, SHAPES[name](scaled));
}
console.log(JSON.stringify(figures));
