// The command line and the config file, as a person meets them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { ANN, SCHEMA, SYNC_CONFIG, listNames, renameHome } from './lib/lists.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { assertRows } from './lib/rows.js';
import { AUDIENCE, KEY, token } from './lib/token.js';
import { eventually } from './lib/wait.js';

/** @import { Server } from './lib/server.js' */

const HOME = 'lists home {"id":"home","name":"Home"}';
const lines = (/** @type {string} */ output) => output.split('\n').slice(0, -1);

/**
 * A config as a person would write it, with no `storage`.
 * @param {Server} server
 */
const handwritten = ({ config }) => `host: 127.0.0.1
port: ${config.port}
replication:
  connections:
    - type: postgresql
      uri: ${config.replication.connections[0].uri}
      sslmode: disable
sync_config:
  path: sync-config.yaml
client_auth:
  audience: [${AUDIENCE}]
  jwks:
    keys:
      - {kty: oct, alg: HS256, kid: ${KEY.kid}, k: "${KEY.k}"}
`;

test('files with CRLF, a byte order mark and a stray key work, and data goes beside them', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(SCHEMA + PUBLISH_ALL);
  const server = await rig.server();
  const fromWindows = (/** @type {string} */ text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
  // Not the working directory, which must not matter.
  const folder = path.join(server.folder, 'my deployment');
  fs.mkdirSync(folder);
  server.configFile = path.join(folder, 'service.yaml');
  fs.writeFileSync(server.configFile, fromWindows(`${handwritten(server)}telemetri: {}\n`));
  fs.writeFileSync(path.join(folder, 'sync-config.yaml'), fromWindows(SYNC_CONFIG));

  assert.deepEqual(listNames(await rig.client(server.start(), { claims: ANN }).sync()), ['Home']);
  assert.match(server.log, /service\.yaml:15:1\b.*telemetri.*telemetry/);
  assert.notDeepEqual(fs.readdirSync(path.join(folder, 'sakia-data')), []);
});

test('a wrong config is refused with its place and cause', async (t) => {
  const rig = await Rig.create(t);
  const server = (await rig.server()).configure(SYNC_CONFIG);
  /** @type {[string, string | RegExp, string, RegExp][]} */
  const table = [
    ['broken YAML', `[${AUDIENCE}]`, '[one] two]', /service\.yaml:11:\d+/],
    ['a port in words', /port: \d+/, 'port: eighty', /service\.yaml:2:7\b.*port/],
    ['a repeated key', 'replication:', 'port: 1\nreplication:', /service\.yaml:3:1\b.*port/],
    ['an unset variable', /port: \d+/, 'port: !env PS_UNSET_PORT', /service\.yaml:2:7\b.*PS_UNSET_PORT/],
    ['an unknown source type', 'type: postgresql', 'type: oracle', /service\.yaml:5:13\b.*postgresql/],
    ['a URI of another kind', 'postgresql://', 'http://', /service\.yaml:6:12\b.*postgresql:\/\//],
    ['an unknown sslmode', 'disable', 'prefer', /service\.yaml:7:16\b.*verify-full/],
    ['a key with an unknown algorithm', 'HS256', 'HS1', /service\.yaml:14:\d+.*alg/],
  ];
  for (const [name, right, wrong, expected] of table) {
    await t.test(name, async () => {
      fs.writeFileSync(server.configFile, handwritten(server).replace(right, wrong));
      assert.match(await server.refusal(150), expected);
    });
  }
  await t.test('a missing sync config', async () => {
    fs.writeFileSync(server.configFile, handwritten(server).replace('sync-config.yaml', 'absent.yaml'));
    assert.match(await server.refusal(1), /absent\.yaml/);
  });
  await t.test('a missing config', async () => {
    fs.rmSync(server.configFile);
    assert.match(await server.refusal(150), /service\.yaml/);
  });
  assert.deepEqual(await rig.source.slots(), []);
});

test('sakia init leads from a bare database to a first sync, and exposes nothing on the way', async (t) => {
  const rig = await Rig.create(t);
  await rig.source.sql(`CREATE TABLE notes (id text PRIMARY KEY, user_id text); CREATE TABLE secrets (id text PRIMARY KEY);
    CREATE TABLE "odd: ""name"" #" (id text PRIMARY KEY); CREATE TABLE "two\nlines" (id text PRIMARY KEY); CREATE TABLE keyless (n int);
    INSERT INTO notes VALUES ('mine', 'ann'), ('theirs', 'bob'); INSERT INTO secrets VALUES ('hush');`);
  const server = await rig.server();
  server.configFile = path.join(server.folder, 'powersync.yaml');
  const edit = (/** @type {string} */ file, /** @type {RegExp} */ pattern, /** @type {string} */ text) =>
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace(pattern, text));

  const unreachable = server.spawn('init', Object.assign(new URL(rig.source.uri), { pathname: 'absent' }).href);
  assert.equal(await unreachable.exit(), 1);
  assert.deepEqual(fs.readdirSync(server.folder), []);
  const init = server.spawn('init', rig.source.uri.href);
  assert.equal(await init.exit(), 0, init.output);
  assert.equal(fs.statSync(path.join(server.folder, '.env')).mode & 0o777, 0o600);
  assert.equal(await server.spawn('init', rig.source.uri.href).exit(), 1, 'it overwrote its files');

  await assert.rejects(server.run('test-connection'), /CREATE PUBLICATION/);
  await rig.source.sql(init.stdout.match(/^ {2}[A-Z].*;$/gm)?.join('\n') ?? '');
  await rig.source.sql('UPDATE keyless SET n = 1'); // Postgres would refuse this of a published table.
  assert.match(await server.run('test-connection'), /storage is ready\n.*source is ready/);
  edit(server.configFile, /8080/, String(server.config.port));
  server.start();
  assert.equal(await server.run('client', ['--sub', 'ann']), '');

  await server.stop();
  edit(server.syncConfigFile, /^ {2}# /gm, '  ');
  assert.match(await server.run('validate'), /errors: 0/);
  server.start();
  assert.equal(await eventually('the deploy', () => server.run('client', ['--sub', 'ann'])), 'notes mine {"id":"mine","user_id":"ann"}\n');
});

test('sakia token and sakia client', async (t) => {
  const rig = await Rig.create(t);
  const server = await rig.serve(SCHEMA, `${SYNC_CONFIG}  audit:
    auto_subscribe: true
    query: SELECT id FROM todos WHERE auth.parameter('role') = 'auditor'`);

  await t.test('client waits for the server, and prints the user\'s rows', async () => {
    assertRows(lines(await server.run('client', ['--sub', 'ann'])), [HOME]);
  });

  await t.test('client takes claims and subscriptions', async () => {
    const args = ['--sub', 'ann', '--claims', '{"role":"auditor"}', '--subscribe', 'todos={"list":"work"}'];
    assertRows(lines(await server.run('client', args)), [HOME, 'todos milk {"id":"milk"}', 'todos memo {"id":"memo"}']);
    assertRows(lines(await server.run('client', ['--sub', 'ann', '--subscribe', 'todos={"list":"home"}'])),
      [HOME, 'todos milk {"id":"milk","list_id":"home","title":"Buy milk"}']);
  });

  await t.test('token prints one that the server takes', async () => {
    const [jwt, ...more] = lines(await server.run('token', ['--sub', 'ann', '--claims', '{"n":1}', '--ttl', '600']));
    assert.deepEqual(more, []);
    const { sub, n, exp, iat } = JSON.parse(Buffer.from(jwt.split('.')[1], 'base64url').toString());
    assert.deepEqual({ sub, n, lifetime: exp - iat }, { sub: 'ann', n: 1, lifetime: 600 });

    const client = server.spawn('client', '--url', server.url, '--token', jwt);
    assert.equal(await client.exit(), 0);
    assertRows(lines(client.stdout), [HOME]);
  });

  /** @type {[string, string[], RegExp][]} */
  const mistakes = [
    ['claims that are not JSON', ['token', '-c', server.configFile, '--claims', '{role}'], /--claims.*JSON/],
    ['a refused token', ['client', '--url', server.url, '--token', token({ ...ANN, aud: 'other' })], /PSYNC_S2105/],
    ['an unknown command', ['stat'], /stat/],
  ];
  for (const [name, args, expected] of mistakes) {
    await t.test(`${name} gives exit code 1 and the cause`, async () => {
      const run = server.spawn(...args);
      assert.equal(await run.exit(), 1);
      assert.match(run.output, expected);
      assert.equal(run.stdout, '');
    });
  }

  await t.test('client --follow prints changes and removals, across a restart', async () => {
    const client = server.spawn('client', '-c', server.configFile, '--sub', 'ann', '--follow');
    await client.printed(/"Home"/);
    await rig.source.sql(renameHome('House'));
    await client.printed(/"House"/);
    await server.stop();
    server.start();
    await rig.source.sql("DELETE FROM members WHERE user_id = 'ann'");
    await client.printed(/home null\n/);
    await client.stop();
    assert.deepEqual(lines(client.stdout), [HOME, HOME.replace('Home', 'House'), 'lists home null']);
  });

  await t.test('client gives up after --timeout', async () => {
    await server.stop();
    const client = server.spawn('client', '-c', server.configFile, '--timeout', '1');
    assert.equal(await client.exit(), 1);
    assert.match(client.output, /--timeout/);
  });
});
