// Runs case files, each against a server of its own. docs/development.md describes the format.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { json } from 'node:stream/consumers';
import { suite, test } from 'node:test';
import { ready, request } from './client.js';
import { assertRows } from './rows.js';
import { ADMIN_TOKEN } from './token.js';

/**
 * @import { TestContext } from 'node:test'
 * @import { Client } from './client.js'
 * @import { Rig } from './rig.js'
 * @import { Server } from './server.js'
 * @typedef {{rig: Rig<any>, change: (script: string) => Promise<unknown>, prepare?: () => Promise<unknown>}} Stage
 *   `change` runs a section on the source, and `prepare` makes that ready to be replicated.
 * @typedef {{kind: string, name: string, body: string, place: string}} Section
 */

/**
 * @param {string} file
 * @returns {Section[]}
 */
function parse(file) {
  const text = fs.readFileSync(file, 'utf8');
  const headers = [...text.matchAll(/^--- (.*)\n/gm)];
  return headers.map((header, i) => {
    const [kind, name] = header[1].split(' ');
    const body = text.slice(header.index + header[0].length, headers[i + 1]?.index);
    return { kind, name, body, place: `${file}:${text.slice(0, header.index).split('\n').length}: ${header[1]}` };
  });
}

/** @param {string} body */
const contentLines = (body) => body.split('\n').filter((line) => line !== '' && !line.startsWith('#'));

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
 * @param {Stage} stage
 * @param {Section[]} sections
 */
async function runCase({ rig, change, prepare }, sections) {
  const server = await rig.server();
  /** @type {Map<string, Client>} */
  const clients = new Map();

  /** @type {Record<string, (section: Section) => Promise<unknown>>} */
  const steps = {
    sql: ({ body }) => change(body),
    js: ({ body }) => change(body),
    async config({ body }) {
      await prepare?.();
      await ready(server.configure(body).start());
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

/**
 * @param {string} folder Within tests/.
 * @param {(t: TestContext) => Promise<Stage>} open
 */
export function caseSuite(folder, open) {
  const cwd = path.join(import.meta.dirname, '..', folder);
  suite('cases', { concurrency: Math.min(8, os.availableParallelism() + 1) }, () => {
    for (const file of fs.globSync('**/*.case', { cwd }).sort()) {
      test(file, async (t) => runCase(await open(t), parse(path.join(cwd, file))));
    }
  });
}
