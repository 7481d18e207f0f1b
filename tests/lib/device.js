// Ann's device: the real SDK for Node.js, with the schema of lists.js and a backend for its uploads.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { PowerSyncDatabase, Schema, SyncStreamConnectionMethod, Table, column } from '@powersync/node';
import { ANN, renameHome } from './lists.js';
import { token } from './token.js';
import { eventually } from './wait.js';

/**
 * @import { SyncOptions } from '@powersync/node'
 * @import { Rig } from './rig.js'
 */

export class Device {
  #saveName;

  /**
   * When the test ends, it must have met no checksum mismatch.
   * @param {Rig<any>} rig
   * @param {string} folder
   * @param {(name: string) => Promise<unknown>} saveName Of the list "home", in the source.
   */
  constructor(rig, folder, saveName = (name) => rig.source.sql(renameHome(name))) {
    this.#saveName = saveName;
    /** @type {string[]} */
    const log = [];
    this.db = new PowerSyncDatabase({
      logger: { log: ({ message }) => log.push(message) },
      schema: new Schema({
        lists: new Table({ name: column.text }),
        todos: new Table({ list_id: column.text, title: column.text }),
      }),
      database: { dbFilename: 'ann.db', dbLocation: folder, readWorkerCount: 1, implementation: { type: 'node:sqlite' } },
    });
    rig.defer(async () => {
      await this.db.close();
      // The SDK heals a mismatch by downloading again, so only its log would show one.
      assert.deepEqual(log.filter((message) => /checksums? (didn't|did not) match|checksum mismatch/i.test(message)), []);
    });
  }

  /**
   * @param {string} endpoint
   * @param {SyncOptions} options
   */
  connect(endpoint, options = {}) {
    return this.db.connect({
      fetchCredentials: async () => ({ endpoint, token: token(ANN) }),
      // This backend stores names in capitals, so that its version of a row differs from the local one.
      uploadData: async () => {
        const transaction = await this.db.getNextCrudTransaction();
        for (const { opData } of transaction?.crud ?? []) await this.#saveName(opData?.name.toUpperCase());
        await transaction?.complete();
      },
    }, { connectionMethod: SyncStreamConnectionMethod.HTTP, retryDelayMs: 100, crudUploadThrottleMs: 50, ...options });
  }

  /**
   * Waits until the one column that a query selects holds these values.
   * @param {string} query
   * @param {string[]} expected
   */
  async shows(query, expected) {
    /** @type {unknown[]} */
    let actual = [];
    const complaint = () => `[${expected}], not [${actual.slice(0, 20)}]; the SDK's error: ${this.db.currentStatus.downloadError}`;
    await eventually(complaint, async () => {
      actual = (await this.db.getAll(query)).flatMap((row) => Object.values(Object(row)));
      return isDeepStrictEqual(actual, expected);
    });
  }
}
