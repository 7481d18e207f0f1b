// Random queries over random, changing data, through deploys and compaction: each user's rows must be those that
// Postgres itself selects. src/rules/differential_test.cc covers far more of the language, on data that keeps still.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { SEED, seeded } from './lib/bank-rig.js';
import { Session } from './lib/postgres.js';
import { Rig } from './lib/rig.js';
import { assertRows } from './lib/rows.js';

const SERVERS = Number(process.env.SAKIA_TEST_ROUNDS ?? 6);
const STREAMS = 10;
const VALUES = 4;
const TABLES = ['t0', 't1', 't2'];
/** The first has no claims, and the second none that any row has. */
const USERS = [{}, { a: 9, b: 9 }, { a: 0, b: 1 }, { a: 1, b: 1 }, { a: 2, b: 3 }];

class Generator {
  #aliases = 0;

  /** @param {(below: number) => number} random */
  constructor(random) {
    this.random = random;
  }

  /**
   * @template T
   * @param {T[]} choices
   */
  pick(choices) {
    return choices[this.random(choices.length)];
  }

  column = (/** @type {string} */ alias) => `${alias}.${this.pick(['a', 'b', 'c', 'id'])}`;
  value = () => (this.random(8) === 0 ? 'NULL' : String(this.random(VALUES)));
  parameter = () => `${this.pick(['auth', 'connection'])}.parameter('${this.pick(['a', 'b'])}')`;

  /**
   * @param {string} alias
   * @param {number} depth
   * @returns {string}
   */
  condition(alias, depth) {
    const subquery = () => {
      const inner = `s${this.#aliases++}`;
      return `(SELECT ${this.column(inner)} FROM ${this.pick(TABLES)} ${inner} WHERE ${this.condition(inner, depth - 1)})`;
    };
    const leaves = [
      () => `${this.column(alias)} ${this.pick(['=', '>', '!='])} ${this.random(VALUES)}`,
      () => `${this.column(alias)} = ${this.parameter()}`,
      () => `${this.column(alias)} = ${this.parameter()}`,
    ];
    return this.pick(depth === 0 ? leaves : [
      ...leaves.slice(1),
      () => `${this.column(alias)} IN ${subquery()}`,
      () => `${this.column(alias)} IN ${subquery()}`,
      () => `${this.parameter()} IN ${subquery()}`,
      () => `(${this.condition(alias, depth - 1)} AND ${this.condition(alias, depth - 1)})`,
      () => `(${this.condition(alias, depth - 1)} OR ${this.condition(alias, depth - 1)})`,
    ])();
  }

  /** What follows FROM. Its rows sync as a table of their own. */
  query() {
    const name = `q${this.#aliases++}`;
    const from = `${this.pick(TABLES)} AS ${name}`;
    if (this.random(2)) return { name, sql: `${from} WHERE ${this.condition(name, 2)}` };
    const join = `JOIN ${this.pick(TABLES)} j ON ${this.column(name)} = ${this.column('j')}`;
    return { name, sql: `${from} ${join} WHERE ${this.condition(name, 1)} ${this.pick(['AND', 'OR'])} ${this.condition('j', 1)}` };
  }

  /** @param {number} count */
  changes(count) {
    return Array.from({ length: count }, () => {
      const [table, id] = [this.pick(TABLES), this.random(10)];
      const upsert = `INSERT INTO ${table} VALUES (${id}, ${this.value()}, ${this.value()}, ${this.value()})
        ON CONFLICT (id) DO UPDATE SET a = excluded.a, c = excluded.c;`;
      return this.pick([upsert, upsert, upsert, `DELETE FROM ${table} WHERE id = ${id};`,
        `UPDATE ${table} SET b = ${this.value()} WHERE a = ${this.random(VALUES)};`]);
    }).join('\n');
  }
}

/** @param {{name: string, sql: string}[]} queries */
const syncConfig = (queries) => JSON.stringify({
  config: { edition: 3 },
  streams: Object.fromEntries([
    ['version', { auto_subscribe: true, query: `SELECT '${queries.at(-1)?.name}' AS id, n FROM version` }],
    ...queries.map(({ name, sql }) => [name, { auto_subscribe: true, query: `SELECT ${name}.* FROM ${sql}` }]),
  ]),
});

for (let round = 0; round < SERVERS; round++) {
  test(`sample ${round}`, async (t) => {
    t.diagnostic(`SAKIA_TEST_SEED=${SEED}`);
    const generator = new Generator(seeded(t.name));
    let queries = Array.from({ length: STREAMS }, () => generator.query());
    const rig = await Rig.create(t);
    const server = await rig.serve(`CREATE TABLE version AS SELECT 1 AS n;
      ${TABLES.map((table) => `CREATE TABLE ${table} (id int PRIMARY KEY, a int, b int, c int);`).join('')}
      ${generator.changes(60)}`, syncConfig(queries));
    const source = rig.use(new Session(rig.source.uri));
    const clients = await Promise.all(USERS.map((user) => rig.client(server,
      { claims: { sub: 'user', ...user }, parameters: { a: user.b, b: user.a } }).sync()));

    const tally = { some: 0, none: 0 };
    for (let step = 1; step <= 15; step++) {
      const deploys = step % 5 === 3;
      if (deploys) {
        queries = [...queries.slice(3), generator.query(), generator.query(), generator.query()];
        server.configure(syncConfig(queries)).process.signal('SIGHUP');
      }
      await source.sql(generator.changes(12));
      if (step % 4 === 0) await server.run('compact');

      for (const client of clients) {
        await client.until(() => client.table('version')[0]?.id === queries.at(-1)?.name);
        await client.catchUp();
        const given = { auth: client.claims, connection: client.options.parameters };
        const expected = await source.sql(queries
          .map(({ name, sql }) => `SELECT '${name} ' || ${name}.id || ' ' || row_to_json(${name}) FROM ${sql};`).join('\n')
          .replaceAll('!=', 'IS DISTINCT FROM') // As edition 3 has it.
          .replace(/(\w+)\.parameter\('(\w)'\)/g, (_, part, key) => `${Reflect.get(given, part)[key] ?? 'NULL'}::int`));
        assertRows(client.rows.filter((row) => !row.startsWith('version')), expected,
          `step ${step}, ${JSON.stringify(given)}, ${JSON.stringify(queries, null, 1)}`);
        for (const { name } of queries) tally[client.table(name).length > 0 ? 'some' : 'none']++;
      }
    }
    assert(tally.some > 20 && tally.none > 20, `the sample shows little: ${JSON.stringify(tally)}`);
  });
}
