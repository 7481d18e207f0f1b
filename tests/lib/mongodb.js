// MongoDB replica sets, and their databases as sources.
import { randomBytes } from 'node:crypto';
import os from 'node:os';
import { compileFunction } from 'node:vm';
import { BSON, MongoClient } from 'mongodb';
import { Throwaway } from './shell.js';

export class MongoDatabase {
  /**
   * @param {ReplicaSet} set
   * @param {string} name
   */
  constructor(set, name) {
    this.name = name;
    this.uri = new URL(set.uri + name);
    this.client = new MongoClient(set.uri);
    this.db = this.client.db(name);
  }

  /**
   * Runs the body of an async function that sees `db`, `transact` and BSON's types.
   * @param {string} script
   */
  run(script) {
    const scope = { ...BSON, db: this.db, transact: this.transact.bind(this) };
    return compileFunction(`return (async () => {${script}\n})()`, Object.keys(scope))(...Object.values(scope));
  }

  /** @param {(options: {session: import('mongodb').ClientSession}) => Promise<unknown>} work */
  transact(work) {
    return this.client.withSession((session) => session.withTransaction(() => work({ session })));
  }

  async [Symbol.asyncDispose]() {
    await this.db.dropDatabase().finally(() => this.client.close());
  }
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

  async createDatabase() {
    return new MongoDatabase(this, `test_${randomBytes(5).toString('hex')}`);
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
  #server;

  /** @param {Throwaway} server */
  constructor(server) {
    super(server.address);
    this.#server = server;
  }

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
    return new ThrowawayReplicaSet(await Throwaway.start('mongodb', parent, [String(members), ...flags]));
  }

  async restart() {
    await this.#server.run('restart');
  }

  async [Symbol.asyncDispose]() {
    await this.#server.run('down');
  }
}
