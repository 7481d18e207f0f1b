// What is shipped: the Debian package, `cmake --install` and the config's JSON Schema.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { Ajv } from 'ajv';
import YAML from 'yaml';
import { ANN, SCHEMA, SYNC_CONFIG, listNames } from './lib/lists.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';
import { PROGRAM } from './lib/server.js';

const BUILD = path.dirname(PROGRAM);
const read = (/** @type {string} */ file) => fs.readFileSync(path.resolve(import.meta.dirname, '..', file), 'utf8');
const run = (/** @type {string[]} */ ...[program, ...args]) => execFileSync(program, args, { encoding: 'utf8' });

/** @type {Record<string, (folder: string) => string>} Each returns the prefix that it has filled. */
const INSTALLERS = {
  'cmake --install'(folder) {
    run('cmake', '--install', BUILD, '--prefix', folder);
    return folder;
  },
  'the .deb'(folder) {
    run('cpack', '--config', path.join(BUILD, 'CPackConfig.cmake'), '-B', folder);
    const [deb] = fs.globSync(path.join(folder, '*.deb'));
    assert.match(run('dpkg-deb', '--field', deb, 'Depends'), /libpq5/);
    run('dpkg-deb', '--extract', deb, folder);
    assert.match(read(path.join(folder, 'lib/systemd/system/sakia.service')), /^ExecStart=\/usr\/bin\/sakia start/m);
    return path.join(folder, 'usr');
  },
};

for (const [name, install] of Object.entries(INSTALLERS)) {
  test(`what ${name} puts in place syncs a database`, async (t) => {
    const rig = await Rig.create(t);
    await rig.source.sql(SCHEMA + PUBLISH_ALL);
    const server = (await rig.server()).configure(SYNC_CONFIG);
    const prefix = install(server.folder);
    server.command = [path.join(prefix, 'bin/sakia')];
    assert.deepEqual(listNames(await rig.client(server.start(), { claims: ANN }).sync()), ['Home']);
    for (const file of ['sakia/sakia.schema.json', 'doc/sakia/docs/getting-started.md']) {
      assert(fs.existsSync(path.join(prefix, 'share', file)), file);
    }
  });
}

test('the JSON Schema', async (t) => {
  const text = read('packaging/sakia.schema.json');

  await t.test('takes the example, and refuses mistakes', () => {
    const accepts = new Ajv({ allowUnionTypes: true }).compile(JSON.parse(text));
    const example = YAML.parse(read('examples/sakia.yaml'), { customTags: [{ tag: '!env', resolve: String }] });
    assert(accepts(example), JSON.stringify(accepts.errors));
    for (const mistake of [
      { port: 'eighty' },
      { storage: { type: 'oracle' } },
      { replication: { connections: [{ type: 'postgresql', sslmode: 'prefer' }] } },
      { client_auth: { jwks: { keys: [{ k: 'no kty' }] } } },
    ]) assert(!accepts(mistake), JSON.stringify(mistake));
  });

  await t.test('has the keys that the server knows, and no others', () => {
    const described = new Set();
    JSON.parse(text, (key, value) => {
      if (key === 'properties') for (const name of Object.keys(value)) described.add(name);
      return value;
    });
    const source = ['config', 'config_auth', 'config_source', 'config_storage'].map((name) => read(`src/cli/${name}.cc`)).join('');
    const known = [...source.matchAll(/(?:\.Expect\(|ExpectKeys\(source, )\{([^}]*)\}/g)].flatMap(([, list]) => JSON.parse(`[${list}]`));
    assert.deepEqual(described, new Set(known));
  });
});
