// `sakia validate` and `sakia explain`.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ANN, SCHEMA, SYNC_CONFIG } from './lib/lists.js';
import { Rig } from './lib/rig.js';

/** @import { Server } from './lib/server.js' */

/** @param {Server} server */
async function validate(server) {
  const run = server.spawn('validate', '-c', server.configFile);
  return { code: await run.exit(), output: run.stdout.replaceAll(`${server.folder}/`, '') };
}

test('validate', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(`${SCHEMA} CREATE TABLE private (id int PRIMARY KEY); CREATE PUBLICATION powersync FOR TABLE lists, members, todos`);
  const server = await rig.server();
  const FAULTY = `${SYNC_CONFIG}  a: {query: SELECT * FROM lists ORDER BY name}
  b: {query: "SELECT 'é' AS id, nmae FROM lists"}
  c: {query: SELECT * FROM lsits}
  d: {query: SELECT * FROM private}
`;

  await t.test('a sound config has no problems, and nothing is created', async () => {
    assert.deepEqual(await validate(server.configure(SYNC_CONFIG)), { code: 0, output: 'errors: 0, warnings: 0\n' });
    assert.deepEqual(await rig.source.slots(), []);
  });

  await t.test('all problems come at once, each with its place and text', async () => {
    const { code, output } = await validate(server.configure(FAULTY, { prot: 1 }));
    assert.equal(code, 1);
    assert.match(output, /^warning: service\.yaml:\d+:3: .*prot.*port/m);
    assert.match(output, /^error: sync-config\.yaml:12:34: .*ORDER.*\n {2}\| {3}a: \{query.*\n {2}\| {34}\^$/m);
    assert.match(output, /^warning: sync-config\.yaml:13:33: .*`nmae`.*no column/m);
    assert.match(output, /^warning: sync-config\.yaml:14:28: .*no table public\.lsits/m);
    assert.match(output, /^error: sync-config\.yaml:15:28: .*ADD TABLE "public"\."private"/m);
    assert.match(output, /errors: 2, warnings: 3\n$/);

    const windows = await validate(server.configure(`\ufeff${FAULTY.replaceAll('\n', '\r\n')}`, { prot: 1 }));
    assert.deepEqual(windows, { code, output });
  });

  await t.test('errors in the service config do not hide those in the sync config', async () => {
    const { output } = await validate(server.configure(FAULTY, { port: 'eighty' }));
    assert.match(output, /^error: service\.yaml:3:11: [^]*^error: sync-config\.yaml:12:34: /m);
  });

  await t.test('an unreachable source is only a warning', async () => {
    const relay = await rig.relay();
    const offline = await rig.server(relay.uri);
    relay.refuse();
    const { code, output } = await validate(offline.configure(SYNC_CONFIG));
    assert.equal(code, 0);
    assert.match(output, /^warning: tables and columns were not checked: cannot connect/);
  });
});

test('explain', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(`${SCHEMA} INSERT INTO members SELECT 'many', generate_series(1, 12);`, SYNC_CONFIG);
  const ann = await rig.client(server, { claims: ANN }).sync();
  await rig.source.sql(`INSERT INTO todos VALUES ('tea', 'home', 'Buy tea'), ('gone', 'home', '');
    UPDATE todos SET title = 'Changed'; DELETE FROM todos WHERE id = 'gone'`);
  await ann.catchUp();
  const explain = async (/** @type {string[]} */ ...args) => (await server.run('explain', args)).replace(/#\w{16}/g, '#');

  const subscribing = ['todos={"list":"home"}', 'todos={"list":"work"}', 'nothing'].flatMap((each) => ['--subscribe', each]);
  const expected = `stream lists, by default: 1 bucket, 1 row
  lookup in public.members by ["ann"]: 1 row
  bucket lists#["home"]: 1 row
stream todos, with {"list":"home"}: 1 bucket, 2 rows
  lookup in public.members by ["ann"]: 1 row
  bucket todos#["home"]: 2 rows
stream todos, with {"list":"work"}: 0 buckets, 0 rows
  lookup in public.members by ["ann"]: 1 row
stream nothing, with {}: the sync config has no such stream
in all: 2 buckets of 100000 allowed, 3 rows
`;
  assert.equal(await explain('--sub', 'ann', ...subscribing), expected);
  assert.match(await explain('--sub', 'many'), /and 2 more buckets/);
  assert.equal((await explain('--sub', 'many', '--all')).match(/^ {2}bucket/gm)?.length, 12);
  await server.stop();
  assert.equal(await explain('--sub', 'ann', ...subscribing), expected);
});
