// In headless Chromium: the unmodified PowerSync SDK for the web, and the status page.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { after, test } from 'node:test';
import { build } from 'esbuild';
import { chromium } from 'playwright-core';
import { ready } from './lib/client.js';
import { ANN, SCHEMA, SYNC_CONFIG, renameHome } from './lib/lists.js';
import { Rig } from './lib/rig.js';
import { ADMIN_TOKEN, token } from './lib/token.js';
import { PATIENCE_SECONDS } from './lib/wait.js';

const browser = await chromium.launch({
  executablePath: execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim(),
  args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
});
after(() => browser.close());

/**
 * A tab with storage of its own, which must meet no uncaught error.
 * @param {Rig} rig
 */
async function openTab(rig) {
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE_SECONDS * 1000);
  /** @type {Error[]} */
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));
  rig.defer(async () => {
    await page.close();
    assert.deepEqual(errors, []);
  });
  return page;
}

const WORKER_FOLDER = path.join(import.meta.dirname, '../node_modules/@powersync/web/dist');
const APP = `
import { PowerSyncDatabase, Schema, SyncStreamConnectionMethod, Table, column } from '@powersync/web';
const { endpoint, token, method } = Object.fromEntries(new URLSearchParams(location.search));
const worker = '/worker/worker.js';
const db = new PowerSyncDatabase({
  schema: new Schema({ lists: new Table({ name: column.text }) }),
  database: { dbFilename: 'ann.db', worker },
  sync: { worker },
});
db.connect({
  fetchCredentials: async () => ({ endpoint, token }),
  async uploadData() {
    const transaction = await db.getNextCrudTransaction();
    for (const { opData } of transaction?.crud ?? []) await upload(opData.name);
    await transaction?.complete();
  },
}, { connectionMethod: SyncStreamConnectionMethod[method] });
document.querySelector('input').onchange = ({ target }) => db.execute('UPDATE lists SET name = ?', [target.value]);
db.watch('SELECT name FROM lists ORDER BY name', [], {
  onResult: ({ rows }) => (document.querySelector('output').textContent = rows._array.map(({ name }) => name).join()),
});`;

for (const method of ['HTTP', 'WEB_SOCKET']) {
  test(`the web SDK syncs from another origin over ${method}`, async (t) => {
    const rig = await Rig.create(t);
    const server = await ready(await rig.serve(SCHEMA, SYNC_CONFIG));
    const { outputFiles: [app] } =
      await build({ stdin: { contents: APP, resolveDir: import.meta.dirname }, bundle: true, format: 'esm', write: false });
    const site = await rig.listen(http.createServer(({ url = '' }, response) => {
      const send = (/** @type {string} */ type, /** @type {string | Buffer} */ body) =>
        response.writeHead(200, { 'content-type': type }).end(body);
      if (url === '/app.js') return send('text/javascript', app.text);
      if (!url.startsWith('/worker/')) return send('text/html', '<input><output></output><script type=module src=app.js></script>');
      return send(url.endsWith('.wasm') ? 'application/wasm' : 'text/javascript', fs.readFileSync(path.join(WORKER_FOLDER, url)));
    }));

    const page = await openTab(rig);
    await page.exposeFunction('upload', (/** @type {string} */ name) => rig.source.sql(renameHome(name.toUpperCase())));
    await page.goto(`${site}/?${new URLSearchParams({ endpoint: server.url, token: token(ANN), method })}`);
    const shows = (/** @type {string} */ names) => page.locator('output', { hasText: new RegExp(`^${names}$`) }).waitFor();
    await shows('Home');
    await page.fill('input', 'house');
    await page.press('input', 'Enter');
    await shows('HOUSE');
    await rig.source.sql("INSERT INTO members VALUES ('ann', 'work')");
    await shows('HOUSE,Work');
  });
}

test('the status page', async (t) => {
  const MARKUP = '<img src=x onerror=alert(1)>';
  const rig = await Rig.create(t);
  const server = await rig.serve(`${SCHEMA} INSERT INTO members VALUES ('ann', '${MARKUP}');
    INSERT INTO todos SELECT n, '${MARKUP}', 'One of many' FROM generate_series(1, 1234) n;`,
  `${SYNC_CONFIG}  odd: {query: 'SELECT * FROM "<b>absent</b>"'}`);
  await rig.client(server, { claims: ANN }).sync();
  const page = await openTab(rig);
  /** @type {Set<string>} */
  const origins = new Set();
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  const shows = (/** @type {string} */ selector, /** @type {string | RegExp} */ hasText) =>
    page.locator(selector, { hasText }).first().waitFor();

  await t.test('it shows nothing without the admin token', async () => {
    await page.goto(`${server.url}/status`);
    await page.fill('#token', token(ANN));
    await page.click('#login button');
    await shows('#refusal', 'api.tokens');
    assert(await page.isHidden('main'));
  });

  await t.test('it shows the state, clients, problems and buckets', async () => {
    await page.fill('#token', ADMIN_TOKEN);
    await page.click('#login button');
    await shows('#state', 'serving');
    await shows('#plots .card', /^Clients1connected/);
    await shows('#streams', '3 of 3');
    await shows('#problems', '<b>absent</b>');
    await shows('#buckets tr:first-child', `["${MARKUP}"]1,234`);
    assert.equal(await page.locator('#plots polyline').count(), 5);
  });

  await t.test('it says what a user syncs', async () => {
    await page.fill('#user', 'ann');
    await page.click('#explain summary');
    await page.fill('#subscriptions', JSON.stringify([{ stream: 'todos', parameters: { list: MARKUP } }]));
    await page.click('#explain button');
    await shows('#explanation', `["${MARKUP}"]: 1234 rows`);
  });

  await t.test('source data stays text, and nothing comes from elsewhere', async () => {
    assert.equal(await page.locator('img, b').count(), 0);
    assert.deepEqual([...origins], [server.url]);
  });

  await t.test('it takes a token from a link, and notices when the server has gone', async () => {
    const linked = await openTab(rig);
    await linked.goto(`${server.url}/status#token=${ADMIN_TOKEN}`);
    await linked.locator('#state', { hasText: 'serving' }).waitFor();
    assert.equal(linked.url(), `${server.url}/status`);
    await server.stop();
    await shows('#state', 'unreachable');
  });
});
