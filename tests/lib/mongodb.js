// MongoDB replica sets.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { MongoClient } from 'mongodb';

/** @param {string[]} args */
async function script(...args) {
  const { stdout } = await promisify(execFile)(path.join(import.meta.dirname, '../../scripts/mongodb'), args);
  return stdout.trim();
}

export class ReplicaSet {
  /** @param {string} uri Ends in a slash. */
  constructor(uri) {
    this.uri = uri;
  }

  /** The one that scripts/test has started. */
  static shared() {
    const uri = process.env.SAKIA_TEST_MONGODB;
    if (!uri) throw new Error('SAKIA_TEST_MONGODB is not set. Use scripts/test, or see docs/development.md.');
    return new ReplicaSet(uri);
  }

  /**
   * @template T
   * @param {string} database
   * @param {(db: import('mongodb').Db) => Promise<T>} work
   */
  async use(database, work) {
    const client = new MongoClient(this.uri);
    return work(client.db(database)).finally(() => client.close());
  }
}

/** A replica set for one user alone. */
export class ThrowawayReplicaSet extends ReplicaSet {
  #folder = '';

  /**
   * @param {number} members Zero for a standalone server.
   * @param {string[]} flags For mongod.
   */
  static create(members, ...flags) {
    return ThrowawayReplicaSet.createIn(os.tmpdir(), members, ...flags);
  }

  /**
   * @param {string} parent
   * @param {number} members
   * @param {string[]} flags
   */
  static async createIn(parent, members, ...flags) {
    const folder = fs.mkdtempSync(path.join(parent, 'sakia-mongodb.'));
    const set = new ThrowawayReplicaSet(await script('up', folder, String(members), ...flags).catch(async (error) => {
      await script('down', folder);
      throw error;
    }));
    set.#folder = folder;
    return set;
  }

  async restart() {
    await script('restart', this.#folder);
  }

  async [Symbol.asyncDispose]() {
    await script('down', this.#folder);
  }
}
