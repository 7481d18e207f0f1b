#include <fmt/format.h>

#include "base/json.h"
#include "base/utf8.h"
#include "source/mysql/catalog.h"
#include "source/mysql/history.h"
#include "source/mysql/preparation.h"

namespace sakia {
namespace mysql {
namespace {

// Numbers as a client would see them, and anything else as MySQL prints it.
JsonText ToJson(const Cell& cell, bool is_number) {
  if (!cell) return nullptr;
  if (const Result<Json> number = Json::Parse(is_number ? *cell : ""); number.ok())
    return number->AsInteger() ? JsonText(*number->AsInteger()) : JsonText(number->AsReal());
  Arena arena;
  return RepairUtf8(*cell, arena);
}

class MysqlConsole final : public SourceConsole {
 public:
  explicit MysqlConsole(MysqlOptions options) : connection_(std::move(options)) {}

  std::string Address() const override {
    const MysqlOptions& options = connection_.options();
    const bool ipv6 = options.host.find(':') != std::string::npos;
    return fmt::format("mysql://{}:{}/{}", ipv6 ? '[' + options.host + ']' : options.host, options.port,
                       options.database);
  }

  std::string Format(const Position& position) const override {
    return SetOf(position).value_or(GtidSet()).Text();
  }

  Result<LogSurvey> SurveyLogs(std::span<const std::string> /*ours*/,
                               const std::stop_token& /*stop*/) override {
    SAKIA_ASSIGN(const GtidSet done, connection_.With(Executed));
    return LogSurvey{PositionAt(done.size())};
  }

  Result<std::vector<TableSchema>> Schema(const std::stop_token& /*stop*/) override {
    return connection_.With([](Connection& connection) { return ReadSchema(connection, std::nullopt); });
  }

  Result<Preparation> Prepare(const std::stop_token& /*stop*/) override {
    const std::string& database = connection_.options().database;
    return connection_.With([&](Connection& connection) -> Result<Preparation> {
      Preparation preparation;
      SAKIA_ASSIGN(preparation.missing, FindMissingSteps(connection, database));
      SAKIA_ASSIGN(preparation.tables, ReadSchema(connection, database));
      return preparation;
    });
  }

  Result<QueryResult> Execute(const std::string& query, std::span<const std::optional<std::string>> arguments,
                              const std::stop_token& stop) override {
    // Not the shared one, since the statement may change its session.
    SAKIA_ASSIGN(const auto connection,
                 Connection::Open(connection_.options(), std::chrono::seconds(25), {stop}));
    std::string settings = "SET sql_mode = DEFAULT, @query = " + QuoteText(query);
    std::string execute = "EXECUTE statement";
    for (size_t i = 0; i < arguments.size(); ++i) {
      settings += fmt::format(", @argument{} = {}", i, arguments[i] ? QuoteText(*arguments[i]) : "NULL");
      execute += fmt::format("{} @argument{}", i == 0 ? " USING" : ",", i);
    }
    SAKIA_TRY(connection->Query(settings).status());
    SAKIA_TRY(connection->Query("PREPARE statement FROM @query").status());
    QueryResult result;
    std::vector<Connection::Column> columns;
    const auto add_row = [&](std::span<const Cell> cells) {
      std::vector<JsonText>& row = result.rows.emplace_back();
      for (size_t i = 0; i < cells.size(); ++i) row.push_back(ToJson(cells[i], columns[i].is_number));
      return Status();
    };
    SAKIA_TRY(connection->Each(execute, add_row, &columns));
    for (const Connection::Column& column : columns) result.columns.push_back(column.name);
    return result;
  }

 private:
  SharedConnection connection_;
};

}  // namespace
}  // namespace mysql

std::unique_ptr<SourceConsole> MakeMysqlConsole(MysqlOptions options) {
  return std::make_unique<mysql::MysqlConsole>(std::move(options));
}

}  // namespace sakia
