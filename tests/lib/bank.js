// A source whose every committed state can be recognised, and random transactions of all the kinds that are hard
// to replay: transfers, key changes, moves between buckets, unchanged TOAST values, duplicates and TRUNCATE.
import assert from 'node:assert/strict';
import { hash } from 'node:crypto';

/**
 * @import { Replica } from './replica.js'
 * @typedef {(below: number) => number} Random
 */

export const USERS = ['user0', 'user1', 'user2'];
/** Text that is in the rows of the two large tables, and in no catalog. */
export const FILLER = 'lorem ipsum ';

const BRANCHES = 16;
const TEAMS = 6;
const DOCUMENTS = 30;
const OPENING_BALANCE = 100;
const NOTE_BYTES = 240;
const note = `repeat('${FILLER}', ${NOTE_BYTES / FILLER.length})`;

/**
 * 9,600 bytes that do not compress, so that Postgres stores them out of line.
 * @param {string | number} seed
 */
const longText = (seed) => `(SELECT string_agg(md5(${seed} || '-' || part), '') FROM generate_series(1, 300) part)`;

/**
 * Less than a copy of `accounts` reads.
 * @param {number} accounts
 */
export const leastBytes = (accounts) => accounts * NOTE_BYTES;

/** @param {number} accounts */
export const schema = (accounts) => `
CREATE TABLE progress (id int PRIMARY KEY, transaction int, entries int, drafts int);
CREATE TABLE branches (id int PRIMARY KEY);
-- Sparse, so that few rows span enough pages for a copy to pass several points from which it can resume.
CREATE TABLE accounts (id text PRIMARY KEY, number int, branch int, balance int, note text) WITH (fillfactor = 10);
CREATE INDEX ON accounts (number);
CREATE TABLE entries (id int PRIMARY KEY, amount int);
CREATE TABLE drafts (id int PRIMARY KEY);
CREATE TABLE members (id int PRIMARY KEY, user_id text, team int);
CREATE TABLE documents (id int PRIMARY KEY, number int, team int, title text, body text, digest text);
CREATE TABLE tallies (id int, note text);
CREATE INDEX ON tallies (id);
ALTER TABLE tallies REPLICA IDENTITY FULL;

INSERT INTO progress VALUES (1, 0, 0, 0);
INSERT INTO branches SELECT generate_series(0, ${BRANCHES - 1});
INSERT INTO accounts SELECT 'a' || n, n, n % ${BRANCHES}, ${OPENING_BALANCE}, ${note}
  FROM generate_series(0, ${accounts - 1}) n;
INSERT INTO members SELECT n, 'user' || n % ${USERS.length}, n % ${TEAMS} FROM generate_series(0, 8) n;
INSERT INTO documents SELECT -n, n, n % ${TEAMS}, 'Untitled', body, md5(body)
  FROM generate_series(0, ${DOCUMENTS - 1}) n, LATERAL ${longText('n')} AS made (body);
INSERT INTO tallies SELECT n / 3, ${note} FROM generate_series(0, ${accounts / 10}) n;
`;

export const SYNC_CONFIG = `
config:
  edition: 3
streams:
  public:
    auto_subscribe: true
    queries:
      - SELECT * FROM progress
      - SELECT * FROM entries
      - SELECT * FROM drafts
      - SELECT * FROM tallies
  accounts:
    auto_subscribe: true
    query: SELECT * FROM accounts WHERE branch IN (SELECT id FROM branches)
  memberships:
    auto_subscribe: true
    query: SELECT * FROM members WHERE user_id = auth.user_id()
  documents:
    auto_subscribe: true
    query: SELECT * FROM documents WHERE team IN (SELECT team FROM members WHERE user_id = auth.user_id())
`;

/**
 * A query for the lines that a user's client should hold.
 * @param {string} user
 */
export const rowsOf = (user) => Object.entries({
  progress: 'true',
  entries: 'true',
  drafts: 'true',
  tallies: 'true',
  accounts: 'true',
  members: `user_id = '${user}'`,
  documents: `team IN (SELECT team FROM members WHERE user_id = '${user}')`,
}).map(([table, filter]) => `SELECT '${table} ' || id || ' ' || row_to_json(t) FROM ${table} t WHERE ${filter};`)
  .join('\n');

/** Rewrites this many accounts five times, and is unbalanced until its last row. Safe beside `transaction`. */
export const largeTransaction = (accounts = 2000) => `BEGIN;
SELECT FROM progress FOR UPDATE;
${`UPDATE accounts SET balance = balance + 1 WHERE number < ${accounts};`.repeat(5)}
UPDATE accounts SET balance = balance - ${5 * accounts} WHERE number = 0;
COMMIT;`;

/**
 * The SQL of the `n`th transaction, counting from 1.
 * @param {Random} random
 * @param {number} accounts
 * @param {number} n
 */
export function transaction(random, accounts, n) {
  const account = () => `number = ${random(accounts)}`;
  const document = () => `number = ${random(DOCUMENTS)}`;
  // Few enough that a row's copies come and go, so that a miscount shows.
  const tally = () => random(20);
  const oneTally = () => `ctid = (SELECT ctid FROM tallies WHERE id = ${tally()} LIMIT 1)`;
  const amount = 1 + random(50);
  const changes = [
    () => `UPDATE accounts SET branch = ${random(BRANCHES)} WHERE ${account()}`,
    () => `UPDATE accounts SET id = 'renamed${n}', branch = ${random(BRANCHES)} WHERE ${account()}`,
    () => `WITH closed AS (DELETE FROM accounts WHERE ${account()} RETURNING *)
      INSERT INTO accounts SELECT 'reopened${n}', number, branch, balance, note FROM closed`,
    () => `INSERT INTO entries VALUES (${n}, ${amount}); UPDATE progress SET entries = entries + 1`,
    () => `WITH gone AS (DELETE FROM entries WHERE id = (SELECT min(id) FROM entries) RETURNING 1)
      UPDATE progress SET entries = entries - (SELECT count(*) FROM gone)`,
    () => `UPDATE documents SET title = 'Title ${n}' WHERE ${document()}`,
    () => `UPDATE documents SET team = ${random(TEAMS)} WHERE ${document()}`,
    () => `UPDATE documents SET id = ${n} WHERE ${document()}`,
    () => `UPDATE documents SET body = ${longText(n)}, digest = md5(${longText(n)}) WHERE ${document()}`,
    () => `INSERT INTO tallies VALUES (${tally()}, ${note})`,
    () => `DELETE FROM tallies WHERE ${oneTally()}`,
    () => `DELETE FROM tallies WHERE ${oneTally()}`,
    () => `UPDATE tallies SET id = ${tally()} WHERE ${oneTally()}`,
    () => `INSERT INTO members VALUES (${random(12)}, '${USERS[random(USERS.length)]}', ${random(TEAMS)})
      ON CONFLICT (id) DO UPDATE SET user_id = excluded.user_id, team = excluded.team`,
    () => `DELETE FROM members WHERE id = ${random(12)}`,
    () => `${random(10) ? '' : 'TRUNCATE drafts; UPDATE progress SET drafts = 0;'}
      INSERT INTO drafts VALUES (${n}); UPDATE progress SET drafts = drafts + 1`,
  ];
  return `BEGIN;
    UPDATE progress SET transaction = ${n};
    UPDATE accounts SET balance = balance - ${amount} WHERE ${account()};
    ${changes[random(changes.length)]()};
    UPDATE accounts SET balance = balance + ${amount} WHERE ${account()};
    COMMIT;`;
}

/**
 * The number of the last transaction that a client shows.
 * @param {Replica} client
 * @returns {number}
 */
export const lastTransaction = (client) => client.table('progress')[0].transaction;

/**
 * Requires what holds between any two transactions.
 * @param {Replica} client
 * @param {number} accounts
 */
export function assertConsistent(client, accounts) {
  const [progress] = client.table('progress');
  const balances = client.table('accounts').map(({ balance }) => balance);
  const teams = new Set(client.table('members').map(({ team }) => team));
  const documents = client.table('documents');
  assert.deepEqual({
    accounts: balances.length,
    total: balances.reduce((sum, balance) => sum + balance, 0),
    entries: client.table('entries').length,
    drafts: client.table('drafts').length,
    leakedDocuments: documents.filter(({ team }) => !teams.has(team)).map(({ id }) => id),
    wrongBodies: documents.filter(({ body, digest }) => hash('md5', body ?? '') !== digest).map(({ id }) => id),
  }, {
    accounts,
    total: accounts * OPENING_BALANCE,
    entries: progress.entries,
    drafts: progress.drafts,
    leakedDocuments: [],
    wrongBodies: [],
  });
}
