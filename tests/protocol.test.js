// The lines of a sync stream: their order, who gets them, and write checkpoints.
import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import { test } from 'node:test';
import { openStream, request } from './lib/client.js';
import { ANN, BOB, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { unixTime } from './lib/token.js';

/**
 * @import { Client, ClientOptions } from './lib/client.js'
 * @import { Line } from './lib/replica.js'
 * @import { Server } from './lib/server.js'
 */

/**
 * Connects a client that keeps its lines, but for keepalives.
 * @param {Rig} rig
 * @param {Server} server
 * @param {ClientOptions} options
 */
async function record(rig, server, options) {
  /** @type {Line[]} */
  const lines = [];
  const client = rig.client(server, {
    ...options,
    onLine(line, self) {
      if (!line.token_expires_in) lines.push(line);
      options.onLine?.(line, self);
    },
  });
  return { lines, client: await client.connect() };
}

/**
 * A word for each line, or for each run of data lines of one table.
 * @param {Line[]} lines
 */
const outline = (lines) => lines.map((line) => {
  if (line.data) return line.data.data.find((op) => op.object_type)?.object_type;
  if (line.partial_checkpoint_complete) return `partial ${line.partial_checkpoint_complete.priority}`;
  return Object.keys(line)[0].replace('checkpoint_', '');
}).filter((word, i, words) => word !== words[i - 1]);

const HOME_TODOS = { stream: 'todos', parameters: { list: 'home' } };

test('urgent buckets come first, and are completed on their own', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const { client, lines } = await record(rig, server, { claims: ANN, subscriptions: [HOME_TODOS] });
  await client.until(() => client.checkpoints === 1);
  assert.deepEqual(outline(lines.splice(0)), ['checkpoint', 'lists', 'partial 1', 'todos', 'complete']);

  await rig.source.sql(`BEGIN; UPDATE todos SET title = 'Both'; ${renameHome('Both')} COMMIT`);
  await client.until(() => client.checkpoints === 2);
  assert.deepEqual(outline(lines.splice(0)), ['diff', 'lists', 'partial 1', 'todos', 'complete']);

  await rig.source.sql(renameHome('Alone'));
  await client.until(() => client.checkpoints === 3);
  assert.deepEqual(outline(lines), ['diff', 'lists', 'complete']);
});

test('a bucket reached twice is listed once, at the more urgent priority', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const subscriptions = [HOME_TODOS, { ...HOME_TODOS, override_priority: 0 }];
  const { client, lines } = await record(rig, server, { claims: ANN, subscriptions });
  await client.until(() => client.checkpoints);
  assert.deepEqual(outline(lines), ['checkpoint', 'todos', 'partial 0', 'lists', 'complete']);
  const buckets = lines[0].checkpoint?.buckets.toSorted((a, b) => a.priority - b.priority);
  assert.deepEqual(buckets?.map(({ priority, count, subscriptions }) => [priority, count, new Set(subscriptions)]), [
    [0, 1, new Set([{ sub: 0 }, { sub: 1 }])],
    [1, 1, new Set([{ default: 0 }])],
  ]);
});

test('a subscription that fails is reported, and the others sync', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, `${SYNC_CONFIG}
  chosen:
    query: SELECT * FROM todos WHERE id IN subscription.parameter('ids')`);
  const { client, lines } = await record(rig, server, {
    claims: ANN,
    subscriptions: [
      { stream: 'unknown' },
      { stream: 'chosen', parameters: { ids: '[not JSON' } },
      { stream: 'chosen', parameters: { ids: ['memo'] } },
    ],
  });
  await client.until(() => client.checkpoints);
  const streams = lines[0].checkpoint?.streams;
  assert.deepEqual(streams?.map(({ name, is_default, errors }) => [name, is_default, errors.map((e) => e.subscription)]),
    [['lists', true, []], ['chosen', false, [1]]]);
  assert.deepEqual(client.rows.map((row) => row.split(' ', 2).join(' ')), ['lists home', 'todos memo']);
});

test('a diff goes only to the clients that it affects, and names only what changed', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  const subscriptions = [{ stream: 'todos', parameters: { list: 'work' } }];
  const { client: bob, lines } = await record(rig, server, { claims: BOB, subscriptions });
  await bob.until(() => bob.checkpoints);
  lines.length = 0;

  await rig.source.sql(`${renameHome('House')} INSERT INTO members VALUES ('ann', 'work')`);
  await ann.until(() => listNames(ann).join() === 'House,Work');
  await ann.catchUp();
  // Lines come in order, so any that Ann's changes sent to Bob would come before these.
  await rig.source.sql("UPDATE lists SET name = 'Office' WHERE id = 'work'");
  await bob.until(() => listNames(bob).includes('Office'));
  assert.deepEqual(outline(lines), ['diff', 'lists', 'complete']);
  assert.equal(lines[0].checkpoint_diff?.updated_buckets.length, 1);
});

test('naming another user\'s bucket in a request grants nothing', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const [{ name }] = (await rig.client(server, { claims: BOB }).sync()).positions;
  let reply = '';
  for await (const chunk of await openStream(server, ANN, { buckets: [{ name, after: '0' }] })) {
    if ((reply += chunk).includes('"checkpoint_complete"')) break;
  }
  assert.match(reply, /Home/);
  assert.doesNotMatch(reply, /work/i);
});

test('rows are nested unless raw_data is set', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const response = await openStream(server, ANN, { raw_data: undefined });
  assert.equal(response.headers['content-type'], 'application/x-ndjson');
  assert.equal(response.headers['x-accel-buffering'], 'no');
  let reply = '';
  for await (const chunk of response) if ((reply += chunk).includes('"checkpoint_complete"')) break;
  assert.deepEqual(JSON.parse(reply.split('\n')[1]).data.data[0].data, { id: 'home', name: 'Home' });
});

test('a stream ends cleanly when its token expires', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  await rig.client(server).sync();
  const exp = unixTime() + 3;
  const { client, lines } = await record(rig, server, { claims: { ...ANN, exp } });
  await client.until(() => client.ended);
  assert.deepEqual(lines.at(-1), { token_expires_in: 0 });
  assert(client.response?.complete, 'the connection was cut');
  assert(unixTime() >= exp - 1, 'it ended early');
});

test('write checkpoint numbers never go back, and belong to one client of one user', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  /** @type {(route: string, claims: {sub: string}, body?: object) => Promise<unknown>} */
  const call = async (route, claims, body) => Object(await json(await request(server, route, { claims, body }))).data;
  const next = (claims = ANN, id = String(ann.id)) => call(`GET /write-checkpoint2.json?client_id=${id}`, claims);
  const raiseTo = (/** @type {string | number} */ id) =>
    call('POST /sync/checkpoint-request', ANN, { client_id: ann.id, checkpoint_request_id: id });

  assert.deepEqual(await next(), { write_checkpoint: '1' });
  assert.deepEqual(await raiseTo(10), { checkpoint_request_id: '10' });
  assert.deepEqual(await raiseTo('4'), { checkpoint_request_id: '10' });
  await ann.until(() => ann.writeCheckpoint === 10n);
  assert.deepEqual(await next(BOB), { write_checkpoint: '1' });
  assert.deepEqual(await next(ANN, 'tablet'), { write_checkpoint: '1' });

  await rig.source.sql(renameHome('House'));
  await ann.until(() => listNames(ann).includes('House'));
  assert.equal(ann.writeCheckpoint, 10n, 'every diff repeats it');

  await server.kill();
  server.start();
  assert.equal((await ann.sync()).writeCheckpoint, 10n);
  assert.deepEqual(await next(), { write_checkpoint: '11' });
});

test('a burst of write checkpoints is acknowledged in full, each with the write before it', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, SYNC_CONFIG);
  const clients = await Promise.all(Array.from({ length: 50 }, () => rig.client(server, { claims: ANN }).sync()));
  for (const name of ['One', 'Two', 'Three']) {
    await rig.source.sql(renameHome(name));
    await Promise.all(clients.map(async (client) => {
      await client.catchUp();
      assert.deepEqual(listNames(client), [name]);
    }));
  }
});

test('during a long download', async (t) => {
  // Several times what the kernel buffers for a socket that is not read.
  const TODOS = 12_000;
  const rig = await Rig.create(t);
  const server = await rig.serve(`${SCHEMA} INSERT INTO todos
    SELECT n, 'home', repeat(md5(n::text), 100) FROM generate_series(2, ${TODOS}) n;`, SYNC_CONFIG);
  const watcher = await rig.client(server, { claims: ANN }).sync();

  /** A client that stops reading as the todos begin. */
  async function stalledClient() {
    let stalled = false;
    const recording = await record(rig, server, {
      claims: ANN,
      subscriptions: [HOME_TODOS],
      onLine(line, client) {
        if (stalled || !line.partial_checkpoint_complete) return;
        stalled = true;
        client.response?.pause();
      },
    });
    await recording.client.until(() => stalled);
    return recording;
  }

  /** @param {Client} client */
  async function finish(client) {
    client.response?.resume();
    await client.until(() => client.checkpoints);
    assert.equal(client.table('todos').length, TODOS);
    client.close();
  }

  await t.test('an urgent change cuts in, and nothing is sent twice', async () => {
    const { client, lines } = await stalledClient();
    await rig.source.sql(renameHome('Urgent'));
    await watcher.catchUp();
    await finish(client);
    assert.deepEqual(outline(lines),
      ['checkpoint', 'lists', 'partial 1', 'todos', 'diff', 'lists', 'partial 1', 'todos', 'complete']);
    assert.deepEqual(listNames(client), ['Urgent']);
    assert.equal(client.table('todos').length, lines.flatMap((line) => line.data?.data ?? [])
      .filter((op) => op.object_type === 'todos').length);
  });

  await t.test('another user\'s change does not cut in', async () => {
    const { client, lines } = await stalledClient();
    await rig.source.sql("UPDATE lists SET name = 'Office' WHERE id = 'work'");
    await watcher.catchUp();
    await finish(client);
    assert.deepEqual(outline(lines), ['checkpoint', 'lists', 'partial 1', 'todos', 'complete']);
  });

  await t.test('a cut connection resumes where it was', async () => {
    const client = rig.client(server, {
      claims: ANN,
      subscriptions: [HOME_TODOS],
      onLine: (_, self) => !resumed && self.putsReceived > 100 && self.close(),
    });
    let resumed = false;
    await client.connect();
    await client.until(() => !client.response);
    assert.equal(client.checkpoints, 0);
    resumed = true;
    await finish(await client.connect()); // The client refuses any op at or below its position.
  });

  await t.test('clients that stop reading hold up nobody', async () => {
    const stalled = [];
    for (let i = 0; i < 16; i++) stalled.push((await stalledClient()).client);
    await rig.source.sql(renameHome('Meanwhile'));
    await watcher.until(() => listNames(watcher).includes('Meanwhile'));
    await finish(await rig.client(server, { claims: ANN, subscriptions: [HOME_TODOS] }).connect());

    await finish(stalled[0]);
    assert.deepEqual(listNames(stalled[0]), ['Meanwhile']);
    await server.stop(); // Nor do they hold up a shutdown.
  });
});
