// `sakia compact`, and the compaction that `sakia start` runs by itself.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { openBank } from './lib/bank-rig.js';
import * as bank from './lib/bank.js';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { eventually } from './lib/wait.js';

const EAGER = { lag_seconds: 0, min_wait_seconds: 0, max_wait_seconds: 0 };

/**
 * Ann's list has been renamed twice, and Bob's membership revoked.
 * @param {import('node:test').TestContext} t
 * @param {Record<string, unknown>} compaction
 */
async function withHistory(t, compaction) {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG, { compaction });
  const ann = await rig.client(server, { claims: ANN }).sync();
  await rig.source.sql(`${renameHome('One')} ${renameHome('Two')} DELETE FROM members WHERE user_id = 'bob'`);
  await ann.catchUp();

  /** How many versions of her list a new client of Ann's downloads. */
  async function versions() {
    const fresh = await rig.client(server, { claims: ANN }).sync();
    fresh.close();
    assert.deepEqual(listNames(fresh), ['Two']);
    return fresh.putsReceived;
  }
  return { rig, server, ann, versions };
}

test('each kind runs alone, reports its work, and finds none the second time', async (t) => {
  const { server, versions } = await withHistory(t, { ...EAGER, enabled: false });
  assert.match(await server.run('compact', ['--no-bucket-data']), /^parameter indexes: scanned \d+ entries, deleted [1-9]\d*\n$/);
  assert.equal(await versions(), 3);
  assert.match(await server.run('compact', ['--no-parameter-indexes']), /^bucket data: .* deleted 2 superseded rows.*\n$/);
  assert.match(await server.run('compact', ['--incremental-only']), /scanned 0 entries.*\n.*scanned 0 ops/);

  await server.stop();
  assert.match(await server.run('compact'), /scanned 0 entries/, 'it works with no server, too');
  server.start();
  assert.equal(await versions(), 1);
});

test('named buckets are compacted alone, and an unknown name is an error', async (t) => {
  const { server, ann } = await withHistory(t, { enabled: false });
  const name = ann.positions[0].name;
  const unknown = server.spawn('compact', '-c', server.configFile, '--buckets', `${name},lists["a,b"]`);
  assert.equal(await unknown.exit(), 1);
  assert.match(unknown.output, /no bucket called lists\["a,b"\] is stored/);
  assert.match(await server.run('compact', ['-b', name]), /^bucket data: .* in 1 buckets, deleted 2 /);
  assert.match(await server.run('compact', ['-b', name, '-p']), /^parameter indexes: scanned [1-9]/);
});

test('--continuous works until SIGINT, and then reports', async (t) => {
  const { server } = await withHistory(t, { ...EAGER, enabled: false });
  const run = server.spawn('compact', '-c', server.configFile, '--continuous');
  await run.printed(/deleted 2 superseded rows.* so far/);
  assert.equal(await run.stop('SIGINT'), 0);
  assert.match(run.stdout, /bucket data: .* deleted 2 superseded rows/);
});

test('the server compacts by itself', async (t) => {
  const { server, versions } = await withHistory(t, EAGER);
  await eventually('the old versions to go', async () => {
    if ((await versions()) === 1) return true;
    await sleep(500);
    await server.stop(); // Or it would send the same encoded line again.
    server.start();
    return false;
  });
});

test('clients verify every checkpoint while compaction is on their heels', async (t) => {
  const { rig, client, audit } = await openBank(t, 4000);
  const server = (await rig.server()).configure(bank.SYNC_CONFIG, { compaction: { ...EAGER, duty_percent: 100 } }).start();
  const [sleeper, follower] = await Promise.all(bank.USERS.slice(0, 2).map((sub) => client(server, sub).sync()));
  sleeper.close();
  for (let round = 0; round < 5; round++) {
    await rig.source.sql(bank.largeTransaction());
    await Promise.all([server.run('compact'), client(server, bank.USERS[2]).sync().then((late) => late.close())]);
  }
  await audit([follower, sleeper]);
});
