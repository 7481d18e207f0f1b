// Runs each file in cases/ against a server of its own. docs/development.md describes the format.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { suite, test } from 'node:test';
import { ready, request } from './lib/client.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { assertRows } from './lib/rows.js';

/**
 * @import { Client } from './lib/client.js'
 * @import { Server } from './lib/server.js'
 * @typedef {{kind: string, name: string, body: string, place: string}} Section
 */

const ADMIN_TOKEN = 'admin';
const FOLDER = path.join(import.meta.dirname, 'cases');

/**
 * @param {string} file
 * @returns {Section[]}
 */
function parse(file) {
  const text = fs.readFileSync(path.join(FOLDER, file), 'utf8');
  const headers = [...text.matchAll(/^--- (.*)\n/gm)];
  return headers.map((header, i) => {
    const [kind, name] = header[1].split(' ');
    const body = text.slice(header.index + header[0].length, headers[i + 1]?.index);
    return { kind, name, body, place: `${file}:${text.slice(0, header.index).split('\n').length}: ${header[1]}` };
  });
}

/** @param {string} body */
const contentLines = (body) => body.split('\n').filter((line) => line !== '' && !line.startsWith('#'));

/** @param {Server} server */
async function untilServing(server) {
  await ready(server);
}

/**
 * @param {Server} server
 * @param {string} config
 */
async function fatalErrors(server, config) {
  const response = await request(server, 'POST /api/admin/v1/validate',
    { body: { sync_rules: config }, headers: { authorization: `Bearer ${ADMIN_TOKEN}` } });
  const { data } = /** @type {{data: {errors: {level: string}[]}}} */ (await json(response));
  return data.errors.filter(({ level }) => level === 'fatal');
}

/**
 * @param {Rig} rig
 * @param {Section[]} sections
 */
async function runCase(rig, sections) {
  const server = await rig.server();
  /** @type {Map<string, Client>} */
  const clients = new Map();

  /** @type {Record<string, (section: Section) => Promise<unknown>>} */
  const steps = {
    sql: ({ body }) => rig.source.sql(body),
    async config({ body }) {
      if ((await rig.source.sql('SELECT 1 FROM pg_publication')).length === 0) await rig.source.sql(PUBLISH_ALL);
      await untilServing(server.configure(body, { api: { tokens: [ADMIN_TOKEN] } }).start());
    },
    async client({ name, body }) {
      clients.set(name, await rig.client(server, JSON.parse(contentLines(body).join('') || '{}')).connect());
    },
    async expect({ name, body }) {
      const client = clients.get(name);
      assert(client, 'there is no such client');
      await client.catchUp();
      assertRows(client.rows, contentLines(body));
    },
    compact: () => server.run('compact'),
    async restart() {
      await server.stop();
      server.start();
      for (const client of clients.values()) await client.connect();
    },
    valid: async ({ body }) => assert.deepEqual(await fatalErrors(server, body), []),
    invalid: async ({ body }) => assert.notDeepEqual(await fatalErrors(server, body), []),
  };

  for (const section of sections) {
    try {
      assert(steps[section.kind], 'there is no such kind of section');
      await steps[section.kind](section);
    } catch (cause) {
      throw new Error(section.place, { cause });
    }
  }
}

suite('cases', { concurrency: Math.min(8, os.availableParallelism() + 1) }, () => {
  for (const file of fs.globSync('**/*.case', { cwd: FOLDER }).sort()) {
    test(file, async (t) => runCase(await Rig.create(t), parse(file)));
  }
});
