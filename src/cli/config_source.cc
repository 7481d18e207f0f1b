#include "cli/config_source.h"

#include "cli/config_mongodb.h"
#include "cli/config_mysql.h"
#include "cli/config_postgres.h"

namespace sakia {
namespace {

void ExpectKeys(const ConfigSection& source, ConfigSection::Words own) {
  source.Expect({"type", "id", "tag", "uri", "database", "username", "password", "heartbeat_interval_seconds",
                 "debug_api", "reject_ip_ranges"},
                own);
}

PostgresOptions ReadPostgres(const ConfigSection& source, const std::string& id) {
  ExpectKeys(source, {"hostname", "port", "sslmode", "cacert", "client_certificate", "client_private_key",
                      "tls_servername", "connect_timeout", "slot_name_prefix", "max_pool_size",
                      "snapshot_socket_timeout"});
  PostgresOptions options = ReadPostgresOptions(source);
  options.name = id;
  options.slot_name_prefix = source.String("slot_name_prefix").value_or(options.slot_name_prefix);
  if (options.slot_name_prefix.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") !=
      std::string::npos)
    source.Fail("slot_name_prefix", "may hold only lower-case letters, digits and underscores");
  if (const auto size = source.Integer("max_pool_size", 1, 1000)) options.max_idle_connections = *size;
  return options;
}

MongoSourceOptions ReadMongo(const ConfigSection& source) {
  using PostImages = MongoSourceOptions::PostImages;
  ExpectKeys(source, {"post_images"});
  MongoSourceOptions options{ReadMongoOptions(source)};
  const std::optional<std::string> mode =
      source.Choice("post_images", {"off", "auto_configure", "read_only"});
  if (mode == "auto_configure") options.post_images = PostImages::kAutoConfigure;
  if (mode == "read_only") options.post_images = PostImages::kReadOnly;
  return options;
}

}  // namespace

void ReadSource(const ConfigSection& replication, ServiceConfig& config) {
  replication.Expect({"connections"});
  const std::vector<ConfigSection> connections = replication.Maps("connections");
  if (connections.empty()) return;
  if (connections.size() > 1)
    connections[1].Fail("", "is a second source, and only one is supported. Remove it");

  const ConfigSection& source = connections[0];
  const std::optional<std::string> type =
      source.Choice("type", {"postgresql", "mongodb", "mysql", "mssql", "convex"});
  if (!source.Has("type")) source.Fail("", "needs `type: postgresql`, `mongodb` or `mysql`");
  if (!type) return;
  config.source.id = source.String("id").value_or(config.source.id);
  config.source.tag = source.String("tag").value_or(config.source.tag);
  if (type == "postgresql") {
    config.source.place = ReadPostgres(source, config.source.id);
  } else if (type == "mongodb") {
    config.source.place = ReadMongo(source);
  } else if (type == "mysql") {
    ExpectKeys(source, {"hostname", "port", "sslmode", "cacert", "client_certificate", "client_private_key",
                        "server_id", "binlog_queue_memory_limit"});
    config.source.place = ReadMysqlOptions(source);
  } else {
    source.Fail(
        "type",
        fmt::format("is {}, which is not supported. The source must be postgresql, mongodb or mysql", *type));
  }
  if (const auto seconds = source.Integer("heartbeat_interval_seconds", 1, 3600))
    config.heartbeat_interval = std::chrono::seconds(*seconds);
  config.debug_api = source.Boolean("debug_api").value_or(false);
}

}  // namespace sakia
