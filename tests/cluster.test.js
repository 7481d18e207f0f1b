// Several processes on one store: takeovers, fencing, stale API processes and rolling deploys.
import assert from 'node:assert/strict';
import { suite, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { Session } from './lib/postgres.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { StorageRelay } from './lib/storage-relay.js';
import { SHARED_KINDS, createStorage } from './lib/storage.js';
import { eventually } from './lib/wait.js';

/** @import { TestContext } from 'node:test' */

/**
 * Makes a store, and a way to start processes on it.
 * @param {Rig} rig
 * @param {string} kind
 * @param {string} syncConfig
 */
async function deployment(rig, kind, syncConfig) {
  const storage = rig.use(await createStorage(kind));
  /**
   * @param {string} runner
   * @param {Record<string, unknown>} overrides
   */
  const start = async (runner, overrides = {}, config = syncConfig) =>
    (await rig.server(rig.source.uri, storage)).configure(config, overrides).start(runner);
  return { storage, start };
}

/**
 * @param {TestContext} t
 * @param {string} kind
 */
async function lists(t, kind) {
  const rig = await Rig.create(t);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  return { rig, ...(await deployment(rig, kind, SYNC_CONFIG)) };
}

for (const kind of SHARED_KINDS) {
  // These mostly wait for leases to run out.
  suite(`${kind}: takeovers`, { concurrency: true }, () => {
    test('a replicator paused inside a commit is taken over, and writes nothing when it wakes', async (t) => {
      const { rig, storage, start } = await lists(t, kind);
      const relay = rig.use(await new StorageRelay(storage.config.uri).open());
      const first = await start('sync', { storage: { ...storage.config, uri: relay.uri.href } });
      const api = await start('api');
      const ann = await rig.client(api, { claims: ANN }).sync();
      const standby = await start('sync');
      await standby.process.printed(/standing by/);

      await Promise.all([relay.stallAt('Stale'), rig.source.sql(renameHome('Stale'))]);
      first.process.signal('SIGSTOP');
      const paused = performance.now();
      await rig.source.sql(renameHome('Fresh'));
      await ann.until(() => listNames(ann).includes('Fresh'));
      t.diagnostic(`ms from the pause to fresh data: ${Math.round(performance.now() - paused)}`);

      relay.release();
      first.process.signal('SIGCONT');
      await first.process.printed(/standing by/);
      await ann.catchUp();
      assert.deepEqual(listNames(ann), ['Fresh']);
      assert.equal(ann.opsReceived, 3, 'each version arrived once');
      assert.deepEqual(listNames(await rig.client(api, { claims: ANN }).sync()), ['Fresh']);
      assert.equal(standby.log.match(/standing by/g)?.length, 1, 'a standby waits quietly');
    });

    test('under load, a standby takes over after SIGTERM, SIGSTOP and kill -9', async (t) => {
      const { rig, client, audit, written } = await openBank(t, 4000);
      const { start } = await deployment(rig, kind, bank.SYNC_CONFIG);
      let holder = await start('sync');
      const watcher = await client(await start('api'), bank.USERS[0]).sync();

      for (const signal of /** @type {const} */ (['SIGTERM', 'SIGSTOP', 'SIGKILL'])) {
        const standby = await start('sync');
        await standby.process.printed(/standing by/);
        if (signal !== 'SIGTERM') await rig.source.sql(bank.largeTransaction());
        await sleep(50);
        const signalled = performance.now();
        if (signal === 'SIGSTOP') holder.process.signal(signal);
        else await (signal === 'SIGTERM' ? holder.stop() : holder.kill());
        const fresh = written() + 2;
        await watcher.until(() => bank.lastTransaction(watcher) >= fresh);
        t.diagnostic(`ms from ${signal} to fresh data: ${Math.round(performance.now() - signalled)}`);
        if (signal === 'SIGSTOP') {
          holder.process.signal('SIGCONT');
          await holder.process.printed(/standing by: another job has taken over|standing by[^]*standing by/);
          await holder.stop();
        }
        holder = standby;
      }
      await audit([watcher]);
    });
  });

  suite(kind, () => {
    test('a paused API process learns of a revocation that was compacted away meanwhile', async (t) => {
      const { rig, start } = await lists(t, kind);
      const [api, unified] = [await start('api'), await start('unified')];
      const ann = await rig.client(api, { claims: ANN }).sync();
      assert.deepEqual(listNames(ann), ['Home']);

      api.process.signal('SIGSTOP');
      await rig.source.sql("DELETE FROM members WHERE user_id = 'ann'");
      await (await rig.client(unified).sync()).catchUp();
      assert.match(await unified.run('compact'), /entries, deleted [1-9]/);
      api.process.signal('SIGCONT');
      await ann.until(() => listNames(ann).length === 0);
    });

    test('a client that hops between API processes, under load and compaction, never goes back', async (t) => {
      const { rig, client, audit } = await openBank(t, 2000);
      const { start } = await deployment(rig, kind, bank.SYNC_CONFIG);
      const compaction = { lag_seconds: 0, min_wait_seconds: 0, max_wait_seconds: 0 };
      const servers = [await start('unified', { compaction }), await start('api')];
      const hopper = await client(servers[0], bank.USERS[0]).sync();
      for (let hop = 1; hop <= 40; hop++) {
        const seen = bank.lastTransaction(hopper);
        hopper.server = servers[hop % 2];
        await hopper.sync();
        assert(bank.lastTransaction(hopper) >= seen);
        if (hop % 10 === 0) await Promise.all(servers.map((server) => server.run('compact')));
      }
      await audit([hopper]);
    });

    test('a write checkpoint asked of one API process arrives through another', async (t) => {
      const { rig, start } = await lists(t, kind);
      const [streaming, asked] = [await start('unified'), await start('api')];
      const ann = await rig.client(streaming, { claims: ANN }).sync();
      await rig.client(asked).sync();
      ann.server = asked;
      await rig.source.sql(renameHome('Written'));
      await ann.catchUp();
      assert.deepEqual(listNames(ann), ['Written']);
    });

    test('in a rolling deploy the newer sync config wins, and the older process follows it', async (t) => {
      const { rig, start } = await lists(t, kind);
      const older = await start('unified');
      const ann = await rig.client(older, { claims: ANN }).sync();
      const newer = await start('sync', {}, SYNC_CONFIG.replace('SELECT * FROM lists', 'SELECT id, upper(name) AS name FROM lists'));
      await ann.follow(() => listNames(ann).join() === 'HOME');
      await eventually('one slot to be left', async () => (await rig.source.slots()).length === 1);

      const slots = await rig.source.slots();
      await newer.stop();
      await rig.source.sql(renameHome('Later'));
      await ann.follow(() => listNames(ann).join() === 'LATER');
      assert.deepEqual(await rig.source.slots(), slots);
    });

    test('processes that start together on an empty store end with one slot', async (t) => {
      const { rig, start } = await lists(t, kind);
      const servers = await Promise.all([1, 2, 3].map(() => start('unified')));
      await rig.source.sql(renameHome('Agreed'));
      for (const server of servers) {
        const ann = await rig.client(server, { claims: ANN }).sync();
        await ann.follow(() => listNames(ann).join() === 'Agreed');
      }
      await eventually('one slot to be left', async () => (await rig.source.slots('active')).join() === 't');
    });

    test('a small commit takes few round trips', async (t) => {
      const { rig, storage, start } = await lists(t, kind);
      const relay = rig.use(await new StorageRelay(storage.config.uri).open());
      await start('sync', { storage: { ...storage.config, uri: relay.uri.href }, compaction: { enabled: false } });
      const ann = await rig.client(await start('api'), { claims: ANN }).sync();
      await using session = new Session(rig.source.uri);
      const counts = [];
      for (let n = 0; n < 31; n++) {
        const before = relay.roundTrips;
        await session.sql(`BEGIN; ${renameHome(`Name ${n}`)} INSERT INTO members VALUES ('user${n}', 'home'); COMMIT`);
        await ann.until(() => listNames(ann).includes(`Name ${n}`));
        counts.push(relay.roundTrips - before);
      }
      // Lease renewals fall among a few of them.
      const median = counts.toSorted((a, b) => a - b)[15];
      t.diagnostic(`round trips: ${median}`);
      assert(median >= 1 && median <= (kind === 'postgresql' ? 3 : 8), counts.join());
    });
  });
}
