#include "source/postgres/testing.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "base/random.h"
#include "postgres/sql.h"
#include "postgres/test_server.h"
#include "source/postgres/slots.h"

namespace sakia::postgres {
namespace {

using Kind = LogEvent::Kind;

constexpr std::chrono::seconds kLongTime{60};

std::string ShowKey(std::string_view key) {
  const bool printable = std::ranges::all_of(key, [](char c) { return c >= ' ' && c <= '~'; });
  return printable ? std::string(key) : "#";
}

}  // namespace

std::string Show(const Value& value) {
  switch (value.type()) {
    case ValueType::kInteger:
      return std::to_string(value.integer());
    case ValueType::kReal: {
      std::string text;
      (std::isfinite(value.real()) ? AppendJsonReal : AppendReal)(text, value.real());
      return text;
    }
    case ValueType::kText:
      return fmt::format("'{}'", value.bytes());
    case ValueType::kBlob:
      return fmt::format("x'{}'", Hex(value.bytes()));
    default:
      return "null";
  }
}

std::string Show(const Row& row) {
  std::string text = ShowKey(row.key) + ":";
  for (uint32_t i = 0; i < row.values.size(); ++i) {
    text += ' ' + (std::ranges::count(row.unchanged, i) > 0 ? "?" : Show(row.values[i]));
  }
  return row.needs_fetch ? text + " fetch" : text;
}

std::string Show(const LogEvent& event) {
  const std::string table = event.table ? event.table->name.name : "";
  switch (event.kind) {
    case Kind::kIdle:
      return "idle";
    case Kind::kBegin:
      return "begin";
    case Kind::kCommit:
      return "commit";
    case Kind::kInsert:
      return fmt::format("insert {} {}", table, Show(event.row));
    case Kind::kUpdate:
      return fmt::format("update {} {}{}", table,
                         event.old_key == event.row.key ? "" : ShowKey(event.old_key) + ">", Show(event.row));
    case Kind::kDelete:
      return fmt::format("delete {} {}", table, ShowKey(event.old_key));
    case Kind::kTruncate:
      return "truncate " + table;
    case Kind::kUndescribed:
      return "undescribed";
    case Kind::kIgnored:
      return "ignored";
    default:
      return "mark";
  }
}

testing::AssertionResult Fails(const Status& status, Code code, std::string_view text) {
  if (status.code() == code && status.message().find(text) != std::string_view::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "code " << static_cast<int>(status.code()) << ": "
                                     << status.message();
}

Status RecordingSink::OnSnapshot(const Position& position) {
  snapshots.push_back(position);
  return {};
}

Status RecordingSink::OnRow(const Row& row) {
  EXPECT_FALSE(snapshots.empty());
  rows.push_back(Show(row));
  keys.emplace_back(row.key);
  return {};
}

Status RecordingSink::OnCursor(std::string_view cursor, double fraction_done) {
  cursors.emplace_back(cursor);
  fraction = fraction_done;
  return after_cursor();
}

void PostgresTest::SetUp() {
  superuser_ = OptionsFromEnvironment();
  server_ = Must(Connection::Open(superuser_, Purpose::kQueries, {}));
  role = superuser_.database = fmt::format("sakia_test_{:x}", RandomNumber());
  options = superuser_;
  NewDatabase();
}

void PostgresTest::TearDown() {
  if (!server_) return;
  DropDatabase();
  Must(server_->Execute("DROP ROLE IF EXISTS " + role));
}

void PostgresTest::DropDatabase() {
  log.reset();
  session.reset();
  source.reset();
  admin_.reset();
  const std::string slots = fmt::format("SELECT * FROM pg_replication_slots WHERE database = '{}'", role);
  for (const Rows::Record& row : Must(server_->Query(slots)))
    Must(DropSlot(*server_, row.Text("slot_name"), {}));
  Must(server_->Execute(fmt::format("DROP DATABASE IF EXISTS {} WITH (FORCE)", superuser_.database)));
}

void PostgresTest::NewDatabase(const std::string& with) {
  DropDatabase();
  Must(server_->Execute(fmt::format("CREATE DATABASE {} TEMPLATE template0 LOCALE 'C' {}",
                                    superuser_.database, with.empty() ? "ENCODING 'UTF8'" : with)));
  admin_ = Open();
}

std::unique_ptr<Connection> PostgresTest::Open() const {
  auto connection = Must(Connection::Open(superuser_, Purpose::kQueries, {}));
  Must(connection->Execute("SET search_path = public; SET application_name = test"));
  return connection;
}

std::string PostgresTest::Ask(const std::string& expression) {
  return std::string(Must(admin_->Query(fmt::format("SELECT ({}) AS it", expression))).front().Text("it"));
}

void PostgresTest::WaitFor(const std::string& condition) {
  const Instant deadline = Now() + kLongTime;
  for (Backoff backoff; Ask(condition) != "t"; backoff.Pause({})) {
    if (Now() > deadline) throw std::runtime_error("never true: " + condition);
  }
}

void PostgresTest::UseRole(const std::string& attributes) {
  Sql(fmt::format("CREATE ROLE {} LOGIN PASSWORD {} {}", role, QuoteText(options.password), attributes));
  options.user = role;
}

void PostgresTest::Connect(const std::string& schema, const std::string& published) {
  Sql(schema + "; CREATE PUBLICATION powersync " + published);
  Must(Reconnect());
}

void PostgresTest::Start(const std::string& schema, const std::string& published) {
  Connect(schema, published);
  slot = source->NewLogName(1);
  start = Must(session->CreateLog(slot));
  Must(Reopen(start));
}

Status PostgresTest::Reconnect() {
  log.reset();
  session.reset();
  source = MakePostgresSource(options);
  SAKIA_ASSIGN(session, source->Connect(selection, stop.get_token()));
  return {};
}

Status PostgresTest::Reopen(const Position& position) {
  SAKIA_ASSIGN(log, session->OpenLog(slot, Must(session->Identity()), position));
  Describe();
  return {};
}

void PostgresTest::Describe() { log->Describe(Must(session->ReadCatalog()).tables); }

SourceTablePtr PostgresTest::Find(std::string_view table) {
  for (const SourceTablePtr& found : Must(session->ReadCatalog()).tables) {
    if (found->name.name == table) return found;
  }
  throw std::runtime_error(fmt::format("{} is not in the catalog", table));
}

RecordingSink PostgresTest::Copy(std::string_view table) {
  RecordingSink sink;
  Must(Must(session->OpenCopy(Find(table), "", {}))->Run(sink));
  return sink;
}

Status PostgresTest::Fetch(const SourceTablePtr& table, const Lines& keys, CopySink& sink, uint64_t after) {
  if (after != 0) SAKIA_TRY(session->AwaitVisible({&after, 1}));
  return session->Fetch(table, std::vector<std::string_view>(keys.begin(), keys.end()), sink);
}

Status PostgresTest::ReadUntil(const std::function<bool(const LogEvent&)>& last) {
  batch = {};
  for (const Instant deadline = Now() + kLongTime; batch.events.empty() || !last(batch.events.back());) {
    if (Now() > deadline) throw std::runtime_error("the log did not get there");
    SAKIA_TRY(log->Read(batch, /*max_bytes=*/1, kLongTime));
  }
  return {};
}

Lines PostgresTest::Changes(const std::string& sql) {
  if (!sql.empty()) Sql(sql);
  Must(source->Mark());
  bool marked = false;
  Must(ReadUntil([&](const LogEvent& event) { return std::exchange(marked, event.kind == Kind::kMark); }));
  Lines changes;
  for (const LogEvent& event : batch.events) {
    if (event.table_id != SourceTableId{}) changes.push_back(Show(event));
  }
  return changes;
}

}  // namespace sakia::postgres
