// The small application that most tests sync: users see the lists that they are members of.
export const SCHEMA = `
CREATE TABLE lists (id text PRIMARY KEY, name text);
CREATE TABLE members (user_id text, list_id text, PRIMARY KEY (user_id, list_id));
CREATE TABLE todos (id text PRIMARY KEY, list_id text, title text);
INSERT INTO lists VALUES ('home', 'Home'), ('work', 'Work');
INSERT INTO members VALUES ('ann', 'home'), ('bob', 'work');
INSERT INTO todos VALUES ('milk', 'home', 'Buy milk'), ('memo', 'work', 'Write the memo');
`;

export const SYNC_CONFIG = `config:
  edition: 3
with:
  my_lists: SELECT list_id FROM members WHERE user_id = auth.user_id()
streams:
  lists:
    auto_subscribe: true
    priority: 1
    query: SELECT * FROM lists WHERE id IN my_lists
  todos:
    query: SELECT * FROM todos WHERE list_id = subscription.parameter('list') AND list_id IN my_lists
`;

export const ANN = { sub: 'ann' };
export const BOB = { sub: 'bob' };

/** @param {string} name */
export const renameHome = (name) => `UPDATE lists SET name = '${name}' WHERE id = 'home';`;

/**
 * The names of the lists that a client shows, sorted.
 * @param {import('./replica.js').Replica} client
 * @returns {string[]}
 */
export const listNames = (client) => client.table('lists').map(({ name }) => name).sort();
