#include "cli/config_storage.h"

#include "cli/config_postgres.h"

namespace sakia {
namespace {

std::filesystem::path ReadEmbedded(const ConfigSection& storage, const std::filesystem::path& folder) {
  if (!storage.Has("type") && storage.Has("uri")) storage.Fail("", "has a `uri` but no `type`");
  storage.Expect({"type", "path", "max_pool_size", "default_storage_version"});
  const std::string path = storage.String("path").value_or("sakia-data");
  if (path.empty()) storage.Fail("path", "is empty. Name a folder");
  return folder / path;
}

PostgresOptions ReadPostgres(const ConfigSection& storage, size_t pool_size) {
  storage.Expect({"type", "uri", "hostname", "port", "database", "username", "password", "sslmode", "cacert",
                  "client_certificate", "client_private_key", "tls_servername", "connect_timeout",
                  "reject_ip_ranges", "max_pool_size", "batch_limits", "default_storage_version"});
  PostgresOptions options = ReadPostgresOptions(storage);
  options.max_idle_connections = pool_size;
  return options;
}

MongoOptions ReadMongo(const ConfigSection& storage) {
  storage.Expect({"type", "uri", "database", "username", "password", "reject_ip_ranges", "max_pool_size",
                  "bulk_read_preference", "clear_batch_throttle_rate", "object_storage",
                  "default_storage_version"});
  if (!storage.Has("uri")) storage.Fail("", "needs a `uri`, such as mongodb://host:27017/database");
  if (storage.Has("object_storage"))
    storage.Warn("object_storage", "is not supported yet, so all data stays in MongoDB");
  const auto text = [&](std::string_view key) { return storage.String(key).value_or(""); };
  const std::optional<std::string> preference = storage.Choice(
      "bulk_read_preference", {"primary", "primaryPreferred", "secondary", "secondaryPreferred", "nearest"});
  return {text("uri"),
          text("database"),
          text("username"),
          text("password"),
          preference.value_or("primary"),
          storage.RejectedRanges("reject_ip_ranges")};
}

}  // namespace

void ReadStorage(const ConfigSection& storage, const std::filesystem::path& folder, ServiceConfig& config) {
  const std::string type = storage.Choice("type", {"embedded", "mongodb", "postgresql"}).value_or("embedded");
  if (type == "embedded") {
    config.storage.place = ReadEmbedded(storage, folder);
    return;
  }
  // A thread that serves clients waits for each read of the store, on a connection of its own.
  const auto pool_size = static_cast<size_t>(storage.Integer("max_pool_size", 1, 1000).value_or(8));
  config.server.threads = pool_size;
  if (type == "postgresql") {
    config.storage.place = ReadPostgres(storage, pool_size);
  } else {
    config.storage.place = ReadMongo(storage);
  }
}

}  // namespace sakia
