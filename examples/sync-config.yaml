# A sync config for the tables in schema.sql. docs/sync-config.md describes the language.
config:
  edition: 3

# Subqueries that any stream may name.
with:
  # auth.user_id() comes from the signed token, so a client cannot choose it.
  my_lists: SELECT list_id FROM members WHERE user_id = auth.user_id()

streams:
  # Every client gets this stream. Adding or deleting a row of `members` grants or revokes a list at once.
  lists:
    auto_subscribe: true
    queries:
      - SELECT * FROM lists WHERE id IN my_lists
      - SELECT id, list_id, title, done FROM todos WHERE list_id IN my_lists

  # A client gets this one by asking for it:
  #   sakia client -c sakia.yaml --sub ann --subscribe 'notes={"list":"home"}'
  # The client chooses subscription parameters, so the query also checks that the user may see the list.
  notes:
    query: SELECT * FROM notes WHERE list_id = subscription.parameter('list') AND list_id IN my_lists
