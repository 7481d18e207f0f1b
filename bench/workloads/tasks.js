// A multi-tenant task tracker. A fifth of the tasks are in project 0; the rest are 100 to a project, interleaved.
// User uN belongs to five projects, and user "whale" to project 0.

/** @param {string | number} n */
const project = (n) => `md5('p' || (${n}))::uuid`;
/** @param {number} rows */
const projects = (rows) => Math.ceil(rows * 0.8 / 100);

/** @param {number} rows */
export const schema = (rows) => `
CREATE TABLE projects (id uuid PRIMARY KEY, name text);
CREATE TABLE members (id bigint PRIMARY KEY, user_id text, project_id uuid, role text);
CREATE TABLE notices (id text PRIMARY KEY, body text);
CREATE TABLE tasks (id uuid PRIMARY KEY, n int, project_id uuid, title text, description text, status text,
  priority int, estimate float8, done bool, tags text[], meta jsonb, created_at timestamptz);
INSERT INTO projects SELECT ${project('p')}, 'Project ' || p FROM generate_series(0, ${projects(rows)}) p;
INSERT INTO members SELECT m, 'u' || m / 5, ${project(`1 + m * 7919 % ${projects(rows)}`)}, 'editor'
  FROM generate_series(0::bigint, ${rows / 10 - 1}) m;
INSERT INTO members VALUES (-1, 'whale', ${project(0)}, 'owner');
INSERT INTO notices VALUES ('n', 'hello');
INSERT INTO tasks SELECT md5('t' || n)::uuid, n,
  ${project(`CASE WHEN n % 5 = 0 THEN 0 ELSE 1 + (n - n / 5) % ${projects(rows)} END`)}, 'Task number ' || n,
  'Follow up on "' || md5(n::text) || '" with the team before the review, and note what was agreed.',
  (ARRAY['open', 'doing', 'blocked', 'closed'])[1 + n % 4], n % 7, n % 40 / 4.0, n % 3 = 0,
  ARRAY['area' || n % 11, 'q' || n % 4], jsonb_build_object('source', 'import', 'rev', n % 13),
  timestamptz '2026-01-01 00:00:00+00' + n * interval '1.234567 s' FROM generate_series(1, ${rows}) n;
CREATE INDEX ON tasks (n);
CREATE PUBLICATION powersync FOR ALL TABLES;`;

const mine = 'SELECT project_id FROM members WHERE user_id = auth.user_id()';
/** @param {number} revision */
export const syncConfig = (revision) => `
config:
  edition: 3
streams:
  notices:
    auto_subscribe: true
    query: SELECT * FROM notices
  work:
    auto_subscribe: true
    queries:
      - SELECT * FROM projects WHERE id IN (${mine})
      - SELECT *${revision ? `, ${revision} AS revision` : ''} FROM tasks WHERE project_id IN (${mine})
`;

/** @param {number} rows */
export const whaleRows = (rows) => rows / 5;
/** @type {(from: number, to: number) => string} */
export const touchRows = (from, to) => `UPDATE tasks SET priority = priority + 1 WHERE n BETWEEN ${from} AND ${to};`;
/** @param {string} mark */
export const touchShared = (mark) => `UPDATE notices SET body = '${mark}';`;
/** @param {number} count */
export const touchMembers = (count) =>
  `UPDATE members SET project_id = md5(project_id::text)::uuid WHERE id BETWEEN 0 AND ${count - 1};`;
