// kill -9 at random moments, while the source is being written. Every checkpoint that a client completes must
// verify and show a state that the source really had, and in the end every client must equal the source.
import assert from 'node:assert/strict';
import { createHash, randomInt } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import * as bank from './lib/bank.js';
import { request } from './lib/client.js';
import { Session } from './lib/postgres.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { assertRows } from './lib/rows.js';
import { eventually } from './lib/wait.js';

/**
 * @import { TestContext } from 'node:test'
 * @import { Client } from './lib/client.js'
 * @import { Server } from './lib/server.js'
 */

const SEED = Number(process.env.SAKIA_TEST_SEED ?? randomInt(2 ** 32));
const ROUNDS = Number(process.env.SAKIA_TEST_ROUNDS ?? 6);

/**
 * A sequence of whole numbers that depends on the seed and `purpose` alone.
 * @param {string} purpose
 * @returns {bank.Random}
 */
function seeded(purpose) {
  let count = 0;
  return (below) => createHash('sha256').update(`${SEED} ${purpose} ${count++}`).digest().readUInt32LE() % below;
}

/**
 * Fills the source and keeps writing to it.
 * @param {TestContext} t
 * @param {number} accounts
 */
async function openBank(t, accounts) {
  t.diagnostic(`SAKIA_TEST_SEED=${SEED} SAKIA_TEST_ROUNDS=${ROUNDS}`);
  const rig = await Rig.create(t);
  await rig.source.sql(bank.schema(accounts) + PUBLISH_ALL);

  const session = new Session(rig.source.uri);
  const random = seeded(`${t.name} writes`);
  let written = 0;
  let writing = true;
  const writer = (async () => {
    // The pause keeps the rate within what a server under a sanitizer, on a busy machine, can follow.
    for (; writing; await sleep(5)) {
      await session.sql(bank.transaction(random, accounts, written + 1));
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
  const client = (server, sub) => rig.client(server, {
    claims: { sub },
    onLine: (line, replica) => line.checkpoint_complete && bank.assertConsistent(replica, accounts),
  });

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

test('killed during the snapshot', async (t) => {
  const accounts = 60_000;
  const { rig, client, audit } = await openBank(t, accounts);
  const relay = await rig.relay();
  const server = (await rig.server(relay.uri)).configure(bank.SYNC_CONFIG);
  const random = seeded(t.name);

  // Together the rounds read less than the tables hold, so each one ends with rows left to copy.
  const cuts = Array.from({ length: ROUNDS }, () => random(bank.leastBytes(accounts))).sort((a, b) => a - b);
  for (const [round, cut] of cuts.entries()) {
    // Counting starts at the first row, so that catalog queries use up nothing.
    let left = cut - (cuts[round - 1] ?? 0);
    let copying = false;
    const stalled = relay.stall((chunk) => (copying ||= chunk.includes(bank.FILLER)) && (left -= chunk.length) < 0);
    server.start();
    await stalled;
    await sleep(random(2) * random(200)); // Either in the thick of storing what it has read, or some time later.

    const response = await eventually('the server to listen', () =>
      request(server, 'POST /sync/stream', { claims: { sub: 'early' }, body: {} }).catch(() => undefined));
    assert.notEqual(response.statusCode, 200, 'an unfinished snapshot was served');
    assert.match(await text(response), /PSYNC_S2302/);
    await server.kill();
    relay.release();
  }

  // These land wherever they land: in the recovery, in the last rows, or around the first checkpoint.
  for (let round = 0; round < ROUNDS / 2; round++) {
    server.start();
    await sleep(random(500));
    await server.kill();
  }

  server.start();
  await audit(await Promise.all(bank.USERS.slice(0, 2).map((sub) => client(server, sub).sync())));
});

test('killed while streaming', async (t) => {
  const { rig, client, audit, written } = await openBank(t, 4000);
  const server = (await rig.server()).configure(bank.SYNC_CONFIG).start();
  const random = seeded(t.name);
  const [sleeper, ...clients] = await Promise.all(bank.USERS.map((sub) => client(server, sub).sync()));
  sleeper.close(); // Comes back only at the end, from positions that are many crashes old.

  const recoveries = [];
  for (let round = 0; round < ROUNDS * 2; round++) {
    await sleep(random(1000));
    if (random(2)) {
      // Aims at the time in which the server works on a transaction that takes it several writes.
      await rig.source.sql(bank.LARGE_TRANSACTION);
      await sleep(random(100));
    }
    await server.kill();
    if (random(4) === 0) {
      server.start();
      await sleep(random(300));
      await server.kill();
    }

    const restarted = performance.now();
    const fresh = written() + 1;
    server.start();
    await Promise.all(clients.map((each) => each.connect()));
    await Promise.all(clients.map((each) => each.until(() => bank.lastTransaction(each) >= fresh)));
    recoveries.push(Math.round(performance.now() - restarted));
  }
  t.diagnostic(`ms from restart to fresh data: ${recoveries.join(', ')}`);
  await audit([...clients, sleeper]);
});
