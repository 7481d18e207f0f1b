// The store that a config names.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <variant>

#include "postgres/options.h"
#include "store/mongodb/mongodb_store.h"
#include "store/s3/options.h"
#include "store/store.h"

namespace sakia {

struct StorageConfig {
  // Null unless it is the embedded store.
  const std::filesystem::path* folder() const { return std::get_if<std::filesystem::path>(&place); }
  // As the config spells it.
  std::string_view type() const;
  // For messages. It holds no secret.
  std::string Describe() const;

  // Without `set_up`, a store that does not exist yet is an error.
  Result<std::unique_ptr<Store>> Open(bool set_up) const;
  Status Delete() const;

  std::variant<std::filesystem::path, PostgresOptions, MongoOptions> place;
  std::optional<S3Options> objects;

 private:
  Result<std::unique_ptr<Store>> OpenDatabase(bool set_up) const;
};

}  // namespace sakia
