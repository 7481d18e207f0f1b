// kill -9 at random moments, while the source is being written. Every checkpoint that a client completes must
// verify and show a state that the source really had, and in the end every client must equal the source.
import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank, seeded } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { request } from './lib/client.js';
import { STORAGE_KIND } from './lib/storage.js';
import { eventually } from './lib/wait.js';

// On a shared store, each restart waits out the dead process's lease.
const ROUNDS = Number(process.env.SAKIA_TEST_ROUNDS ?? (STORAGE_KIND === 'embedded' ? 6 : 2));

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
      await rig.source.sql(bank.largeTransaction());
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
