-- Sample data: shared to-do lists. Ann is a member of one, and Bob of the other.
CREATE TABLE lists (id text PRIMARY KEY, name text NOT NULL);
CREATE TABLE members (user_id text, list_id text REFERENCES lists, PRIMARY KEY (user_id, list_id));
CREATE TABLE todos (
  id serial PRIMARY KEY,
  list_id text NOT NULL REFERENCES lists,
  title text NOT NULL,
  done boolean NOT NULL DEFAULT false
);
CREATE TABLE notes (id serial PRIMARY KEY, list_id text NOT NULL REFERENCES lists, body text NOT NULL);

INSERT INTO lists VALUES ('home', 'Home'), ('work', 'Work');
INSERT INTO members VALUES ('ann', 'home'), ('bob', 'work');
INSERT INTO todos (list_id, title) VALUES ('home', 'Buy milk'), ('work', 'Write the report');
INSERT INTO notes (list_id, body) VALUES ('home', 'The shop closes at six'), ('work', 'Due on Friday');

-- Sakia reads the tables in the publication of this name.
CREATE PUBLICATION powersync FOR TABLE lists, members, todos, notes;
