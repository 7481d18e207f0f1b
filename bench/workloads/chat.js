// A chat service, unlike tasks.js in every way that might matter: many small buckets, rows that lie together by
// bucket, integer and compound keys, a lookup of two hops, and text from a few bytes to values stored out of line.
//
// A fifth of the messages are in the 200 channels of team 0, which is the whale's. The other channels hold 12 each,
// 20 channels to a team. User uN belongs to two teams, and has a read marker for each, in a bucket of their own.
const WHALE_CHANNELS = 200;

/** @param {number} rows */
const teams = (rows) => Math.ceil(rows * 0.8 / 12 / 20);

/** @param {number} rows */
export const schema = (rows) => `
CREATE TABLE status (id int PRIMARY KEY, banner text);
CREATE TABLE channels (id int PRIMARY KEY, team_id int, name text);
CREATE TABLE seats (id bigint PRIMARY KEY, user_id text, team_id int);
CREATE TABLE markers (user_id text, team_id int, read_at timestamptz, PRIMARY KEY (user_id, team_id));
CREATE TABLE messages (id bigint PRIMARY KEY, channel_id int, author text, body text, likes int, client_ip inet);
INSERT INTO status VALUES (1, 'All is well');
INSERT INTO channels SELECT c, CASE WHEN c < 0 THEN 0 ELSE 1 + c / 20 END, 'channel-' || c
  FROM generate_series(-${WHALE_CHANNELS}, ${teams(rows) * 20 - 1}) c;
INSERT INTO seats SELECT s, 'u' || s / 2, 1 + s * 7919 % ${teams(rows)} FROM generate_series(0::bigint, ${rows / 10 - 1}) s;
INSERT INTO markers SELECT user_id, team_id, timestamptz '2026-01-01 00:00:00+00' + id * interval '1 s' FROM seats
  ON CONFLICT DO NOTHING;
INSERT INTO seats VALUES (-1, 'whale', 0);
INSERT INTO messages SELECT n,
  CASE WHEN n / 120 % 5 = 0 THEN -1 - n / 600 % ${WHALE_CHANNELS} ELSE (n - 120 * (n / 600 + 1)) / 12 END, 'u' || n % 997,
  CASE WHEN n % 500 = 0 THEN (SELECT string_agg(md5(n || '-' || part), E'\\n') FROM generate_series(1, 200) part)
    ELSE left(repeat('Ça va? 👍 ' || md5(n::text) || ' ', 4), 2 + n % 13 * (n % 11)) END,
  0, inet '192.0.2.0' + n % 250 FROM generate_series(0, ${rows - 1}) n;
CREATE PUBLICATION powersync FOR ALL TABLES;`;

/** @param {number} revision */
export const syncConfig = (revision) => `
config:
  edition: 3
streams:
  status:
    auto_subscribe: true
    priority: 0
    query: SELECT * FROM status
  markers:
    auto_subscribe: true
    priority: 1
    query: SELECT user_id || ':' || team_id AS id, read_at FROM markers WHERE user_id = auth.user_id()
  messages:
    auto_subscribe: true
    query: >
      SELECT messages.id, messages.channel_id, upper(messages.author) AS author, messages.body, messages.likes
        ${revision ? `, ${revision} AS revision` : ''}
      FROM messages
      JOIN channels ON channels.id = messages.channel_id
      JOIN seats ON seats.team_id = channels.team_id
      WHERE seats.user_id = auth.user_id()
`;

/** @param {number} rows */
export const whaleRows = (rows) => rows / 5;
/** @type {(from: number, to: number) => string} */
export const touchRows = (from, to) => `UPDATE messages SET likes = likes + 1 WHERE id BETWEEN ${from} AND ${to};`;
/** @param {string} mark */
export const touchShared = (mark) => `UPDATE status SET banner = '${mark}';`;
/** @param {number} count */
export const touchMembers = (count) => `UPDATE seats SET team_id = team_id + 1 WHERE id BETWEEN 0 AND ${count - 1};`;
