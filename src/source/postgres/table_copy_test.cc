#include "source/postgres/table_copy.h"

#include <future>

#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* kPollingForWriters =
    "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database()"
    " AND application_name = 'sakia' AND query LIKE '%virtualtransaction = ANY%'";

class TableCopyTest : public PostgresTest {
 protected:
  static constexpr uint32_t kRows = kPagesPerSnapshot + 100;

  // Each row has a page to itself, so the copy takes two snapshots.
  void StartWithLongTable() {
    Start(
        fmt::format("CREATE TABLE t (id int PRIMARY KEY, skip text) WITH (fillfactor = 10);"
                    "INSERT INTO t SELECT n, repeat('x', 500) FROM generate_series(1, {}) n",
                    kRows));
  }

  Status Run(const SourceTablePtr& table, RecordingSink& sink, std::string_view cursor = "",
             const std::stop_token& token = {}) {
    SAKIA_ASSIGN(const auto copy, session->OpenCopy(table, cursor, token));
    return copy->Run(sink);
  }
};

TEST_F(TableCopyTest, ResumesAndDeliversEachUntouchedRowOnce) {
  StartWithLongTable();
  RecordingSink sink;
  sink.after_cursor = [] { return Error(Code::kFenced, "enough"); };
  ASSERT_TRUE(Fails(Run(Find("t"), sink), Code::kFenced, "enough"));
  EXPECT_EQ(sink.keys.size(), kPagesPerSnapshot);
  EXPECT_LT(sink.fraction, 1);

  Sql("DELETE FROM t WHERE id = 1; INSERT INTO t SELECT -n, repeat('x', 500) FROM generate_series(1, 9) n");
  ASSERT_OK(Reconnect());
  sink.after_cursor = [] { return Status(); };
  ASSERT_OK(Run(Find("t"), sink, Lines(sink.cursors).back()));
  EXPECT_EQ(sink.fraction, 1);
  EXPECT_LT(sink.snapshots[0], sink.snapshots[1]);
  ASSERT_OK(Run(Find("t"), sink, Lines(sink.cursors).back()));

  std::erase_if(sink.keys, [](const std::string& key) { return key[0] == '-'; });
  EXPECT_EQ(sink.keys.size(), kRows);
  EXPECT_EQ(std::set(sink.keys.begin(), sink.keys.end()).size(), kRows);
}

TEST_F(TableCopyTest, IsStaleWhenRowsHaveMoved) {
  StartWithLongTable();
  RecordingSink sink;
  EXPECT_TRUE(Fails(Run(Find("t"), sink, "nonsense"), Code::kStale));
  sink.after_cursor = [&] { return Open()->Execute("VACUUM FULL t"); };
  EXPECT_TRUE(Fails(Run(Find("t"), sink), Code::kStale));
  EXPECT_EQ(sink.snapshots.size(), 1);
}

TEST_F(TableCopyTest, IsStaleWhenTheDescriptionNoLongerFits) {
  Connect("");
  for (const char* key : {"PRIMARY KEY", ""}) {
    for (const char* change : {"DROP TABLE s.t", "DROP SCHEMA s CASCADE", "ALTER TABLE s.t RENAME TO u",
                               "ALTER TABLE s.t RENAME TO u; CREATE TABLE s.t (LIKE s.u INCLUDING ALL)",
                               "ALTER TABLE s.t ADD v int", "ALTER TYPE s.pair ADD ATTRIBUTE b int"}) {
      Sql(
          fmt::format("DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; CREATE TYPE s.pair AS (a int);"
                      "CREATE TABLE s.t (id int {}, p s.pair); INSERT INTO s.t VALUES (1)",
                      key));
      const SourceTablePtr table = Find("t");
      Sql(change);
      RecordingSink sink;
      EXPECT_TRUE(Fails(Run(table, sink), Code::kStale)) << change;
      EXPECT_TRUE(!table->keyed || Fails(Fetch(table, {"1"}, sink), Code::kStale)) << change;
      EXPECT_THAT(sink.rows, IsEmpty());
    }
  }
}

TEST_F(TableCopyTest, TheLogReachesTheSnapshotUnaided) {
  Start("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int)");
  const auto other = Open();
  Must(other->Execute("BEGIN; INSERT INTO u VALUES (1)"));  // Written, but not flushed.
  const Position before = Must(source->Head());
  const RecordingSink sink = Copy("t");
  ASSERT_EQ(sink.snapshots.size(), 1);
  EXPECT_GE(sink.snapshots[0], before);
  EXPECT_EQ(sink.fraction, 1);
  ASSERT_OK(ReadUntil([&](const LogEvent& event) {
    EXPECT_NE(event.kind, LogEvent::Kind::kMark);
    return event.kind == LogEvent::Kind::kCommit && event.position >= sink.snapshots[0];
  }));
}

TEST_F(TableCopyTest, WaitsForEarlierWritersOnly) {
  Connect("CREATE TABLE t (id int PRIMARY KEY)");
  const auto earlier = Open();
  const auto later = Open();
  Must(earlier->Execute("BEGIN; INSERT INTO t VALUES (1)"));
  auto copied = std::async(std::launch::async, [&] { return Copy("t").keys; });
  WaitFor(kPollingForWriters);
  Must(later->Execute("BEGIN; INSERT INTO t VALUES (2)"));
  Must(earlier->Execute("COMMIT"));
  EXPECT_THAT(copied.get(), ElementsAre("1"));
}

TEST_F(TableCopyTest, EitherTokenStopsIt) {
  Connect("CREATE TABLE t (id int PRIMARY KEY)");
  const SourceTablePtr table = Find("t");
  const auto writer = Open();
  Must(writer->Execute("BEGIN; INSERT INTO t VALUES (1)"));
  std::stop_source own;
  for (std::stop_source* stopped : {&own, &stop}) {
    ASSERT_OK(session->ReadCatalog().status());
    RecordingSink sink;
    auto outcome = std::async(std::launch::async, [&] {
      return Run(table, sink, "", stopped == &own ? own.get_token() : std::stop_token());
    });
    WaitFor(kPollingForWriters);
    stopped->request_stop();
    EXPECT_TRUE(Fails(outcome.get(), Code::kCancelled));
  }
  EXPECT_TRUE(Fails(session->ReadCatalog().status(), Code::kCancelled));
}

TEST_F(TableCopyTest, AKeylessCopyKnowsWhichTransactionsItHolds) {
  Start("CREATE TABLE t (v text); CREATE TABLE u (v text)");
  const auto slow = Open();
  Must(slow->Execute("BEGIN; INSERT INTO u VALUES ('slow')"));
  Sql("BEGIN; SAVEPOINT s; INSERT INTO t VALUES ('before'); COMMIT");
  const auto copy = Must(session->OpenCopy(Find("t"), "", {}));
  Must(slow->Execute("INSERT INTO t VALUES ('slow'); COMMIT"));
  Sql("INSERT INTO t VALUES ('after')");

  RecordingSink sink;
  ASSERT_OK(copy->Run(sink));
  EXPECT_THAT(sink.rows, ElementsAre("#: 'before'"));
  EXPECT_THAT(sink.cursors, IsEmpty());

  Changes();
  Lines included;
  const LogEvent* begin = nullptr;
  for (const LogEvent& event : batch.events) {
    if (event.kind == LogEvent::Kind::kBegin) begin = &event;
    if (!event.table) continue;
    if (copy->Includes(begin->transaction, begin->position)) included.push_back(Show(event));
    // The snapshot decides, even for a commit that was written before it was taken.
    EXPECT_EQ(copy->Includes(begin->transaction, start), copy->Includes(begin->transaction, begin->position));
    EXPECT_FALSE(copy->Includes(begin->transaction, sink.snapshots[0]));
  }
  EXPECT_THAT(included, ElementsAre("insert t #: 'before'"));
}

TEST_F(TableCopyTest, FetchWaitsUntilItsTransactionIsVisible) {
  Connect("CREATE TABLE t (id int PRIMARY KEY)");
  const auto writer = Open();
  const Rows id =
      Must(writer->Query("BEGIN; INSERT INTO t VALUES (1); SELECT pg_current_xact_id()::xid AS id"));
  RecordingSink sink;
  auto outcome =
      std::async(std::launch::async, [&] { return Fetch(Find("t"), {"1"}, sink, id.front().Number("id")); });
  WaitFor(
      "SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database()"
      " AND query LIKE 'SELECT pg_current_snapshot()%'");
  Must(writer->Execute("COMMIT"));
  ASSERT_OK(outcome.get());
  EXPECT_THAT(sink.keys, ElementsAre("1"));
}

TEST_F(TableCopyTest, ReusesItsConnections) {
  Connect("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int)");
  const std::string sessions =
      "SELECT array_agg(pid ORDER BY pid) FROM pg_stat_activity WHERE datname = current_database()"
      " AND application_name = 'sakia' AND backend_type = 'client backend'";
  Copy("t");
  const std::string first = Ask(sessions);
  for (const char* table : {"u", "t", "u"}) Copy(table);
  EXPECT_EQ(Ask(sessions), first);
  EXPECT_EQ(std::ranges::count(first, ','), 1);
}

TEST(VisibilityTest, ComparesAcrossWraparound) {
  const Visibility snapshot("4294967290:4294967301:4294967290,4294967299");  // 2^32 is 4294967296.
  for (const uint32_t seen : {4000000000U, 4294967289U, 4294967295U, 4U})
    EXPECT_TRUE(snapshot.Sees(seen)) << seen;
  for (const uint32_t unseen : {4294967290U, 3U, 5U, 1000000U}) EXPECT_FALSE(snapshot.Sees(unseen)) << unseen;
}

}  // namespace
}  // namespace sakia::postgres
