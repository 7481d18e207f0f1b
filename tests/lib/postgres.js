// Postgres clusters and databases, reached through psql.
import { execFile, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import { promisify } from 'node:util';
import { eventually } from './wait.js';

/** @param {string[]} args */
async function clusterScript(...args) {
  const { stdout } = await promisify(execFile)(path.join(import.meta.dirname, '../../scripts/postgres'), args);
  return stdout.trim();
}

/** One connection. Statements commit one by one unless they say otherwise, and the first error ends it. */
export class Session {
  static #END = 'end-of-output';
  #psql;
  #lines;
  #closed;
  #errors = '';

  /** @param {URL} uri */
  constructor(uri) {
    const address = new URL(uri);
    address.password = '';
    this.#psql = spawn('psql', ['-XqAt', '-v', 'ON_ERROR_STOP=1', address.href], {
      env: { ...process.env, PGPASSWORD: decodeURIComponent(uri.password), PGCLIENTENCODING: 'UTF8' },
    });
    this.#closed = once(this.#psql, 'close');
    this.#psql.stdin.on('error', () => {}); // `sql` reports why psql has gone.
    this.#psql.stderr.on('data', (text) => (this.#errors += text));
    this.#lines = readline.createInterface({ input: this.#psql.stdout })[Symbol.asyncIterator]();
  }

  /**
   * Runs a script and returns the lines that it prints. One call at a time.
   * @param {string} script
   */
  async sql(script) {
    this.#psql.stdin.write(`${script}\n;\n\\echo ${Session.#END}\n`);
    /** @type {string[]} */
    const output = [];
    for (let line; !(line = await this.#lines.next()).done; output.push(line.value)) {
      if (line.value === Session.#END) return output;
    }
    await this.#closed;
    throw new Error(`psql failed: ${this.#errors}`);
  }

  async [Symbol.asyncDispose]() {
    this.#psql.stdin.end();
    await this.#closed;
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
  #folder = '';

  /** @param {string[]} settings As `name=value`. */
  static create(...settings) {
    return ThrowawayCluster.createIn(os.tmpdir(), ...settings);
  }

  /**
   * @param {string} parent
   * @param {string[]} settings
   */
  static async createIn(parent, ...settings) {
    const folder = fs.mkdtempSync(path.join(parent, 'sakia-postgres.'));
    const uri = await clusterScript('up', folder, ...settings).catch(async (error) => {
      await clusterScript('down', folder);
      throw error;
    });
    const cluster = new ThrowawayCluster(uri);
    cluster.#folder = folder;
    return cluster;
  }

  async stop() {
    await clusterScript('stop', this.#folder);
  }

  /** Its data folder, to be changed while it is stopped. */
  get data() {
    return path.join(this.#folder, 'data');
  }

  async restart() {
    await this.stop();
    await this.start();
  }

  async start() {
    await clusterScript('start', this.#folder);
  }

  async [Symbol.asyncDispose]() {
    await clusterScript('down', this.#folder);
  }
}
