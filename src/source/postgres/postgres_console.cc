#include "source/postgres/postgres_console.h"

#include <cmath>

#include "source/postgres/preparation.h"
#include "source/postgres/slots.h"
#include "source/postgres/value_decoder.h"

namespace sakia::postgres {
namespace {

// Numbers and booleans as a client would see them, and anything else as Postgres prints it.
JsonText ToJson(std::string_view text, Oid type) {
  Arena arena;
  Value value;
  if (ValueTypeOf(type) == ValueType::kInteger || ValueTypeOf(type) == ValueType::kReal)
    ValueDecoder({}).Decode({ScalarKind(type)}, text, arena, value);
  if (value.type() == ValueType::kInteger) return value.integer();
  if (value.type() == ValueType::kReal && std::isfinite(value.real())) return value.real();
  return text;
}

class PostgresConsole final : public SourceConsole {
 public:
  explicit PostgresConsole(PostgresOptions options) : pool_(std::move(options)) {}

  std::string Address() const override {
    const PostgresOptions& options = pool_.options();
    const bool ipv6 = options.host.find(':') != std::string::npos;
    return fmt::format("postgresql://{}:{}/{}", ipv6 ? '[' + options.host + ']' : options.host, options.port,
                       options.database);
  }

  std::string Format(const Position& position) const override { return FormatLsn(ToLsn(position)); }

  Result<LogSurvey> SurveyLogs(std::span<const std::string> ours, const std::stop_token& stop) override {
    SAKIA_ASSIGN(const Pool::Lease connection, Take(stop));
    return SurveySlots(*connection, ours);
  }

  Result<std::vector<TableSchema>> Schema(const std::stop_token& stop) override {
    SAKIA_ASSIGN(const Pool::Lease connection, Take(stop));
    return ReadSchema(*connection);
  }

  Result<Preparation> Prepare(const std::stop_token& stop) override {
    SAKIA_ASSIGN(const Pool::Lease connection, Take(stop));
    return FindMissingSteps(*connection);
  }

  Result<QueryResult> Execute(const std::string& query, std::span<const std::optional<std::string>> arguments,
                              const std::stop_token& stop) override {
    // Not from the pool, since the statement may change its session.
    SAKIA_ASSIGN(const auto connection, Connection::Open(pool_.options(), Purpose::kQueries, stop));
    SAKIA_TRY(connection->Execute(R"(SET search_path = "$user", public; SET statement_timeout = '25s')"));
    SAKIA_TRY(connection->Send(query, arguments));
    SAKIA_ASSIGN(const std::vector<Rows> results, connection->Finish());
    QueryResult result;
    if (results.empty()) return result;
    const std::vector<Rows::Column> columns = results.front().columns();
    for (const Rows::Column& column : columns) result.columns.emplace_back(column.name);
    for (const Rows::Record& record : results.front()) {
      std::vector<JsonText>& row = result.rows.emplace_back();
      for (int i = 0; i < std::ssize(columns); ++i)
        row.push_back(record.IsNull(i) ? JsonText(nullptr) : ToJson(record.Bytes(i), columns[i].type));
    }
    return result;
  }

 private:
  // A dead link is noticed as soon as a failure to connect would be.
  Result<Pool::Lease> Take(const std::stop_token& stop) {
    return pool_.Take(stop, pool_.options().connect_timeout);
  }

  Pool pool_;
};

}  // namespace
}  // namespace sakia::postgres

namespace sakia {

std::unique_ptr<SourceConsole> MakePostgresConsole(PostgresOptions options) {
  return std::make_unique<postgres::PostgresConsole>(std::move(options));
}

}  // namespace sakia
