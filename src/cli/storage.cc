#include "cli/storage.h"

#include "store/postgres/postgres_store.h"
#include "store/rocksdb/embedded_store.h"
#include "store/s3/offloading_store.h"

namespace sakia {
namespace {

bool IsMissing(const std::filesystem::path& folder) {
  std::error_code error;
  return !std::filesystem::exists(folder, error) && !error;
}

}  // namespace

std::string_view StorageConfig::type() const {
  if (folder() != nullptr) return "embedded";
  return std::holds_alternative<PostgresOptions>(place) ? "postgresql" : "mongodb";
}

std::string StorageConfig::Describe() const {
  if (folder() != nullptr) return folder()->string();
  return std::holds_alternative<PostgresOptions>(place) ? "Postgres" : "MongoDB";
}

Result<std::unique_ptr<Store>> StorageConfig::Open(bool set_up) const {
  SAKIA_ASSIGN(auto store, OpenDatabase(set_up));
  if (!objects) return store;
  return OffloadToS3(std::move(store), *objects);
}

Result<std::unique_ptr<Store>> StorageConfig::OpenDatabase(bool set_up) const {
  if (const auto* postgres = std::get_if<PostgresOptions>(&place))
    return OpenPostgresStore(*postgres, {set_up});
  if (const auto* mongodb = std::get_if<MongoOptions>(&place)) return OpenMongoStore(*mongodb, {set_up});
  if (!set_up && IsMissing(*folder())) {
    return Error(Code::kMisconfigured,
                 "there is no data folder at {}. Check storage.path, or run `sakia start` first.",
                 Describe());
  }
  return OpenEmbeddedStore(*folder(), SystemClock());
}

Status StorageConfig::Delete() const {
  if (objects) {
    SAKIA_ASSIGN(const auto store, OpenDatabase(/*set_up=*/true));
    SAKIA_TRY(DeleteFromS3(*store, *objects));
  }
  if (const auto* postgres = std::get_if<PostgresOptions>(&place)) return DeletePostgresStore(*postgres);
  if (const auto* mongodb = std::get_if<MongoOptions>(&place)) return DeleteMongoStore(*mongodb);
  return DeleteEmbeddedStore(*folder());
}

}  // namespace sakia
