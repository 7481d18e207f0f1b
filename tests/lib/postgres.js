// Postgres clusters and databases, reached through psql.
import { randomBytes } from 'node:crypto';
import os from 'node:os';
import path from 'node:path';
import { SqlShell, Throwaway } from './shell.js';
import { eventually } from './wait.js';

export class Session extends SqlShell {
  /** @param {URL} uri */
  constructor(uri) {
    super(['psql', '-XqAt', '-v', 'ON_ERROR_STOP=1', Object.assign(new URL(uri), { password: '' }).href],
      { PGPASSWORD: decodeURIComponent(uri.password), PGCLIENTENCODING: 'UTF8' }, (text) => `;\n\\echo ${text}`);
  }
}

export class Database {
  /**
   * @param {Cluster} cluster
   * @param {string} name
   */
  constructor(cluster, name) {
    this.cluster = cluster;
    this.name = name;
    this.uri = new URL(`/${name}`, cluster.uri);
  }

  /**
   * Runs a script on a new connection and returns the lines that it prints.
   * @param {string} script
   */
  async sql(script) {
    await using session = new Session(this.uri);
    return await session.sql(script);
  }

  /** Gives a column, or any expression, of each of this database's replication slots. */
  slots(expression = 'slot_name') {
    return this.cluster.sql(`SELECT ${expression} FROM pg_replication_slots WHERE database = '${this.name}'`);
  }

  /** Drops the database, cutting off whoever uses it or its slots. */
  async [Symbol.asyncDispose]() {
    await eventually(`the slots of ${this.name} to be released`, async () =>
      (await this.slots('pg_terminate_backend(active_pid)')).every((terminated) => terminated === ''));
    await this.cluster.sql(`DROP DATABASE ${this.name} WITH (FORCE)`);
  }
}

export class Cluster {
  /** @param {string} uri A superuser's. */
  constructor(uri) {
    this.uri = new URL(uri);
  }

  /** The cluster that scripts/test has started. */
  static shared() {
    const uri = process.env.SAKIA_TEST_POSTGRES;
    if (!uri) throw new Error('SAKIA_TEST_POSTGRES is not set. Use scripts/test, or see docs/development.md.');
    return new Cluster(uri);
  }

  /** @param {string} script */
  sql(script) {
    return new Database(this, this.uri.pathname.slice(1)).sql(script);
  }

  async createDatabase(template = 'template0') {
    const database = new Database(this, `test_${randomBytes(5).toString('hex')}`);
    await this.sql(`CREATE DATABASE ${database.name} TEMPLATE ${template}`);
    return database;
  }
}

/** A cluster for one user alone, who may stop it or change its settings. */
export class ThrowawayCluster extends Cluster {
  #server;

  /** @param {Throwaway} server */
  constructor(server) {
    super(server.address);
    this.#server = server;
  }

  /** @param {string[]} settings As `name=value`. */
  static create(...settings) {
    return ThrowawayCluster.createIn(os.tmpdir(), ...settings);
  }

  /**
   * @param {string} parent
   * @param {string[]} settings
   */
  static async createIn(parent, ...settings) {
    return new ThrowawayCluster(await Throwaway.start('postgres', parent, settings));
  }

  async stop() {
    await this.#server.run('stop');
  }

  /** Its data folder, to be changed while it is stopped. */
  get data() {
    return path.join(this.#server.folder, 'data');
  }

  async restart() {
    await this.stop();
    await this.start();
  }

  async start() {
    await this.#server.run('start');
  }

  async [Symbol.asyncDispose]() {
    await this.#server.run('down');
  }
}
