#include "cli/source.h"

#include "source/postgres/postgres_console.h"
#include "source/postgres/postgres_source.h"

namespace sakia {

std::string_view SourceConfig::type() const {
  if (postgres() != nullptr) return "postgresql";
  return std::holds_alternative<MysqlOptions>(place) ? "mysql" : "mongodb";
}

Result<std::unique_ptr<Source>> SourceConfig::Open() const {
  if (const auto* mongodb = std::get_if<MongoSourceOptions>(&place)) return MakeMongoSource(*mongodb);
  if (const auto* mysql = std::get_if<MysqlOptions>(&place)) return MakeMysqlSource(*mysql);
  return MakePostgresSource(*postgres());
}

Result<std::unique_ptr<SourceConsole>> SourceConfig::OpenConsole() const {
  if (const auto* mongodb = std::get_if<MongoSourceOptions>(&place)) return MakeMongoConsole(*mongodb);
  if (const auto* mysql = std::get_if<MysqlOptions>(&place)) return MakeMysqlConsole(*mysql);
  return MakePostgresConsole(*postgres());
}

}  // namespace sakia
