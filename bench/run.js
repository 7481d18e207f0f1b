// Times one server on one storage from outside, and prints the figures as JSON. scripts/bench is the way in.
import { EventEmitter, once } from 'node:events';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { Client, openStream } from '../tests/lib/client.js';
import { BSON_STREAM } from '../tests/lib/lines.js';
import { RSocket } from '../tests/lib/rsocket.js';
import {
  COMMON_OPTIONS, COMPLETE, PATIENCE_SECONDS, drain, figures, openCluster, quantile, range, report, reportLatencies, seconds,
  setUp, timed,
} from './harness.js';

/**
 * @import { Session } from '../tests/lib/postgres.js'
 * @import { Server } from '../tests/lib/server.js'
 */

/**
 * Users `u0` to `u999` each sync a few hundred rows, user `whale` a large share, and any other user very few.
 * @typedef {object} Workload
 * @property {(rows: number) => string} schema Creates, fills and publishes the tables.
 * @property {(revision: number) => string} syncConfig Each revision outputs other rows for the large table.
 * @property {(rows: number) => number} whaleRows
 * @property {(from: number, to: number) => string} touchRows Changes these rows of the large table.
 * @property {(mark: string) => string} touchShared Writes `mark` to a row that every user syncs.
 * @property {(count: number) => string} touchMembers Changes this many rows that lookups read.
 */

const STEPS = /** @type {const} */ (
  ['download', 'transports', 'latency', 'stalled', 'fanout', 'stream', 'compact', 'restart', 'grow', 'history', 'redeploy']);

/** The steps run in the order of STEPS, after `snapshot`, and each works on the history that earlier ones left. */
class Benchmark {
  #marks = 0;

  /**
   * @param {Server} server
   * @param {Session} source
   * @param {Workload} workload
   * @param {{rows: number, clients: number}} size
   */
  constructor(server, source, workload, { rows, clients }) {
    this.server = server;
    this.source = source;
    this.workload = workload;
    this.rows = rows;
    this.clients = clients;
    this.watcher = this.#client('watcher');
  }

  async snapshot() {
    this.server.configure(this.workload.syncConfig(0)).start();
    await timed(this.server, 'snapshot', async () => (await this.#client('u1').sync()).close());
    report('snapshot_peak_mib', this.server.process.usage().peak);
    report('storage_mib', (await this.server.storage.bytes()) / 2 ** 20);
    await this.watcher.sync();
  }

  async download() {
    await this.#whale();
    await timed(this.server, 'download_large', () => Promise.all(range(4).map(() => drain(this.server, 'whale'))));
    await timed(this.server, 'download_small', () => this.#smallSyncs());
  }

  /** The downloads again, in the forms that SDKs ask for. Clients decompress them. */
  async transports() {
    for (const coding of ['identity', 'gzip', 'zstd']) {
      const headers = { accept: BSON_STREAM, 'accept-encoding': coding };
      await timed(this.server, `bson_${coding}_large`, () => Promise.all(range(4).map(() => drain(this.server, 'whale', headers))));
      await timed(this.server, `bson_${coding}_small`, () => this.#smallSyncs(headers));
    }
    await timed(this.server, 'websocket_large', () => Promise.all(range(4).map(async () => {
      const socket = (await RSocket.open(this.server)).setUp({ sub: 'whale' }, { type: 'application/bson' }).request();
      while (!(await socket.frame()).body.subarray(0, 40).includes(COMPLETE));
      socket.close();
    })));
  }

  /** Latency again, beside 1,000 clients that have stopped reading in the middle of a large download. */
  async stalled() {
    const stalled = [];
    while (stalled.length < 1000) stalled.push(await openStream(this.server, { sub: 'whale' }));
    // Until their sockets are full.
    for (let cpu = -1; this.server.process.usage().cpu - cpu > 0.1; await sleep(1000)) cpu = this.server.process.usage().cpu;
    reportLatencies('stalled_latency', await Array.fromAsync(this.#latencies([this.watcher], 200)));
    report('stalled_rss_mib', this.server.process.usage().rss);
    for (const response of stalled) response.destroy();
  }

  async latency() {
    reportLatencies('latency', await Array.fromAsync(this.#latencies([this.watcher], 200)));
  }

  async fanout() {
    const clients = [];
    for (const i of range(this.clients)) clients.push(await this.#client(`idle${i}`).sync());
    reportLatencies('fanout', await Array.fromAsync(this.#latencies(clients, 50)));
    report('fanout_rss_mib', this.server.process.usage().rss);
    for (const client of clients) client.close();
  }

  async stream() {
    const { touchRows } = this.workload;
    await timed(this.server, 'stream_bulk', () => this.#broadcast(touchRows(1, this.rows / 5)));
    const small = range(10_000).map((i) => touchRows(i + 1, i + 1)).join('\n');
    await timed(this.server, 'stream_small',
      () => this.#broadcast(`SET synchronous_commit = off; ${small} RESET synchronous_commit;`));
  }

  async compact() {
    const { touchMembers, touchRows, whaleRows } = this.workload;
    const compact = () => seconds(() => this.server.run('compact', [], PATIENCE_SECONDS));
    await this.#broadcast(touchMembers(this.rows / 10));
    report('compact_first_s', await compact());
    await this.#broadcast(touchMembers(1000) + touchRows(1, 1000));
    report('compact_again_s', await compact());
    report('compact_idle_s', await compact());
    const whale = await this.#whale();
    report('compacted_puts_per_row', whale.putsReceived / whaleRows(this.rows));
    report('compacted_ops_per_row', whale.opsReceived / whaleRows(this.rows));
  }

  /** From the start after a kill -9 until a client has a row that was written after that start. */
  async restart() {
    await this.server.kill();
    report('restart_s', await seconds(async () => {
      this.server.start();
      await this.watcher.connect();
      await this.#broadcast();
    }));
  }

  /** Adds a stream over a small table, and then one that gives a user 50,000 buckets. */
  async grow() {
    await this.source.sql(`
      CREATE TABLE tips (id int PRIMARY KEY, tip text); INSERT INTO tips SELECT n, md5(n::text) FROM generate_series(1, 1000) n;
      CREATE TABLE sensors (id int PRIMARY KEY, reading text); INSERT INTO sensors SELECT n, 'none' FROM generate_series(1, 50000) n;
      CREATE TABLE owners (sensor int PRIMARY KEY, owner text); INSERT INTO owners SELECT id, 'plant' FROM sensors;`);
    const tips = `${this.workload.syncConfig(0)}  tips: {auto_subscribe: true, query: SELECT * FROM tips}\n`;
    await this.watcher.catchUp();
    const opsBefore = this.watcher.opsReceived;
    report('add_stream_s', await seconds(async () => {
      this.server.configure(tips).process.signal('SIGHUP');
      await this.watcher.follow(() => this.watcher.table('tips').length === 1000);
    }));
    report('add_stream_ops', this.watcher.opsReceived - opsBefore);

    this.server.configure(`${this.workload.syncConfig(0)}  sensors:
    auto_subscribe: true
    query: SELECT * FROM sensors WHERE id IN (SELECT sensor FROM owners WHERE owner = auth.user_id())`).process.signal('SIGHUP');
    await this.watcher.follow(() => this.watcher.table('tips').length === 0);

    // Lines are not parsed, so that the server is what is timed.
    const stream = { received: '', changed: new EventEmitter() };
    const arrival = async (/** @type {RegExp} */ pattern) => {
      while (!pattern.test(stream.received)) await once(stream.changed, 'data');
    };
    const started = performance.now();
    const response = (await openStream(this.server, { sub: 'plant' })).setEncoding('latin1').on('data', (text) => {
      stream.received = stream.received.slice(-500) + text;
      stream.changed.emit('data');
    });
    await arrival(/\n/);
    report('many_buckets_checkpoint_s', (performance.now() - started) / 1000);
    await arrival(/"checkpoint_complete"/);
    report('many_buckets_sync_s', (performance.now() - started) / 1000);
    for (const [name, change] of Object.entries({
      latency: (/** @type {number} */ i) => `UPDATE sensors SET reading = 'latency-${i}-' WHERE id = ${1 + i * 499}`,
      grant: (/** @type {number} */ i) => `BEGIN; INSERT INTO sensors VALUES (${-i}, 'grant-${i}-');
        INSERT INTO owners VALUES (${-i}, 'plant'); COMMIT`,
    })) {
      const times = [];
      for (const i of range(100)) {
        const arrived = arrival(new RegExp(`${name}-${i}-[^]*"checkpoint_complete"`));
        times.push(1000 * await seconds(() => Promise.all([arrived, this.source.sql(change(i))])));
        await sleep(25);
      }
      reportLatencies(`many_buckets_${name}`, times);
    }
    response.destroy();
  }

  /** First syncs of two buckets of 101 rows, one of which has had a million updates behind its oldest row. */
  async history() {
    await this.source.sql(`CREATE TABLE meters (id int PRIMARY KEY, owner text, n int);
      INSERT INTO meters SELECT n, CASE WHEN n <= 101 THEN 'worn' ELSE 'fresh' END, 0 FROM generate_series(1, 202) n`);
    const announced = this.watcher.wholeCheckpoints;
    this.server.configure(`${this.workload.syncConfig(0)}  meters:
    auto_subscribe: true
    query: SELECT * FROM meters WHERE owner = auth.user_id()`).process.signal('SIGHUP');
    await this.watcher.follow(() => this.watcher.wholeCheckpoints > announced);
    await this.#broadcast(`SET synchronous_commit = off;
      ${'UPDATE meters SET n = n + 1 WHERE id BETWEEN 2 AND 101;'.repeat(10_000)} RESET synchronous_commit;`);
    await this.server.run('compact', [], PATIENCE_SECONDS);

    /** @type {Record<string, number[]>} */
    const times = { worn: [], fresh: [] };
    for (let round = 0; round < 31; round++) {
      // So that no line which was encoded earlier can be used.
      await this.#broadcast('UPDATE meters SET n = n + 1 WHERE id IN (2, 202);');
      for (const user of round % 2 ? ['worn', 'fresh'] : ['fresh', 'worn']) {
        times[user].push(1000 * await seconds(() => drain(this.server, user)));
      }
    }
    for (const [user, list] of Object.entries(times)) report(`download_${user}_ms`, quantile(list, 0.5));
  }

  async redeploy() {
    await this.server.stop();
    this.server.configure(this.workload.syncConfig(1)).start();
    const started = performance.now();
    await this.watcher.sync();
    const announced = this.watcher.wholeCheckpoints;
    const isLive = () => this.watcher.ended || this.watcher.wholeCheckpoints > announced;
    const times = [];
    try {
      await this.#broadcast();
      for await (const time of this.#latencies([this.watcher], Infinity)) {
        if (isLive()) break;
        times.push(time);
      }
    } catch (error) {
      // A server may end every stream, cleanly, when the new config takes over.
      if (!this.watcher.response?.complete) throw error;
    }
    report('redeploy_s', (performance.now() - started) / 1000);
    if (times.length > 0) reportLatencies('redeploy_latency', times);
    else console.error('redeploy: the new config took over before a change could be timed; use more --rows');
  }

  /** @param {string} sub */
  #client(sub, keepRows = true) {
    return new Client(this.server, { claims: { sub }, keepRows, seconds: PATIENCE_SECONDS });
  }

  /** Syncs the largest user, verifying checksums and that the rows are there. */
  async #whale() {
    const whale = await this.#client('whale', false).sync();
    whale.close();
    if (whale.putsReceived < this.workload.whaleRows(this.rows)) {
      throw new Error(`the whale got only ${whale.putsReceived} rows`);
    }
    return whale;
  }

  /** @param {Record<string, string>} [headers] */
  #smallSyncs(headers) {
    return Promise.all(range(20).map(async (lane) => {
      for (const i of range(50)) await drain(this.server, `u${lane * 50 + i}`, headers);
    }));
  }

  /** Runs `before`, changes the row that everyone syncs, and waits until these clients have it. */
  async #broadcast(before = '', clients = [this.watcher]) {
    const mark = `mark-${++this.#marks}-`;
    await Promise.all([
      ...clients.map((client) => client.until(() => client.rows.some((row) => row.includes(mark)))),
      this.source.sql(before + this.workload.touchShared(mark)),
    ]);
  }

  /**
   * Yields the milliseconds from a commit to the last of these clients, on an idle server.
   * @param {Client[]} clients
   * @param {number} count
   */
  async *#latencies(clients, count) {
    for (let i = 0; i < count; i++) {
      yield 1000 * (await seconds(() => this.#broadcast('', clients)));
      await sleep(25);
    }
  }
}

const { values: options } = parseArgs({
  options: {
    ...COMMON_OPTIONS,
    rows: { type: 'string', default: '1000000' },
    clients: { type: 'string', default: '190' },
    only: { type: 'string', default: STEPS.join() },
    workload: { type: 'string', default: path.join(import.meta.dirname, 'workloads/tasks.js') },
  },
});
const size = { rows: Number(options.rows), clients: Number(options.clients) };
const chosen = new Set(options.only.split(','));
if (!(size.rows > 0 && size.rows % 10 === 0 && Number.isInteger(size.clients) && size.clients > 0) ||
    !chosen.isSubsetOf(new Set(['snapshot', ...STEPS]))) {
  console.error(`--rows takes a multiple of 10, --clients a count, and --only some of snapshot,${STEPS}`);
  process.exit(2);
}
/** @type {Workload} */
const workload = await import(pathToFileURL(options.workload).href);

await using cleanUp = new AsyncDisposableStack();
const cluster = await openCluster(cleanUp, options.postgres);
const { server, source } = await setUp(cleanUp, cluster, workload.schema(size.rows), options.storage);
const benchmark = new Benchmark(server, source, workload, size);

await benchmark.snapshot();
for (const step of STEPS) if (chosen.has(step)) await benchmark[step]();
console.log(JSON.stringify(figures));
