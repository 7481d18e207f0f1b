#include "source/postgres/log_reader.h"

#include <future>

#include "source/postgres/slots.h"
#include "source/postgres/test_relay.h"
#include "source/postgres/testing.h"

namespace sakia::postgres {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::MatchesRegex;
using Kind = LogEvent::Kind;

constexpr const char* kSchema = "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE skipped (id int)";

class LogReaderTest : public PostgresTest {
 protected:
  void TearDown() override {
    log.reset();
    PostgresTest::TearDown();
  }

  std::string Slot(std::string_view expression) const {
    return fmt::format("SELECT {} FROM pg_replication_slots WHERE slot_name = '{}'", expression, slot);
  }

  void WaitForConfirmed(const Position& position) {
    WaitFor(Slot(fmt::format("confirmed_flush_lsn = '{}'", FormatLsn(ToLsn(position)))));
  }

  Status ReadUntilFailure() {
    return ReadUntil([](const LogEvent&) { return false; });
  }

  // Reads the log again, at a pace that makes seconds of milliseconds.
  void ReopenQuickly(uint16_t port) {
    PostgresOptions through = options;
    through.port = port;
    pool_.emplace(options);
    log = Must(OpenLogReader(Must(Connection::Open(through, Purpose::kReplication, {})), *pool_, selection,
                             slot, ToLsn(start), {},
                             {.confirm = Duration(0), .heartbeat = Duration(20), .answer = Duration(1500)}));
    Describe();
  }

 private:
  std::optional<Pool> pool_;
};

TEST_F(LogReaderTest, PositionsOrderTransactionsAgainstHead) {
  Start(kSchema);
  const auto slow = Open();
  Must(slow->Execute("BEGIN; INSERT INTO t VALUES (2)"));
  Sql("INSERT INTO t VALUES (1)");
  const Position head = Must(source->Head());
  Must(slow->Execute("COMMIT"));
  EXPECT_THAT(Changes(), ElementsAre("insert t 1: 1", "insert t 2: 2"));

  Position last = start;
  Position after_first;
  for (size_t i = 0; i < batch.events.size(); ++i) {
    const LogEvent& event = batch.events[i];
    if (event.kind == Kind::kInsert) {
      EXPECT_EQ(batch.events[i - 1].position >= head, event.row.key == "2");
      EXPECT_EQ(batch.events[i + 1].position <= head, event.row.key == "1");
      if (event.row.key == "1") after_first = batch.events[i + 1].position;
    }
    if (event.position.empty()) continue;
    EXPECT_TRUE(event.kind == Kind::kBegin ? event.position >= last : event.position > last);
    last = event.position;
  }
  ASSERT_OK(Reopen(after_first));
  EXPECT_THAT(Changes(), ElementsAre("insert t 2: 2"));
}

TEST_F(LogReaderTest, GivesOneEventForEachChangeWhateverItWasTold) {
  Start(kSchema);
  EXPECT_THAT(Changes("INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'other', 'mark');"
                      "SELECT pg_logical_emit_message(false, 'sakia', 'mark'); TRUNCATE t, skipped"),
              ElementsAre("insert t 1: 1", "truncate t", "ignored"));
  ASSERT_OK(Reopen(start));
  log->Describe({});
  EXPECT_THAT(Changes(), ElementsAre("undescribed", "undescribed", "ignored"));
}

TEST_F(LogReaderTest, FollowsSchemaChanges) {
  Start("CREATE TYPE pair AS (a int); CREATE TABLE t (id int PRIMARY KEY, p pair)");
  EXPECT_THAT(Changes("ALTER TABLE t ADD skip int; INSERT INTO t VALUES (1, ROW(1))"),
              ElementsAre(R"(insert t 1: 1 '{"a":1}')"));
  EXPECT_THAT(Changes("ALTER TYPE pair ADD ATTRIBUTE b int; UPDATE t SET p = (1, 2)"),
              ElementsAre("undescribed"));
  Describe();
  EXPECT_THAT(Changes("UPDATE t SET p = (1, 3)"), ElementsAre(R"(update t 1: 1 '{"a":1,"b":3}')"));
  EXPECT_THAT(Changes("ALTER TABLE t RENAME p TO skip2; UPDATE t SET id = 2; ALTER TABLE t RENAME TO skip; "
                      "DELETE FROM skip"),
              ElementsAre("undescribed", "ignored"));
}

TEST_F(LogReaderTest, SplitsALargeTransactionIntoBatches) {
  Start(kSchema);
  Sql("INSERT INTO t SELECT generate_series(1, 20000)");
  constexpr size_t kMaxBytes = 10'000;
  for (int next = 1; next <= 20000;) {
    LogBatch some;
    ASSERT_OK(log->Read(some, kMaxBytes, std::chrono::seconds(60)));
    ASSERT_FALSE(some.events.empty());
    EXPECT_LE(some.events.size(), kMaxBytes / sizeof(LogEvent) + 1);
    for (const LogEvent& event : some.events) {
      if (event.kind != Kind::kInsert) continue;
      ASSERT_EQ(event.row.values[0].integer(), next++);
    }
  }
}

TEST_F(LogReaderTest, ConfirmsWhatItIsToldAndNoMore) {
  Start(kSchema);
  ReopenQuickly(options.port);
  Changes("INSERT INTO t VALUES (1)");
  const Position durable = batch.events.back().position;
  Changes("INSERT INTO t VALUES (2)");
  ASSERT_OK(log->Confirm(durable));
  WaitForConfirmed(durable);

  // Writes that are not for us still let the slot move.
  Sql("CREATE SEQUENCE s");
  const Position head = Must(source->Head());
  ASSERT_OK(source->Mark());
  Sql("CHECKPOINT");
  ASSERT_OK(
      ReadUntil([&](const LogEvent& event) { return event.kind == Kind::kIdle && event.position > head; }));
  const Position idle = batch.events.back().position;
  ASSERT_OK(log->Read(batch, 1, Duration(100)));
  WaitForConfirmed(durable);
  ASSERT_OK(log->Confirm(idle));
  WaitForConfirmed(idle);

  EXPECT_TRUE(Fails(Reopen(durable), Code::kLost, "dropped changes"));
  EXPECT_OK(Reopen(idle));
}

TEST_F(LogReaderTest, TakesTheSlotFromAnEarlierReader) {
  UseRole("REPLICATION");
  Start(std::string(kSchema) + "; GRANT SELECT ON t TO PUBLIC");
  std::unique_ptr<LogReader> earlier = std::move(log);
  ASSERT_OK(Reopen(start));
  EXPECT_THAT(Changes("INSERT INTO t VALUES (1)"), ElementsAre("insert t 1: 1"));
  log.swap(earlier);
  EXPECT_TRUE(Fails(ReadUntilFailure(), Code::kUnavailable));
}

TEST_F(LogReaderTest, IsLostWithoutItsSlotOrDatabase) {
  Start(kSchema);
  EXPECT_TRUE(Fails(session->OpenLog(slot, "1/2", start).status(), Code::kLost, "another database"));
  EXPECT_TRUE(Fails(Reopen(ToPosition(UINT64_MAX)), Code::kLost, "restored"));
  ASSERT_OK(source->DropLog(slot));
  ASSERT_OK(source->DropLog(slot));
  EXPECT_TRUE(Fails(ReadUntilFailure(), Code::kUnavailable));
  EXPECT_TRUE(Fails(Reopen(start), Code::kLost, "no longer exists"));
  Sql(fmt::format("SELECT pg_create_physical_replication_slot('{}', false, true)", slot));
  EXPECT_TRUE(Fails(Reopen(start), Code::kLost, "another database"));

  const std::string identity = Must(session->Identity());
  NewDatabase();
  Connect(kSchema);
  EXPECT_NE(Must(session->Identity()), identity);
}

TEST_F(LogReaderTest, IsLostWhereThePublicationWasMissing) {
  if (Open()->version() >= 180000)
    GTEST_SKIP() << "Postgres 18 skips those changes, and the signature shows it";
  Start(kSchema);
  Sql("DROP PUBLICATION powersync; INSERT INTO t VALUES (1); CREATE PUBLICATION powersync FOR ALL TABLES");
  EXPECT_TRUE(Fails(ReadUntilFailure(), Code::kLost, "publication"));
}

TEST_F(LogReaderTest, CreateLogReplacesASlot) {
  Start(kSchema);
  Sql("INSERT INTO t VALUES (1)");
  ASSERT_OK(Reopen(Must(session->CreateLog(slot))));
  EXPECT_THAT(Changes(), IsEmpty());
}

TEST_F(LogReaderTest, AStoppedCreateLogLeavesNoSlot) {
  Connect(kSchema);
  slot = source->NewLogName(1);
  const auto writer = Open();
  Must(writer->Execute("BEGIN; INSERT INTO t VALUES (1)"));
  auto outcome = std::async(std::launch::async, [&] { return session->CreateLog(slot).status(); });
  WaitFor(Slot("true"));
  stop.request_stop();
  EXPECT_TRUE(Fails(outcome.get(), Code::kCancelled));
  WaitFor(Slot("count(*) = 0"));
}

TEST_F(LogReaderTest, StopsWhileWaiting) {
  Start(kSchema);
  auto outcome = std::async(std::launch::async, [&] { return ReadUntilFailure(); });
  log->Describe({});
  SleepFor(Duration(20), {});
  stop.request_stop();
  EXPECT_TRUE(Fails(outcome.get(), Code::kCancelled));
}

TEST_F(LogReaderTest, TellsADeadLinkFromAPauseOfItsOwn) {
  Start(kSchema);
  TestRelay relay(options);
  ReopenQuickly(relay.port());
  for (int i = 0; i < 20; ++i) {
    SleepFor(Duration(100), {});
    ASSERT_OK(log->Confirm(start));
  }
  ASSERT_OK(log->Read(batch, SIZE_MAX, Duration(50)));
  EXPECT_THAT(Changes("INSERT INTO t VALUES (1)"), ElementsAre("insert t 1: 1"));

  relay.Freeze();
  EXPECT_TRUE(Fails(ReadUntilFailure(), Code::kUnavailable, "silent"));
}

TEST(SlotNameTest, IsValidAndUnique) {
  EXPECT_THAT(NewSlotName("My-App_", 7), MatchesRegex("my_app_sakia_7_[0-9a-f]{12}"));
  EXPECT_THAT(NewSlotName(std::string(99, 'x'), UINT64_MAX),
              MatchesRegex("x{24}sakia_[0-9]{20}_[0-9a-f]{12}"));
  EXPECT_NE(NewSlotName("", 1), NewSlotName("", 1));
}

}  // namespace
}  // namespace sakia::postgres
