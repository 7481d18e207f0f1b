// Data of unusual shapes. In each, user "reader" downloads the rows, and `change` is one transaction.

/**
 * @typedef {object} Shape
 * @property {string} schema
 * @property {string} syncConfig It also gives every user the table `marks`.
 * @property {string} change
 */

/** @param {string[]} queries */
const streams = (...queries) => `config: {edition: 3}
streams:
  marks: {auto_subscribe: true, query: SELECT * FROM marks}
  data: {auto_subscribe: true, queries: ${JSON.stringify(queries)}}`;

/**
 * Text that compresses as prose does.
 * @param {number} rows
 * @param {number} bytes
 * @returns {Shape}
 */
const documents = (rows, bytes) => ({
  schema: `CREATE TABLE documents (id int PRIMARY KEY, owner text, revision int, body text);
    INSERT INTO documents SELECT n, 'reader', 0,
      (SELECT string_agg('Part ' || md5(n || '-' || part) || E' was "agreed" by all of us.\\n', '')
       FROM generate_series(1, ${Math.ceil(bytes / 65)}) part) FROM generate_series(1, ${rows}) n;`,
  syncConfig: streams('SELECT * FROM documents WHERE owner = auth.user_id()'),
  change: 'UPDATE documents SET revision = 1;',
});

/** @type {Record<string, (scaled: (count: number) => number) => Shape>} */
export const SHAPES = {
  expressions: (scaled) => ({
    schema: `CREATE TABLE teams (id int PRIMARY KEY, member text);
      CREATE TABLE orders (id int PRIMARY KEY, team int, name text, cents int, state text, at timestamptz, extra jsonb);
      INSERT INTO teams SELECT n, 'reader' FROM generate_series(0, 99) n;
      INSERT INTO orders SELECT n, n % 100, 'Order for ' || md5(n::text), n * 37 % 100000, (ARRAY['new', 'paid', 'sent'])[1 + n % 3],
        timestamptz '2026-01-01 00:00:00+00' + n * interval '7 s',
        jsonb_build_object('city', 'Town ' || n % 50, 'items', jsonb_build_array(n % 7, n % 11), 'gift', n % 2 = 0)
        FROM generate_series(1, ${scaled(500_000)}) n;`,
    syncConfig: `bucket_definitions:
  marks: {data: [SELECT * FROM marks]}
  team:
    parameters: SELECT id AS team FROM teams WHERE member = request.user_id()
    data:
      - >
        SELECT id, upper(name) AS loud, lower(state) || '/' || team AS label, substring(name, 11, 8) AS code,
          length(name) AS size, cents / 100.0 AS price, cents * 21 / 100 AS tax, CAST(cents AS text) AS cents,
          extra ->> '$.city' AS city, extra -> '$.items' AS items, json_array_length(extra -> '$.items') AS count,
          ifnull(extra ->> '$.note', 'none') AS note, iif(state = 'paid', 1, 0) AS paid, unixepoch(at) AS at,
          datetime(at) AS day, hex(state) AS hex, base64(name) AS packed, typeof(cents) AS kind
        FROM orders WHERE team = bucket.team AND state != 'void' AND cents >= 0`,
    change: 'UPDATE orders SET cents = cents + 1 WHERE id % 5 = 0;',
  }),
  rows_10kb: (scaled) => documents(scaled(20_000), 10_000),
  rows_5mb: (scaled) => documents(scaled(40), 5_000_000),
  tables_200: (scaled) => {
    const tables = Array.from({ length: 200 }, (_, i) => `table_${i}`);
    return {
      schema: tables.map((table) => `CREATE TABLE ${table} (id int PRIMARY KEY, owner text, n int, note text);
        INSERT INTO ${table} SELECT n, 'reader', 0, md5(n::text) FROM generate_series(1, ${scaled(1000)}) n;`).join('\n'),
      syncConfig: streams(...tables.map((table) => `SELECT * FROM ${table} WHERE owner = auth.user_id()`)),
      change: `BEGIN; ${tables.map((table) => `UPDATE ${table} SET n = 1 WHERE id % 5 = 0;`).join('\n')} COMMIT;`,
    };
  },
  row_per_bucket: (scaled) => ({
    schema: `CREATE TABLE profiles (id text PRIMARY KEY, n int, bio text);
      INSERT INTO profiles SELECT 'user' || n, n, md5(n::text) FROM generate_series(1, ${scaled(500_000)}) n;
      INSERT INTO profiles VALUES ('reader', 0, '');`,
    syncConfig: streams('SELECT * FROM profiles WHERE id = auth.user_id()'),
    change: "UPDATE profiles SET bio = 'Changed' WHERE n % 5 = 0;",
  }),
  transaction: (scaled) => ({
    schema: 'CREATE TABLE readings (id bigint PRIMARY KEY, owner text, value float8);',
    syncConfig: streams('SELECT * FROM readings WHERE owner = auth.user_id()'),
    change: `INSERT INTO readings SELECT n, 'user' || n % 1000, n / 8.0 FROM generate_series(1, ${scaled(5_000_000)}) n;`,
  }),
};
