// What this folder's tests share. Rows and events are compared as text.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/testing.h"
#include "postgres/connection.h"
#include "source/postgres/postgres_source.h"

namespace sakia::postgres {

using Lines = std::vector<std::string>;

// null, 1, 1.0, 'text' or x'00ff'.
std::string Show(const Value& value);
// "key: value value", with ? for an unchanged value and a final "fetch" if it needs one. A key that is not
// printable is #.
std::string Show(const Row& row);
// Such as "begin", "insert t 1: 1 'a'", "update t 1>2: 2 'a'" or "delete t 2".
std::string Show(const LogEvent& event);

// Passes if `status` has this code and its message holds `text`.
testing::AssertionResult Fails(const Status& status, Code code, std::string_view text = "");

// Wants every table and column whose name does not begin with "skip".
struct TestSelection final : Selection {
  bool WantsTable(const TableName& table) const override { return !table.name.starts_with("skip"); }
  bool WantsColumn(const TableName&, std::string_view column) const override {
    return !column.starts_with("skip");
  }
  ValueOptions value_options() const override { return options; }

  ValueOptions options;
};

struct RecordingSink final : CopySink {
  Status OnSnapshot(const Position& position) override;
  Status OnRow(const Row& row) override;
  Status OnCursor(std::string_view cursor, double fraction_done) override;

  std::vector<Position> snapshots;
  Lines rows;
  Lines keys;
  Lines cursors;
  double fraction = 0;
  std::function<Status()> after_cursor = [] { return Status(); };
};

// Each test has a new database on the server that SAKIA_TEST_POSTGRES names.
class PostgresTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Starts over in an empty database, made with these options of CREATE DATABASE.
  void NewDatabase(const std::string& with = "");
  // A superuser's connection to it, in schema public.
  std::unique_ptr<Connection> Open() const;
  void Sql(const std::string& sql) { Must(admin_->Execute(sql)); }
  // The value of an SQL expression.
  std::string Ask(const std::string& expression);
  // Fails the test if the SQL condition stays false for a long time.
  void WaitFor(const std::string& condition);
  // Makes the role that `options` connect as: an ordinary one, called `role`, with these attributes.
  void UseRole(const std::string& attributes);

  // Runs `schema`, publishes it and connects.
  void Connect(const std::string& schema, const std::string& published = "FOR ALL TABLES");
  // Also creates a log, opens it and describes the tables to it.
  void Start(const std::string& schema, const std::string& published = "FOR ALL TABLES");
  Status Reconnect();
  Status Reopen(const Position& position);
  void Describe();

  SourceTablePtr Find(std::string_view table);
  RecordingSink Copy(std::string_view table);
  Status Fetch(const SourceTablePtr& table, const Lines& keys, CopySink& sink, uint64_t after = 0);
  // Reads events into `batch` until one meets `last`.
  Status ReadUntil(const std::function<bool(const LogEvent&)>& last);
  // Runs `sql` and returns the changes that the log holds up to then.
  Lines Changes(const std::string& sql = "");

  PostgresOptions options;
  std::string role;
  TestSelection selection;
  std::stop_source stop;
  std::unique_ptr<Source> source;
  std::unique_ptr<SourceSession> session;
  std::string slot;
  Position start;
  std::unique_ptr<LogReader> log;
  LogBatch batch;

 private:
  void DropDatabase();

  PostgresOptions superuser_;
  std::unique_ptr<Connection> server_;
  std::unique_ptr<Connection> admin_;
};

}  // namespace sakia::postgres
