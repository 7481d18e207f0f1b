// What operators ask of a source, apart from replication. Errors are as in source.h.
#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json_text.h"
#include "base/position.h"
#include "base/status.h"
#include "base/table.h"
#include "base/value.h"

namespace sakia {

// One log that the source keeps for us.
struct LogHealth {
  std::string name;
  std::string status;  // In the source's own words.
  uint64_t retained_bytes = 0;
  uint64_t unconfirmed_bytes = 0;
  // If the source limits what it retains: the limit, and how much more may be written before the log is lost.
  std::optional<uint64_t> budget_bytes;
  std::optional<uint64_t> spare_bytes;
};

struct LogSurvey {
  Position head;  // A reader that keeps up gets there without further help.
  std::vector<LogHealth> logs;
  // Of logs that are about to be lost, and of others' that nobody reads. Each stays the same while it holds.
  std::vector<std::string> warnings;
};

struct TableSchema {
  struct Column {
    std::string name;
    std::string type;       // As declared.
    std::string type_name;  // As the catalog has it.
    ValueType value_type{};
  };

  TableName name;
  std::vector<Column> columns;
};

// How far a database is from being ready to replicate.
struct Preparation {
  struct Step {
    std::string why;
    std::string statement;
  };

  // kMisconfigured, with each missing step and its reason.
  static Status Require(std::span<const Step> missing) {
    std::string text;
    for (const auto& [why, statement] : missing) text += fmt::format(" {} Run: {}", why, statement);
    return text.empty() ? Status() : Error(Code::kMisconfigured, "the source is not ready.{}", text);
  }

  std::vector<Step> missing;
  std::vector<TableSchema> tables;  // Those that are, or will then be, replicated.
};

struct QueryResult {
  std::vector<std::string> columns;
  std::vector<std::vector<JsonText>> rows;
};

// Safe to share between threads.
class SourceConsole {
 public:
  virtual ~SourceConsole() = default;

  // With no password.
  virtual std::string Address() const = 0;
  virtual std::string Format(const Position& position) const = 0;

  // `ours` names the logs that our streams have.
  virtual Result<LogSurvey> SurveyLogs(std::span<const std::string> ours, const std::stop_token& stop) = 0;
  // The tables that we may read, in order of name.
  virtual Result<std::vector<TableSchema>> Schema(const std::stop_token& stop) = 0;
  // Changes nothing.
  virtual Result<Preparation> Prepare(const std::stop_token& stop) = 0;
  // Runs an operator's own statement.
  virtual Result<QueryResult> Execute(const std::string& query,
                                      std::span<const std::optional<std::string>> arguments,
                                      const std::stop_token& stop) = 0;
};

}  // namespace sakia
