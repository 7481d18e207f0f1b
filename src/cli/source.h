// The source that a config names.
#pragma once

#include <variant>

#include "postgres/options.h"
#include "source/mongodb/mongodb_source.h"
#include "source/mysql/mysql_source.h"

namespace sakia {

struct SourceConfig {
  // Null unless it is Postgres. A config without a source has one with no host.
  const PostgresOptions* postgres() const { return std::get_if<PostgresOptions>(&place); }
  bool exists() const { return postgres() == nullptr || !postgres()->host.empty(); }
  // As the config spells it.
  std::string_view type() const;

  // Neither connects yet.
  Result<std::unique_ptr<Source>> Open() const;
  Result<std::unique_ptr<SourceConsole>> OpenConsole() const;

  std::variant<PostgresOptions, MongoSourceOptions, MysqlOptions> place;
  std::string id = "default";
  std::string tag = "default";
};

}  // namespace sakia
