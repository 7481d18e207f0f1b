// Where a server under test keeps its data.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { ReplicaSet } from './mongodb.js';
import { Cluster } from './postgres.js';
import { objectStorage } from './s3.js';

/**
 * @typedef {object} StorageParts
 * @property {Record<string, any>} config The `storage` section.
 * @property {() => Promise<number>} bytes
 * @typedef {StorageParts & AsyncDisposable} Storage
 */

export const STORAGE_KIND = process.env.SAKIA_TEST_STORAGE ?? 'embedded';
/** Those that several processes can use at once. */
export const SHARED_KINDS = process.env.SAKIA_TEST_MONGODB ? ['postgresql', 'mongodb'] : ['postgresql'];

/** @returns {Storage} */
export function embeddedStorage(parent = os.tmpdir()) {
  const folder = fs.mkdtempSync(path.join(parent, 'sakia-storage.'));
  return {
    config: { type: 'embedded', path: path.join(folder, 'data') },
    bytes: async () => parseInt(execFileSync('du', ['-sk', folder], { encoding: 'utf8' })) * 1024,
    [Symbol.asyncDispose]: async () => fs.rmSync(folder, { recursive: true }),
  };
}

export async function postgresStorage(cluster = Cluster.shared()) {
  const database = await cluster.createDatabase();
  return {
    database,
    config: { type: 'postgresql', uri: database.uri.href, sslmode: 'disable' },
    bytes: async () => Number(await database.sql('SELECT pg_database_size(current_database())')),
    [Symbol.asyncDispose]: () => database[Symbol.asyncDispose](),
  };
}

export function mongoStorage(set = ReplicaSet.shared()) {
  const name = `test_${randomBytes(5).toString('hex')}`;
  return {
    name,
    config: { type: 'mongodb', uri: set.uri + name },
    bytes: () => set.use(name, async (db) => {
      await db.admin().command({ fsync: 1 });
      return Number((await db.stats()).totalSize);
    }),
    [Symbol.asyncDispose]: () => set.use(name, async (db) => void (await db.dropDatabase())),
  };
}

/**
 * @param {Cluster} [cluster] Holds it, if it is in Postgres.
 * @returns {Promise<Storage>}
 */
export async function createStorage(kind = STORAGE_KIND, cluster = undefined) {
  if (kind.endsWith('+s3')) {
    const storage = await createStorage(kind.slice(0, -3), cluster);
    storage.config.object_storage = objectStorage();
    return storage;
  }
  if (kind === 'embedded') return embeddedStorage();
  if (kind === 'postgresql') return postgresStorage(cluster);
  if (kind === 'mongodb') return mongoStorage();
  throw new Error(`unknown storage ${kind}: use embedded, postgresql or mongodb, each with +s3 or without`);
}
