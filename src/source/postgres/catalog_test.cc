#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

using CatalogTest = PostgresTest;

auto Says(Catalog::Problem::Kind kind, const char* text) {
  return testing::FieldsAre(testing::_, kind, HasSubstr(text));
}

TEST_F(CatalogTest, ListsWhatReplicatesAndExplainsTheRest) {
  Connect(R"(
    CREATE TABLE listed (id int PRIMARY KEY, skip int, v text); CREATE TABLE unlisted (); CREATE TABLE skipped ();
    CREATE UNLOGGED TABLE scratch (); CREATE VIEW seen AS SELECT 1;
    CREATE TABLE trips (n int) PARTITION BY LIST (n);
    CREATE TABLE recent PARTITION OF trips DEFAULT PARTITION BY LIST (n);
    CREATE TABLE trips_1 PARTITION OF recent DEFAULT)",
          "FOR TABLE listed, skipped, trips");
  const Catalog catalog = Must(session->ReadCatalog());
  ASSERT_EQ(catalog.tables.size(), 2);
  EXPECT_EQ(catalog.tables[0]->name, (TableName{"public", "listed"}));
  EXPECT_THAT(catalog.tables[0]->columns, ElementsAre("id", "v"));
  EXPECT_EQ(catalog.tables[1]->name.name, "trips_1");
  EXPECT_THAT(catalog.tables[1]->name.parents,
              ElementsAre(TableName{"public", "recent"}, TableName{"public", "trips"}));
  using enum Catalog::Problem::Kind;
  EXPECT_THAT(catalog.problems, UnorderedElementsAre(Says(kMistake, R"(ADD TABLE "public"."unlisted")"),
                                                     Says(kLeftOut, "scratch\" is unlogged"),
                                                     Says(kLeftOut, "seen\" is a view"),
                                                     Says(kMistake, "trips_1\" has no primary key")));
}

TEST_F(CatalogTest, TheSignatureChangesWhenCopiedRowsMayBeWrong) {
  Connect(R"(
    CREATE TYPE mood AS ENUM ('a'); CREATE TYPE pet AS (moods mood[]);
    CREATE TABLE t (id int PRIMARY KEY, v text, n int NOT NULL, p pet, skip int); INSERT INTO t VALUES (1, 'a', 1);
    CREATE TABLE skip_parent (LIKE t) PARTITION BY LIST (id))",
          "FOR TABLE t, skip_parent");
  const std::string attach = "ALTER TABLE skip_parent ATTACH PARTITION t DEFAULT";
  const std::vector<std::pair<std::string, bool>> steps = {
      {attach, true},
      {"ALTER PUBLICATION powersync DROP TABLE t", true},
      {"ALTER TABLE skip_parent DETACH PARTITION t;" + attach, true},
      {"ALTER TABLE skip_parent DETACH PARTITION t; ALTER PUBLICATION powersync ADD TABLE t", true},
      {"ALTER PUBLICATION powersync DROP TABLE t; ALTER PUBLICATION powersync ADD TABLE t", true},
      {"ALTER PUBLICATION powersync DROP TABLE skip_parent; DROP TABLE skip_parent", false},
      {"ALTER PUBLICATION powersync SET (publish = 'insert');"
       "ALTER PUBLICATION powersync SET (publish = 'insert, update, delete, truncate')",
       true},
      {"DROP PUBLICATION powersync; CREATE PUBLICATION powersync FOR ALL TABLES", true},
      {"ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED", true},
      {"VACUUM FULL t", false},
      {"TRUNCATE t; ANALYZE t; CREATE INDEX ON t (v); GRANT SELECT ON t TO PUBLIC", false},
      {"REINDEX TABLE CONCURRENTLY t", false},
      {"ALTER TABLE t ALTER v SET DEFAULT 'x', ALTER v SET NOT NULL", false},
      {"ALTER TABLE t ADD skip2 text, DROP skip; ALTER TABLE t RENAME skip2 TO skip3", false},
      {"ALTER TABLE t ADD more int", true},
      {"ALTER TABLE t DROP more, ADD more int", true},
      {"ALTER TABLE t RENAME more TO most", true},
      {"ALTER TABLE t ALTER v TYPE varchar", true},
      {"ALTER TABLE t ALTER n TYPE int USING n * 2", true},
      {"ALTER TYPE mood RENAME VALUE 'a' TO 'b'", true},
      {"ALTER TYPE pet RENAME ATTRIBUTE moods TO tempers", true},
      {"ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (n)", true},
      {"ALTER TABLE t REPLICA IDENTITY FULL", true},
      {"ALTER TABLE t ADD skip4 int", false},
      {"ALTER TABLE t DROP CONSTRAINT t_pkey", true},
      {"ALTER TABLE t ADD skip5 int", true},
      {"CREATE SCHEMA other; ALTER TABLE t SET SCHEMA other", true},
  };
  for (const auto& [sql, changes] : steps) {
    const SourceTablePtr before = Find("t");
    Sql(sql);
    EXPECT_EQ(!Find("t")->Matches(*before), changes) << sql;
  }
  const SourceTablePtr last = Find("t");
  ASSERT_OK(Reconnect());
  EXPECT_TRUE(Find("t")->Matches(*last));
}

TEST_F(CatalogTest, KnowsWhenANewColumnIsNullInOlderRows) {
  Connect("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1)");
  const std::vector<std::pair<std::string, bool>> steps = {
      {"ALTER TABLE t ADD a int", true},
      {"ALTER TABLE t ADD b int DEFAULT 5; ALTER TABLE t ALTER b DROP DEFAULT", false},
      {"ALTER TABLE t ADD c int DEFAULT 5; CLUSTER t USING t_pkey", false},
      {"ALTER TABLE t RENAME c TO d", false},
  };
  for (const auto& [sql, added_empty] : steps) {
    const std::string layout = Find("t")->layout;
    Sql(sql);
    const SourceTablePtr table = Find("t");
    EXPECT_EQ(table->WasAddedEmpty(table->columns.size() - 1, layout), added_empty) << sql;
  }
}

TEST_F(CatalogTest, NoticesATableThatLeftAPublishedSchemaAndCameBack) {
  if (Open()->version() < 150000) GTEST_SKIP() << "Postgres 14 cannot publish a schema";
  Connect("CREATE SCHEMA away; CREATE TABLE t (id int)", "FOR TABLES IN SCHEMA public");
  const std::string before = Find("t")->signature;
  Sql("ALTER TABLE t SET SCHEMA away; ALTER TABLE away.t SET SCHEMA public");
  EXPECT_NE(Find("t")->signature, before);
}

TEST_F(CatalogTest, DoesNotWaitForAMigration) {
  Connect("CREATE TABLE t (id int PRIMARY KEY)", "FOR TABLE t");
  const auto migration = Open();
  Must(migration->Execute("BEGIN; ALTER TABLE t ADD v text"));
  EXPECT_THAT(Find("t")->columns, ElementsAre("id"));
}

TEST_F(CatalogTest, RefusesWhatWouldGiveWrongRows) {
  UseRole("REPLICATION");
  Connect("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
  // Each step, and the refusal that follows it, if any.
  const std::vector<std::pair<std::string, std::string>> steps = {
      {"", "GRANT SELECT"},
      {"GRANT SELECT ON t TO PUBLIC", ""},
      {"ALTER TABLE t ENABLE ROW LEVEL SECURITY", "BYPASSRLS"},
      {"CREATE POLICY one ON t USING (id = 1); CREATE POLICY none ON t USING (false);"
       "CREATE POLICY other ON t TO pg_monitor USING (true); CREATE POLICY d ON t FOR DELETE USING (true)",
       "BYPASSRLS"},
      {"CREATE POLICY every ON t FOR SELECT TO " + role + " USING (true)", ""},
      {"CREATE POLICY but ON t AS RESTRICTIVE USING (id = 1)", "BYPASSRLS"},
      {"ALTER ROLE " + role + " BYPASSRLS", ""},
      {"CREATE TABLE u (a int, g int GENERATED ALWAYS AS (a) STORED); GRANT SELECT ON u TO PUBLIC", "no key"},
      {"ALTER TABLE u ADD PRIMARY KEY (g)", "USING INDEX"},
      {"DROP TABLE u; ALTER PUBLICATION powersync SET (publish = 'insert, update')", "SET (publish ="},
      {"DROP PUBLICATION powersync", "CREATE PUBLICATION"},
  };
  for (const auto& [sql, refusal] : steps) {
    SCOPED_TRACE(sql);
    Sql(sql + ";SELECT");
    if (refusal.empty()) {
      EXPECT_THAT(Copy("t").keys, ElementsAre("1", "2"));
    } else if (refusal == "BYPASSRLS") {
      const Catalog catalog = Must(session->ReadCatalog());
      EXPECT_FALSE(catalog.tables.at(0)->copyable);
      EXPECT_THAT(catalog.problems.at(0).message, testing::HasSubstr(refusal));
    } else {
      EXPECT_TRUE(Fails(session->ReadCatalog().status(), Code::kMisconfigured, refusal));
    }
  }
}

}  // namespace
}  // namespace sakia::postgres
