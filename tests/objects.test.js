// Chunks in S3: kills during uploads and collections, outages, and teardown.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank, seeded } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { Link } from './lib/link.js';
import { ReplicaSet } from './lib/mongodb.js';
import { listObjects, objectStorage } from './lib/s3.js';
import { SHARED_KINDS, mongoStorage, postgresStorage } from './lib/storage.js';
import { eventually } from './lib/wait.js';

/** Tells when some requests of one kind have gone by. */
class Tripwire extends Link {
  /** @type {((request: string) => void) | undefined} */
  #watch;

  /**
   * @param {string} start Of a request.
   * @param {number} count
   */
  sees(start, count) {
    return new Promise((resolve) => {
      this.#watch = (request) => request.startsWith(start) && --count === 0 && resolve(undefined);
    });
  }

  /**
   * @override
   * @protected
   * @type {(near: import('node:net').Socket, far: import('node:net').Socket) => void}
   */
  join(near, far) {
    super.join(near.on('data', (bytes) => this.#watch?.(bytes.toString('latin1', 0, 10))), far);
  }
}

/**
 * The object that a stored chunk names, if any, read as docs/storage.md describes it.
 * @param {Buffer} key Begins with its definition.
 * @param {Buffer} chunk
 */
function objectOf(key, chunk) {
  const reference = chunk.subarray(-38);
  return reference.toString('latin1', 0, 2) === 'S3' ? [`${key.toString('hex', 0, 8)}/${reference.toString('hex', 2, 18)}`] : [];
}

/** @param {string} kind */
async function storageWithReferences(kind) {
  if (kind === 'postgresql') {
    const storage = await postgresStorage();
    const references = async () => (await storage.database.sql("SELECT encode(bucket, 'hex'), encode(bytes, 'hex') FROM powersync.sakia_chunks"))
      .map((line) => line.split('|').map((hex) => Buffer.from(hex, 'hex'))).flatMap(([key, chunk]) => objectOf(key, chunk));
    return { storage, references };
  }
  const storage = mongoStorage();
  const references = () => ReplicaSet.shared().use(storage.name, async (db) =>
    (await db.collection('sakia_chunks').find({}, { promoteBuffers: true }).toArray()).flatMap(({ _id, b }) => objectOf(Object(_id), b)));
  return { storage, references };
}

for (const kind of SHARED_KINDS) {
    test(`${kind}: after kills during uploads and collections, objects and references match exactly`, async (t) => {
      const random = seeded(kind);
      const { rig, client, audit, written } = await openBank(t, 2000, { pause: 50 });
      const { storage, references } = await storageWithReferences(kind);
      const objects = { ...objectStorage(), inline_threshold_bytes: 1000 };
      const link = rig.use(await new Tripwire(objects.endpoint).open());
      const server = (await rig.server(rig.source.uri, rig.use(storage))).configure(bank.SYNC_CONFIG, {
        storage: { ...storage.config, object_storage: { ...objects, endpoint: link.uri.origin } },
        compaction: { enabled: false },
      });
      const watcher = Object.assign(client(server, bank.USERS[0]), { expectsOutages: true });
      const fresh = () => ((wanted) => watcher.follow(() => bank.lastTransaction(watcher) >= wanted))(written() + 1);

      server.start();
      await link.sees('PUT', 5 + random(10));
      await server.kill();
      server.start();
      await watcher.sync();

      for (const method of ['PUT', 'DELETE']) {
        await rig.source.sql(bank.largeTransaction());
        await fresh();
        const run = server.spawn('compact', '-c', server.configFile);
        await link.sees(method, 3 + random(5));
        await run.stop('SIGKILL');
      }
      await Promise.all([link.sees('PUT', 3).then(() => link.cut()), rig.source.sql(bank.largeTransaction())]);
      await fresh();
      await audit([watcher]);

      // A killed compactor's transaction may hold its buckets for a while.
      await eventually('a whole compaction', async () => (await server.spawn('compact', '-c', server.configFile).exit()) === 0 || sleep(500));
      const named = (await references()).sort();
      assert(named.length > 10);
      assert.deepEqual(await listObjects(objects), named);
      await audit([await watcher.sync()]);
      assert(!server.log.includes(objects.secret_access_key));

      await server.stop();
      await server.run('teardown', ['TEARDOWN']);
      assert.deepEqual(await listObjects(objects), []);
    });
  }
