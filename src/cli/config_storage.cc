#include "cli/config_storage.h"

#include <algorithm>

#include "cli/config_mongodb.h"
#include "cli/config_postgres.h"

namespace sakia {
namespace {

std::filesystem::path ReadEmbedded(const ConfigSection& storage, const std::filesystem::path& folder) {
  if (!storage.Has("type") && storage.Has("uri")) storage.Fail("", "has a `uri` but no `type`");
  storage.Expect({"type", "path", "max_pool_size", "object_storage", "default_storage_version"});
  const std::string path = storage.String("path").value_or("sakia-data");
  if (path.empty()) storage.Fail("path", "is empty. Name a folder");
  return folder / path;
}

PostgresOptions ReadPostgres(const ConfigSection& storage, size_t pool_size) {
  storage.Expect({"type", "uri", "hostname", "port", "database", "username", "password", "sslmode", "cacert",
                  "client_certificate", "client_private_key", "tls_servername", "connect_timeout",
                  "reject_ip_ranges", "max_pool_size", "batch_limits", "object_storage",
                  "default_storage_version"});
  PostgresOptions options = ReadPostgresOptions(storage);
  options.max_idle_connections = pool_size;
  return options;
}

MongoOptions ReadMongo(const ConfigSection& storage) {
  storage.Expect({"type", "uri", "database", "username", "password", "reject_ip_ranges", "max_pool_size",
                  "bulk_read_preference", "clear_batch_throttle_rate", "object_storage",
                  "default_storage_version"});
  MongoOptions options = ReadMongoOptions(storage);
  options.bulk_read_preference =
      storage
          .Choice("bulk_read_preference",
                  {"primary", "primaryPreferred", "secondary", "secondaryPreferred", "nearest"})
          .value_or(options.bulk_read_preference);
  return options;
}

void ReadObjectKeys(const ConfigSection& section, S3Options& options) {
  if (section.Has("access_key_id") || section.Has("secret_access_key")) {
    options.access_key_id = section.String("access_key_id").value_or("");
    options.secret_access_key = section.String("secret_access_key").value_or("");
  } else {
    options.access_key_id = section.Variable("AWS_ACCESS_KEY_ID").value_or("");
    options.secret_access_key = section.Variable("AWS_SECRET_ACCESS_KEY").value_or("");
    options.session_token = section.Variable("AWS_SESSION_TOKEN").value_or("");
  }
  if (options.access_key_id.empty() || options.secret_access_key.empty()) {
    section.Fail(
        "",
        "needs `access_key_id` and `secret_access_key`, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. A "
        "machine's own role is not used");
  }
  // These two go into headers as they are.
  if (!std::ranges::all_of(options.access_key_id + options.session_token,
                           [](char c) { return c > ' ' && c <= '~'; }))
    section.Fail("", "has a space, a line break or other stray text in its access key id or session token");
}

S3Options ReadObjectStorage(const ConfigSection& section) {
  section.Expect({"type", "bucket", "region", "prefix", "endpoint", "force_path_style", "access_key_id",
                  "secret_access_key", "concurrency_limit", "inline_threshold_bytes"});
  if (!section.Has("type")) section.Fail("", "needs `type: s3`");
  section.Choice("type", {"s3"});
  S3Options options;
  options.bucket = section.String("bucket").value_or("");
  if (options.bucket.empty()) section.Fail("", "needs a `bucket`");
  options.region = section.String("region").value_or(section.Variable("AWS_REGION").value_or(options.region));
  if (options.region.empty() || !std::ranges::all_of(options.region, [](uint8_t c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_';
      })) {
    section.Fail("region", "must be like eu-west-1");
  }
  options.prefix = section.String("prefix").value_or("");
  options.endpoint = section.String("endpoint").value_or("");
  options.force_path_style = section.Boolean("force_path_style").value_or(false);
  options.concurrency_limit =
      section.Integer("concurrency_limit", 1, 1000).value_or(options.concurrency_limit);
  options.inline_threshold_bytes =
      section.Integer("inline_threshold_bytes", 0, INT32_MAX).value_or(options.inline_threshold_bytes);
  ReadObjectKeys(section, options);
  return options;
}

}  // namespace

void ReadStorage(const ConfigSection& storage, const std::filesystem::path& folder, ServiceConfig& config) {
  ReadStorageDatabase(storage, folder, config);
  if (const ConfigSection objects = storage.Map("object_storage"); objects.present())
    config.storage.objects = ReadObjectStorage(objects);
}

void ReadStorageDatabase(const ConfigSection& storage, const std::filesystem::path& folder,
                         ServiceConfig& config) {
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
