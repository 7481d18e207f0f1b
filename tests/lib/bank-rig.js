// A rig whose source is a bank that is being written all the time, with clients that audit it.
import assert from 'node:assert/strict';
import { createHash, randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import * as bank from './bank.js';
import { Session } from './postgres.js';
import { PUBLISH_ALL, Rig } from './rig.js';
import { assertRows } from './rows.js';

/**
 * @import { TestContext } from 'node:test'
 * @import { Client } from './client.js'
 * @import { Cluster } from './postgres.js'
 * @import { Server } from './server.js'
 */

export const SEED = Number(process.env.SAKIA_TEST_SEED ?? randomInt(2 ** 32));

/**
 * A sequence of whole numbers that depends on the seed and `purpose` alone.
 * @param {string} purpose
 * @returns {bank.Random}
 */
export function seeded(purpose) {
  let count = 0;
  return (below) => createHash('sha256').update(`${SEED} ${purpose} ${count++}`).digest().readUInt32LE() % below;
}

/**
 * Fills the source and keeps writing to it.
 * @param {TestContext} t
 * @param {number} accounts
 * @param {{cluster?: Cluster, pause?: number}} options Writing goes on after a restart of a `cluster` that is given.
 *   The `pause` between transactions keeps them within what a server under a sanitizer, on a busy machine, can follow.
 */
export async function openBank(t, accounts, { cluster, pause = 5 } = {}) {
  t.diagnostic(`SAKIA_TEST_SEED=${SEED}`);
  const rig = await Rig.create(t, cluster);
  await rig.source.sql(bank.schema(accounts) + PUBLISH_ALL);

  let session = new Session(rig.source.uri);
  const random = seeded(`${t.name} writes`);
  let written = 0;
  let writing = true;
  const writer = (async () => {
    for (; writing; await sleep(pause)) {
      await session.sql(bank.transaction(random, accounts, written + 1)).catch(async (error) => {
        if (!cluster || !/connection/.test(error.message)) throw error;
        await sleep(100);
        session = new Session(rig.source.uri);
      });
      written++;
    }
  })();
  writer.catch(() => {}); // `stopWriting` reports it.
  async function stopWriting() {
    writing = false;
    await writer.finally(() => session[Symbol.asyncDispose]());
  }
  rig.defer(stopWriting);

  /**
   * @param {Server} server
   * @param {string} sub
   */
  function client(server, sub) {
    let reached = 0;
    return rig.client(server, {
      claims: { sub },
      onLine(line, replica) {
        if (!line.checkpoint_complete) return;
        bank.assertConsistent(replica, accounts);
        assert(bank.lastTransaction(replica) >= reached, 'the client went back in time');
        reached = bank.lastTransaction(replica);
      },
    });
  }

  /**
   * Stops writing, and requires that these clients and a new one equal the source.
   * @param {Client[]} clients
   */
  async function audit(clients) {
    await stopWriting();
    for (const each of [...clients, client(clients[0].server, bank.USERS[0])]) {
      if (!each.response) await each.connect();
      await each.catchUp();
      assertRows(each.rows, await rig.source.sql(bank.rowsOf(String(each.claims.sub))), `${each.claims.sub}'s rows`);
    }
    t.diagnostic(`${written} transactions; ${clients.map((c) => c.checkpoints).join(', ')} checkpoints verified`);
  }

  return { rig, client, audit, written: () => written };
}
