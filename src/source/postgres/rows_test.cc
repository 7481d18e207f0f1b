// Values and keys, as a real Postgres gives them through the copy, the log and Fetch.
#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;
using testing::UnorderedElementsAreArray;

using RowsTest = PostgresTest;

// Text that Postgres stores out of line, although it fits in an index.
constexpr std::string_view kLarge = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 75) n)";

TEST_F(RowsTest, CopyAndLogAgreeWhateverTheDatabaseDefaults) {
  struct Case {
    std::string type;
    std::string literal;
    std::string expected;
  };
  const std::vector<Case> cases = {
      {"int2", "-5", "-5"},
      {"oid", "4294967295", "4294967295"},
      {"float4", "0.1", "0.1"},
      {"float8", "0.1::float8 + 0.7", "0.7999999999999999"},
      {"numeric(5,2)", "3", "'3.00'"},
      {"text", R"(E'\\N\t\n\r\b\f\x0b\\.ż')", "'\\N\t\n\r\b\f\v\\.ż'"},
      {"text", R"('\N')", R"('\N')"},
      {"text", "''", "''"},
      {"text", "NULL", "null"},
      {"char(3)", "'a'", "'a  '"},
      {"bytea", R"('\x005c0a')", "x'005c0a'"},
      {"json", R"('{"a":  1}')", R"('{"a":  1}')"},
      {"date", "'2040-05-06'", "'2040-05-06'"},
      {"time", "'07:08'", "'07:08:00.000000'"},
      {"timestamp", "'infinity'", "'9999-12-31T23:59:59.000000'"},
      {"timestamptz", "'1900-05-06 07:08:09.5+02'", "'1900-05-06T05:08:09.500000Z'"},
      {"pg_lsn", "'1/2'", "'00000001/00000002'"},
      {"int2vector", "'1 2'", "'1 2'"},
      {"point", "'(1,2)'", "'(1,2)'"},
      {"line", "'{1,2,3}'", "'[1.0,2.0,3.0]'"},
      {"box[]", "'{(1,1),(0,0);(2,2),(0,0)}'", R"*('["(1,1),(0,0)","(2,2),(0,0)"]')*"},
      {"jsonb[]", R"(ARRAY['{"a":"\n"}']::jsonb[])", R"('[{"a": "\n"}]')"},
      {"mood[]", R"('[2:3]={"so so","NULL"}')", R"('["so so","NULL"]')"},
      {"tiny", "4", "4"},
      {"pet", R"(('a"\b', '{"so so"}', 2))", R"('{"name":"a\"\\b","moods":["so so"],"age":2}')"},
      {"pet[]", "ARRAY[('', NULL, 1)::pet]", R"('[{"name":"","moods":null,"age":1}]')"},
      {"skip_row", "ROW(true)", R"('{"ok":1}')"},
      {"datemultirange", "'{[2040-01-01,infinity)}'",
       R"('[{"lower":"2040-01-01","upper":"9999-12-31","lower_exclusive":0,"upper_exclusive":1}]')"},
  };
  for (const char* setting :
       {"DateStyle = German", "TimeZone = 'Europe/Amsterdam'", "extra_float_digits = -3",
        "bytea_output = escape", "client_encoding = LATIN2", "statement_timeout = 1",
        "standard_conforming_strings = off", "default_transaction_read_only = on"}) {
    Sql(fmt::format("ALTER DATABASE {} SET {}", options.database, setting));
  }
  std::string schema =
      "CREATE TYPE mood AS ENUM ('so so', 'NULL'); CREATE DOMAIN small AS int; CREATE DOMAIN tiny AS small;"
      "CREATE TYPE pet AS (name text, gone int, moods mood[], age tiny); ALTER TYPE pet DROP ATTRIBUTE gone;"
      "CREATE TABLE skip_row (ok bool); CREATE TABLE t (id int PRIMARY KEY";
  std::string insert = "INSERT INTO t VALUES (1";
  std::string expected = "1: 1";
  for (size_t i = 0; i < cases.size(); ++i) {
    schema += fmt::format(", c{} {}", i, cases[i].type);
    insert += ", " + cases[i].literal;
    expected += " " + cases[i].expected;
  }
  Start(schema + ")");
  EXPECT_THAT(Changes(insert + ")"), ElementsAre("insert t " + expected));
  EXPECT_THAT(Copy("t").rows, ElementsAre(expected));
}

TEST_F(RowsTest, TextIsUtf8InAnyDatabase) {
  for (const auto& [encoding, text] : {std::pair{"LATIN1", "é"}, std::pair{"SQL_ASCII", "\uFFFD"}}) {
    NewDatabase(fmt::format("ENCODING '{}'", encoding));
    Start("CREATE TABLE t (id int PRIMARY KEY, v text)");
    const std::string row = fmt::format("1: 1 '{}'", text);
    EXPECT_THAT(Changes(R"(INSERT INTO t VALUES (1, E'\351'))"), ElementsAre("insert t " + row));
    EXPECT_THAT(Copy("t").rows, ElementsAre(row));
  }
}

TEST_F(RowsTest, EveryIdentityGivesTheSameKeysInCopyAndLog) {
  struct Case {
    std::string definition;
    bool keyed;
    Lines changes;
  };
  const Lines by_content = {"update t #>#: 1 'z'", "update t #>#: 3 'z'", "delete t #"};
  const std::vector<Case> cases = {
      {"ADD PRIMARY KEY (id) INCLUDE (v)", true, {"update t 1: 1 'z'", "update t 1>3: 3 'z'", "delete t 2"}},
      {"ADD PRIMARY KEY (skip, id)", true, {"update t #: 1 'z'", "update t #>#: 3 'z'", "delete t #"}},
      {"ADD PRIMARY KEY (id), ADD CONSTRAINT u UNIQUE (skip); ALTER TABLE t REPLICA IDENTITY USING INDEX u",
       true,
       {"update t x: 1 'z'", "update t x: 3 'z'", "delete t y"}},
      {"ADD PRIMARY KEY (id), REPLICA IDENTITY FULL",
       true,
       {"update t 1: 1 'z'", "update t 1>3: 3 'z'", "delete t 2"}},
      {"ADD PRIMARY KEY (id) DEFERRABLE, REPLICA IDENTITY FULL", false, by_content},
      {"REPLICA IDENTITY FULL", false, by_content},
      {"ADD PRIMARY KEY (id), REPLICA IDENTITY NOTHING", false, {}},
      {"ADD PRIMARY KEY (id) DEFERRABLE", false, {}},
      {"REPLICA IDENTITY DEFAULT", false, {}},
  };
  Start("");
  for (const auto& [definition, keyed, changes] : cases) {
    SCOPED_TRACE(definition);
    Sql("DROP TABLE IF EXISTS t; CREATE TABLE t (id int, skip text NOT NULL, v text); ALTER TABLE t " +
        definition);
    Describe();
    EXPECT_EQ(Find("t")->keyed, keyed);
    Lines keys;
    const auto apply = [&](const std::string& sql) {
      Lines shown = Changes(sql);
      for (const LogEvent& event : batch.events) {
        if (!event.old_key.empty()) {
          EXPECT_EQ(std::erase(keys, event.old_key), 1);
        }
        if (!event.row.key.empty()) keys.emplace_back(event.row.key);
      }
      EXPECT_THAT(Copy("t").keys, UnorderedElementsAreArray(keys));
      return shown;
    };
    EXPECT_EQ(apply("INSERT INTO t VALUES (1, 'x', NULL), (2, 'y', '')").size(), 2);
    if (changes.empty()) continue;
    EXPECT_EQ(apply("UPDATE t SET v = 'z' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t "
                    "WHERE id = 2"),
              changes);
  }
}

TEST_F(RowsTest, AContentKeyTellsApartAllButEqualRows) {
  Connect(
      "CREATE TABLE t (a text, skip text); ALTER TABLE t REPLICA IDENTITY FULL; CREATE TABLE bare ();"
      "INSERT INTO t VALUES ('a', 'b'), ('a', 'b'), ('ab', ''), ('ab', NULL), (NULL, 'ab');"
      "INSERT INTO bare DEFAULT VALUES");
  const Lines keys = Copy("t").keys;
  EXPECT_EQ(keys[0], keys[1]);
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), 4);
  EXPECT_THAT(Copy("bare").rows, ElementsAre("#:"));
}

TEST_F(RowsTest, LargeValuesAreFilledInOrReported) {
  Start(fmt::format(
      "CREATE TABLE plain (id int PRIMARY KEY, big text); CREATE TABLE whole (LIKE plain INCLUDING ALL);"
      "CREATE TABLE by_big (id int, big text PRIMARY KEY); ALTER TABLE whole REPLICA IDENTITY FULL;"
      "INSERT INTO plain VALUES (1, {}); INSERT INTO whole TABLE plain; INSERT INTO by_big TABLE plain",
      kLarge));
  const std::string big = Ask(std::string(kLarge));
  EXPECT_THAT(Changes("UPDATE plain SET id = 2; UPDATE whole SET id = 2; UPDATE by_big SET id = 2"),
              ElementsAre("update plain 1>2: 2 ?", fmt::format("update whole 1>2: 2 '{}'", big),
                          fmt::format("update by_big {0}: 2 '{0}'", big)));
}

TEST_F(RowsTest, GeneratedColumnsAreFetched) {
  Start(
      "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED);"
      "CREATE TABLE u (id int PRIMARY KEY, skip int GENERATED ALWAYS AS (id * 2) STORED)");
  EXPECT_THAT(Changes("INSERT INTO t VALUES (4); INSERT INTO u VALUES (4)"),
              ElementsAre("insert t 4: 4 null fetch", "insert u 4: 4"));
  RecordingSink sink;
  ASSERT_OK(Fetch(Find("t"), {"4", "5", "4"}, sink));
  EXPECT_THAT(sink.rows, ElementsAre("4: 4 8"));
  EXPECT_EQ(sink.snapshots.size(), 1);
}

TEST_F(RowsTest, FetchFindsAnyKindOfKey) {
  Connect(
      "CREATE SCHEMA \"e'x\"; CREATE EXTENSION ltree SCHEMA \"e'x\"; CREATE TYPE mood AS ENUM ('a', 'b');"
      "CREATE DOMAIN feeling AS mood; CREATE TYPE pair AS (a int, b text)");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"text", R"(('it''s \ "); --'), (''), ('NULL'))"},
      {"varchar(4)", "('a'), ('b')"},
      {"char(3)", "('ab'), ('a')"},
      {"bit(3)", "('101'), ('100')"},
      {"bytea", R"(('\x00'), ('\x27'))"},
      {"float8", "('NaN'), (0.1)"},
      {"timestamptz", "('2040-01-01 00:00+05'), ('infinity')"},
      {"int[]", "('{1,2}'), ('{}')"},
      {"int4range", "('[1,2)'), ('empty')"},
      {"feeling", "('a'), ('b')"},
      {"pair", "('(1,\"x y\")'), ('(2,z)')"},
      {"\"e'x\".ltree", "('a.b'), ('a')"},
  };
  for (const auto& [type, values] : cases) {
    for (const char* key : {R"("k"".")", R"(k, "k"".")"}) {
      SCOPED_TRACE(type + key);
      Sql(fmt::format(R"(DROP TABLE IF EXISTS "t.""1";
          CREATE TABLE "t.""1" ("k""." {}, k serial, PRIMARY KEY ({})); INSERT INTO "t.""1" VALUES {})",
                      type, key, values));
      const RecordingSink all = Copy("t.\"1");
      RecordingSink sink;
      ASSERT_OK(Fetch(Find("t.\"1"), {all.keys.begin(), all.keys.end() - 1}, sink));
      EXPECT_THAT(sink.rows, UnorderedElementsAreArray(all.rows.begin(), all.rows.end() - 1));
    }
  }
}

TEST_F(RowsTest, FetchUsesTheIndexAndKeepsToTheKeysGiven) {
  Connect(
      "CREATE EXTENSION citext; CREATE TABLE t (id citext PRIMARY KEY);"
      "INSERT INTO t SELECT 'k' || n FROM generate_series(1, 20000) n");
  Lines keys = {"K9000"};
  for (int n = 1; n <= 2500; ++n) keys.push_back(fmt::format("k{}", n));
  RecordingSink sink;
  ASSERT_OK(Fetch(Find("t"), keys, sink));
  EXPECT_EQ(std::set(sink.keys.begin(), sink.keys.end()), std::set(keys.begin() + 1, keys.end()));
  EXPECT_EQ(sink.keys.size(), 2500);

  ASSERT_OK(Reconnect());  // A session reports its statistics when it ends.
  WaitFor("SELECT idx_scan > 0 FROM pg_stat_user_tables");
  EXPECT_EQ(Ask("SELECT seq_tup_read + idx_tup_fetch < 3000 FROM pg_stat_user_tables"), "t");
}

TEST_F(RowsTest, ThePublicationsFilterAndColumnsBindEveryRead) {
  if (Open()->version() < 150000) GTEST_SKIP() << "Postgres 14 has no filters";
  Start(
      fmt::format(
          "CREATE TABLE t (id int PRIMARY KEY, big text, secret text); CREATE TABLE child () INHERITS (t);"
          "INSERT INTO t VALUES (1, 'a', 's'), (100, {}, 's'), (200, 'c', 's'); INSERT INTO child VALUES (2)",
          kLarge),
      "FOR TABLE ONLY t (id, big) WHERE (id < 100)");
  EXPECT_THAT(Find("t")->columns, ElementsAre("id", "big"));
  EXPECT_THAT(Copy("t").rows, ElementsAre("1: 1 'a'"));
  EXPECT_THAT(Changes("UPDATE ONLY t SET id = 101 WHERE id = 1; UPDATE ONLY t SET id = 3 WHERE id = 100"),
              ElementsAre("delete t 1", "insert t 3: 3 ? fetch"));
  RecordingSink sink;
  ASSERT_OK(Fetch(Find("t"), {"2", "3", "200"}, sink));
  EXPECT_THAT(sink.keys, ElementsAre("3"));

  Sql("ALTER PUBLICATION powersync SET TABLE ONLY t WHERE (id < 100), TABLES IN SCHEMA public");
  EXPECT_THAT(Copy("t").keys, UnorderedElementsAre("3", "101", "200"));
}

}  // namespace
}  // namespace sakia::postgres
