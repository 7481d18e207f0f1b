// A test's source database, servers and clients, with their clean-up and the checks that every test must pass.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Client } from './client.js';
import { Cluster } from './postgres.js';
import { Relay } from './relay.js';
import { Server } from './server.js';
import { createStorage } from './storage.js';
import { ADMIN_TOKEN, KEY } from './token.js';

/**
 * @import { Server as HttpServer } from 'node:http'
 * @import { AddressInfo } from 'node:net'
 * @import { TestContext } from 'node:test'
 * @import { ClientOptions } from './client.js'
 * @import { Database } from './postgres.js'
 * @import { Storage } from './storage.js'
 */

export const PUBLISH_ALL = 'CREATE PUBLICATION powersync FOR ALL TABLES;';

/** @template {{uri: URL} & AsyncDisposable} [Source=Database] */
export class Rig {
  #test;
  #cleanUp;

  /**
   * Makes an empty source database. When the test ends, a server that still runs must stop cleanly, no output
   * may hold a secret, and no client may have met a wrong line.
   * @template {{uri: URL} & AsyncDisposable} [Source=Database]
   * @param {TestContext} test
   * @param {{createDatabase: () => Promise<Source>} & Partial<AsyncDisposable>} cluster A throwaway one is removed when
   *   the test ends.
   */
  static async create(test, cluster = Object(Cluster.shared())) {
    const cleanUp = new AsyncDisposableStack();
    test.after(() => cleanUp.disposeAsync());
    cleanUp.defer(async () => cluster[Symbol.asyncDispose]?.());
    return new Rig(test, cleanUp, cleanUp.use(await cluster.createDatabase()));
  }

  /**
   * @private
   * @param {TestContext} test
   * @param {AsyncDisposableStack} cleanUp
   * @param {Source} source
   */
  constructor(test, cleanUp, source) {
    this.#test = test;
    this.#cleanUp = cleanUp;
    this.source = source;
  }

  /**
   * Has `work` run when the test ends, before the clean-up of what was made earlier.
   * @param {() => void | Promise<void>} work
   */
  defer(work) {
    this.#cleanUp.defer(work);
  }

  /**
   * Serves on a free loopback port until the test ends, and returns the URL.
   * @param {HttpServer} server
   */
  async listen(server) {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    this.defer(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${/** @type {AddressInfo} */ (server.address()).port}`;
  }

  async relay() {
    return this.#cleanUp.use(await new Relay(this.source.uri).open());
  }

  /**
   * Has `resource` disposed of when the test ends.
   * @template {AsyncDisposable} T
   * @param {T} resource
   */
  use(resource) {
    return this.#cleanUp.use(resource);
  }

  /**
   * A server that is neither configured nor started.
   * @param {Storage} [storage] By default a new one.
   */
  async server(sourceUri = this.source.uri, storage = undefined) {
    const server = this.use(await Server.create(sourceUri, storage ?? this.use(await createStorage())));
    this.defer(async () => {
      if (!Reflect.get(this.#test, 'passed')) return this.#test.diagnostic(`server log:\n${server.log.slice(-4000)}`);
      if (server.started) await server.stop();
      for (const secret of [sourceUri.password, KEY.k, ADMIN_TOKEN].filter(Boolean)) {
        assert(!server.log.includes(secret), `a secret was printed:\n${server.log}`);
      }
    });
    return server;
  }

  /**
   * Runs `schema`, publishes every table, and starts a server.
   * @this {Rig}
   * @param {string} schema
   * @param {string} syncConfig
   * @param {Record<string, unknown>} overrides As for Server.configure.
   */
  async serve(schema, syncConfig, overrides = {}) {
    await this.source.sql(schema + PUBLISH_ALL);
    return (await this.server()).configure(syncConfig, overrides).start();
  }

  /**
   * A client that is not connected yet.
   * @param {Server} server
   * @param {ClientOptions} options
   */
  client(server, options = {}) {
    const client = new Client(server, options);
    this.defer(() => {
      client.close();
      assert.ifError(client.violation);
    });
    return client;
  }
}
