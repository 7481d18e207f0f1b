// Real faults, one after another, on a deployment whose clients check every checkpoint. scripts/soak is the way in.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank, seeded } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { Link } from './lib/link.js';
import { ThrowawayReplicaSet } from './lib/mongodb.js';
import { ThrowawayCluster } from './lib/postgres.js';
import { STORAGE_KIND, embeddedStorage, mongoStorage, postgresStorage } from './lib/storage.js';

/**
 * @import { Rig } from './lib/rig.js'
 * @import { Storage } from './lib/storage.js'
 * @typedef {() => Promise<void | (() => void)>} Fault It may return what is to be done once fresh data flows.
 */

const [MINUTES, DISK] = [Number(process.argv[2]), process.argv[3]];
/** Caches and write buffers may still be filling when the second half begins. */
const ALLOWED_GROWTH_MIB = 64;

/**
 * Makes the storage, on DISK.
 * @param {Rig} rig
 * @returns {Promise<{storage: Storage, database?: {restart: () => Promise<void>}}>}
 */
async function makeStorage(rig) {
  if (STORAGE_KIND === 'embedded') return { storage: rig.use(embeddedStorage(DISK)) };
  if (STORAGE_KIND === 'postgresql') {
    const database = rig.use(await ThrowawayCluster.createIn(DISK, 'max_wal_size=256MB'));
    return { storage: await postgresStorage(database), database };
  }
  const database = rig.use(await ThrowawayReplicaSet.createIn(DISK, 1, '--oplogSize', '256'));
  return { storage: mongoStorage(database), database };
}

test(`${MINUTES} minutes of faults on the ${STORAGE_KIND} store`, async (t) => {
  const random = seeded('faults');
  /** @type {<T>(items: T[]) => T} */
  const any = (items) => items[random(items.length)];
  const source = await ThrowawayCluster.create('fsync=off');
  const { rig, client, audit, written } = await openBank(t, 500, { cluster: source, pause: 40 });
  const { storage, database } = await makeStorage(rig);
  const sourceLink = rig.use(await new Link(rig.source.uri).open());
  const storageLink = database && rig.use(await new Link(storage.config.uri).open());
  if (storageLink) storage.config.uri = storageLink.uri.href;

  const deployment = await Array.fromAsync(database ? ['unified', 'unified', 'api'] : ['unified'], async (runner) =>
    ({ runner, server: (await rig.server(sourceLink.uri, storage)).configure(bank.SYNC_CONFIG).start(runner) }));
  const clients = bank.USERS.map((sub, i) => client(deployment[i % deployment.length].server, sub));
  for (const each of clients) await Object.assign(each, { expectsOutages: true }).sync();

  /** @type {Record<string, Fault>} */
  const faults = {
    async 'kill -9'() {
      const { server, runner } = any(deployment);
      await server.kill();
      server.start(runner);
    },
    async SIGSTOP() {
      const { process } = any(deployment).server;
      process.signal('SIGSTOP');
      await sleep(random(15_000));
      process.signal('SIGCONT');
    },
    'source restart': () => source.restart(),
    async 'killed compaction'() {
      const { server } = any(deployment);
      const run = server.spawn('compact', '-c', server.configFile);
      await sleep(random(1000));
      await run.stop('SIGKILL');
    },
    async 'full disk'() {
      const ballast = path.join(DISK, 'ballast');
      const { bavail, bsize } = fs.statfsSync(DISK);
      execFileSync('fallocate', ['--length', String(bavail * bsize - 2 ** 20), ballast]);
      try {
        for (;;) fs.appendFileSync(ballast, Buffer.alloc(bsize));
      } catch (error) {
        assert.match(String(error), /ENOSPC/);
      }
      await sleep(3000 + random(5000));
      fs.rmSync(ballast);
      await database?.restart(); // Either database may have shut itself down.
    },
    ...database && { 'storage restart': () => database.restart() },
  };
  for (const [name, link] of Object.entries({ source: sourceLink, ...storageLink && { storage: storageLink } })) {
    faults[`cut ${name} link`] = async () => link.cut();
    faults[`half-open ${name} link`] = async () => link.silence();
  }

  /** @type {Record<string, number[]>} Seconds from the end of each fault until every client had fresh data. */
  const recoveries = {};
  /** @type {number[][]} */
  const memory = [];
  const started = performance.now();
  const progress = () => (performance.now() - started) / (MINUTES * 60_000);
  for (let due = /** @type {string[]} */ ([]); progress() < 1;) {
    if (due.length === 0) due = Object.keys(faults);
    const [name] = due.splice(random(due.length), 1);
    // Memory can be seen to be flat only in processes that live.
    if (name === 'kill -9' && progress() > 0.5) continue;
    if (random(3) === 0) await rig.source.sql(bank.largeTransaction(500));
    const healed = await faults[name]();
    const [ended, fresh] = [performance.now(), written() + 2];
    await Promise.all(clients.map((each) => {
      each.server = any(deployment).server;
      return each.follow(() => bank.lastTransaction(each) >= fresh);
    })).catch((error) => assert.fail(`after a ${name}: ${error.stack}`)).finally(() => healed?.());
    (recoveries[name] ??= []).push(Math.round((performance.now() - ended) / 1000));
    if (progress() > 0.6) memory.push(deployment.map(({ server }) => Math.round(server.process.usage().rss)));
    await sleep(random(3000));
  }

  for (const [name, seconds] of Object.entries(recoveries)) t.diagnostic(`${name}: fresh data after ${seconds.join(', ')} s`);
  for (const i of deployment.keys()) {
    const series = memory.map((sample) => sample[i]);
    t.diagnostic(`process ${i}: from ${series[0]} to ${series.at(-1)} MiB`);
    assert(Number(series.at(-1)) < series[0] + ALLOWED_GROWTH_MIB, `memory grows: ${series}`);
  }
  for (const each of clients) await each.sync();
  await audit(clients);
});
