// What the benchmarks share: databases, timing and figures.
import { hash } from 'node:crypto';
import { openStream } from '../tests/lib/client.js';
import { bodyOf } from '../tests/lib/lines.js';
import { ThrowawayReplicaSet } from '../tests/lib/mongodb.js';
import { Cluster, Database, Session, ThrowawayCluster } from '../tests/lib/postgres.js';
import { Server } from '../tests/lib/server.js';
import { STORAGE_KIND, createStorage, mongoStorage } from '../tests/lib/storage.js';

export const PATIENCE_SECONDS = 1800;
/** The workloads have one priority, so no partial completion comes first. */
export const COMPLETE = 'checkpoint_complete';

export const COMMON_OPTIONS = /** @type {const} */ ({
  storage: { type: 'string', default: STORAGE_KIND },
  postgres: { type: 'string' },
});

export const range = (/** @type {number} */ count) => Array.from({ length: count }, (_, i) => i);

/**
 * @param {number[]} values
 * @param {number} fraction
 */
export const quantile = (values, fraction) => values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * fraction)];

/** @param {() => Promise<unknown>} work */
export async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** @type {Record<string, number>} */
export const figures = {};

/**
 * @param {string} name
 * @param {number} value
 */
export function report(name, value) {
  figures[name] = Number(value.toPrecision(3));
  console.error(`${name}: ${figures[name]}`);
}

/**
 * @param {string} name
 * @param {number[]} times
 */
export function reportLatencies(name, times) {
  report(`${name}_p50_ms`, quantile(times, 0.5));
  report(`${name}_p99_ms`, quantile(times, 0.99));
}

/**
 * @param {Server} server
 * @param {string} name
 * @param {() => Promise<unknown>} work
 */
export async function timed(server, name, work) {
  const before = server.process.usage().cpu;
  report(`${name}_s`, await seconds(work));
  report(`${name}_cpu_s`, server.process.usage().cpu - before);
}

/**
 * Reads a first sync without parsing it, so that the server is what is timed. Returns the stream, still open.
 * @param {Server} server
 * @param {string} sub
 * @param {Record<string, string>} [headers]
 */
export async function skim(server, sub, headers) {
  const response = await openStream(server, { sub }, {}, { headers });
  let tail = Buffer.alloc(0);
  for await (const chunk of bodyOf(response).iterator({ destroyOnReturn: false })) {
    const end = Buffer.concat([tail, chunk.subarray(-200)]);
    if (end.includes(COMPLETE)) return response;
    tail = end.subarray(-200);
  }
  throw new Error('the stream ended before its checkpoint');
}

/** @param {Parameters<typeof skim>} args */
export const drain = async (...args) => void (await skim(...args)).destroy();

/**
 * @param {AsyncDisposableStack} cleanUp
 * @param {string | undefined} uri
 */
export const openCluster = async (cleanUp, uri) =>
  uri ? new Cluster(uri) : cleanUp.use(await ThrowawayCluster.create('shared_buffers=2GB', 'max_wal_size=8GB'));

/**
 * Returns the name of a database that holds `schema`, making it unless an earlier run has.
 * @param {Cluster} cluster
 * @param {string} schema
 */
async function fixture(cluster, schema) {
  const name = `fixture_${hash('md5', schema).slice(0, 12)}`;
  if ((await cluster.sql(`SELECT 1 FROM pg_database WHERE datname = '${name}'`)).length === 0) {
    await cluster.sql(`DROP DATABASE IF EXISTS ${name}_new; CREATE DATABASE ${name}_new`);
    await new Database(cluster, `${name}_new`).sql(`${schema} VACUUM FREEZE ANALYZE;`);
    await cluster.sql(`ALTER DATABASE ${name}_new RENAME TO ${name}`);
  }
  return name;
}

/**
 * A source that holds `schema`, and a server on it that is neither configured nor started.
 * @param {AsyncDisposableStack} cleanUp
 * @param {Cluster} cluster
 * @param {string} schema
 * @param {string} storageKind
 */
export async function setUp(cleanUp, cluster, schema, storageKind) {
  const database = cleanUp.use(await cluster.createDatabase(await fixture(cluster, schema)));
  await cluster.sql('CHECKPOINT');
  const storage = storageKind === 'mongodb'
    ? mongoStorage(cleanUp.use(await ThrowawayReplicaSet.create(1)))
    : cleanUp.use(await createStorage(storageKind, cluster));
  const server = cleanUp.use(await Server.create(database.uri, storage));
  return { server, source: cleanUp.use(new Session(database.uri)) };
}
