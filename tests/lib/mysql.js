// MySQL servers and databases, reached through the mysql client.
import { randomBytes } from 'node:crypto';
import os from 'node:os';
import path from 'node:path';
import { SqlShell, Throwaway } from './shell.js';

/** Each statement ends in a semicolon. */
export class MysqlSession extends SqlShell {
  /** @param {URL} uri */
  constructor({ hostname, port, username, password, pathname }) {
    super(['mysql', '--no-defaults', '--batch', '--raw', '--unbuffered', '--skip-column-names', '--skip-reconnect', '--comments',
      '--default-character-set=utf8mb4', '--protocol=tcp', '-h', hostname, '-P', port, '-u', username, pathname.slice(1)],
    { MYSQL_PWD: password }, (text) => `SELECT '${text}';`);
  }
}

export class MysqlDatabase {
  /**
   * @param {URL} server
   * @param {string} name
   */
  constructor(server, name) {
    this.name = name;
    this.uri = new URL(`/${name}`, server);
  }

  /**
   * Runs a script on a new connection and returns the lines that it prints.
   * @param {string} script
   */
  async sql(script) {
    await using session = new MysqlSession(this.uri);
    return await session.sql(script);
  }

  async [Symbol.asyncDispose]() {
    await this.sql(`DROP DATABASE ${this.name};`);
  }
}

export class MysqlServer {
  /** @param {string} uri Root's. */
  constructor(uri) {
    this.uri = new URL(uri);
  }

  /** The one that scripts/test has started. */
  static shared() {
    const uri = process.env.SAKIA_TEST_MYSQL;
    if (!uri) throw new Error('SAKIA_TEST_MYSQL is not set. Use scripts/test, or see docs/development.md.');
    return new MysqlServer(uri);
  }

  async createDatabase() {
    const name = `test_${randomBytes(5).toString('hex')}`;
    await new MysqlDatabase(this.uri, 'mysql').sql(`CREATE DATABASE ${name};`);
    return new MysqlDatabase(this.uri, name);
  }
}

/** A server for one user alone, who may restart it or change its settings. */
export class ThrowawayMysql extends MysqlServer {
  #server;

  /** @param {Throwaway} server */
  constructor(server) {
    super(server.address);
    this.#server = server;
    /** Among other files, it holds the certificates that the server has made for itself. */
    this.data = path.join(server.folder, 'data');
  }

  /** @param {string[]} flags For mysqld. */
  static async create(...flags) {
    return new ThrowawayMysql(await Throwaway.start('mysql', os.tmpdir(), flags));
  }

  async restart() {
    await this.#server.run('restart');
  }

  async [Symbol.asyncDispose]() {
    await this.#server.run('down');
  }
}
