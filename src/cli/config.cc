#include "cli/config.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/yaml.h"
#include "cli/config_auth.h"
#include "cli/config_section.h"
#include "cli/config_source.h"
#include "cli/config_storage.h"
#include "postgres/endpoint.h"

namespace sakia {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestCount = 1'000'000'000;

// A flag overrides only its own variable. Empty if neither is set.
std::string FlagOrVariable(const std::string& flag, const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return !flag.empty() || found == environment.end() ? flag : found->second;
}

Result<std::string> DecodeConfig(std::string base64, std::string_view origin) {
  std::erase(base64, ' ');  // What an unquoted $(base64 FILE) makes of line breaks.
  std::optional<std::string> text = FromBase64(base64);
  if (!text) return Error(Code::kMisconfigured, "{} is not base64. Make it with `base64 -w0 FILE`", origin);
  return *std::move(text);
}

void ReadSyncConfig(const ConfigSection& root, const fs::path& folder, std::string_view file,
                    ServiceConfig& config) {
  if (root.Has("sync_config") && root.Has("sync_rules")) {
    root.Fail("sync_rules", "is the older name of `sync_config`. Keep one of them");
  }
  const std::string_view key = root.Has("sync_rules") ? "sync_rules" : "sync_config";
  const ConfigSection section = root.Map(key);
  section.Expect({"path", "content", "exit_on_error"});
  config.exit_on_error = section.Boolean("exit_on_error").value_or(true);
  if (const std::optional<std::string> path = section.String("path"); path && !path->empty()) {
    config.sync_config = {.name = (folder / *path).string(), .path = folder / *path};
  } else if (std::optional<std::string> text = section.String("content")) {
    config.sync_config = {.name = fmt::format("{} ({}.content)", file, key), .text = std::move(text)};
  }
}

void ReadApi(const ConfigSection& api, ServiceConfig& config) {
  api.Expect({"parameters", "tokens"});
  config.server.admin_tokens = api.Strings("tokens");
  std::erase(config.server.admin_tokens, "");
  const ConfigSection limits = api.Map("parameters");
  limits.Expect({"max_concurrent_connections", "max_buckets_per_connection", "max_parameter_query_results",
                 "checkpoint_request_retention_minutes", "max_data_fetch_concurrency",
                 "bucket_count_cache_ttl_minutes"});
  const auto read = [&]<typename T>(std::string_view key, T& setting) {
    if (const std::optional<int64_t> count = limits.Integer(key, 1, kLargestCount)) setting = T(*count);
  };
  read("max_concurrent_connections", config.server.max_connections);
  read("max_buckets_per_connection", config.limits.max_buckets);
  read("max_parameter_query_results", config.limits.max_lookup_results);
  if (const auto minutes = limits.Integer("checkpoint_request_retention_minutes", 1, kLargestCount)) {
    config.compaction.checkpoint_request_retention = std::chrono::minutes(*minutes);
  }
}

void ReadCompaction(const ConfigSection& section, ServiceConfig& config) {
  section.Expect({"enabled", "lag_seconds", "min_wait_seconds", "max_wait_seconds", "duty_percent"});
  config.compact_continuously = section.Boolean("enabled").value_or(true);
  CompactionSettings& settings = config.compaction;
  const auto read = [&](std::string_view key, Duration& setting) {
    if (const auto seconds = section.Integer(key, 0, kLargestCount)) setting = std::chrono::seconds(*seconds);
  };
  read("lag_seconds", settings.lag);
  read("min_wait_seconds", settings.schedule.min_wait);
  read("max_wait_seconds", settings.schedule.max_wait);
  if (settings.schedule.max_wait < settings.schedule.min_wait) {
    section.Fail("", "has `max_wait_seconds` below `min_wait_seconds`. Set both, with the minimum the lower");
  }
  if (const auto percent = section.Integer("duty_percent", 1, 100)) {
    settings.duty_cycle = static_cast<double>(*percent) / 100;
  }
}

void ReadLogging(const ConfigSection& system, ConfigFile& file, ServiceConfig& config) {
  system.Expect({"logging"});
  const ConfigSection logging = system.Map("logging");
  logging.Expect({"level", "format"});
  const auto choose = [&](std::string_view key, std::string_view variable, ConfigSection::Words choices) {
    std::string chosen = FlagOrVariable("", file.environment, variable);
    if (chosen.empty()) return logging.Choice(key, choices).value_or("");
    if (std::ranges::find(choices, chosen) == choices.end()) {
      file.errors.push_back(fmt::format("{} must be one of: {}", variable, fmt::join(choices, ", ")));
    }
    return chosen;
  };
  const std::string level =
      choose("level", "PS_LOG_LEVEL", {"error", "warn", "info", "http", "verbose", "debug", "silly"});
  if (level == "error") config.log_level = LogLevel::kError;
  if (level == "warn") config.log_level = LogLevel::kWarning;
  if (level == "verbose" || level == "debug" || level == "silly") config.log_level = LogLevel::kDebug;
  const std::string format = choose("format", "PS_LOG_FORMAT", {"text", "json"});
  if (format == "json" ||
      (format.empty() && FlagOrVariable("", file.environment, "NODE_ENV") == "production")) {
    config.log_format = LogFormat::kJson;
  }
}

void ReadMonitoring(const ConfigSection& root, ServiceConfig& config) {
  // Sakia sends no telemetry, whatever the first two say.
  const ConfigSection telemetry = root.Map("telemetry");
  telemetry.Expect({"disable_telemetry_sharing", "internal_service_endpoint", "prometheus_port"});
  config.metrics_port = telemetry.Integer("prometheus_port", 0, 65'535);

  const ConfigSection healthcheck = root.Map("healthcheck");
  healthcheck.Expect({"probes"});
  const ConfigSection probes = healthcheck.Map("probes");
  probes.Expect({"use_http", "use_filesystem", "use_legacy"});
  const bool legacy = probes.Boolean("use_legacy").value_or(!probes.present());
  config.probe_files = probes.Boolean("use_filesystem").value_or(false) || legacy;
  config.probes_open_port = probes.Boolean("use_http").value_or(false);
}

struct ConfigText {
  std::string name;
  fs::path folder;
  std::string text;
};

Result<ConfigText> FindConfig(const ConfigFlags& flags, const Environment& environment) {
  const std::string base64 = FlagOrVariable(flags.base64, environment, "POWERSYNC_CONFIG_B64");
  const fs::path path = FlagOrVariable(flags.path, environment, "POWERSYNC_CONFIG_PATH");
  std::string name = path.empty() ? "powersync.yaml" : path.string();
  if (!base64.empty()) name = flags.base64.empty() ? "POWERSYNC_CONFIG_B64" : "--config-base64";
  Result<std::string> text = base64.empty() ? ReadSmallFile(name) : DecodeConfig(base64, name);
  if (!text.ok() && base64.empty()) {
    return Error(Code::kMisconfigured, "{}. Name the service config with -c FILE", text.status().message());
  }
  SAKIA_TRY(text.status());
  return ConfigText{name, path.parent_path(), *std::move(text)};
}

Status Refusal(const std::vector<std::string>& errors) {
  return Error(Code::kMisconfigured, "{}", fmt::join(errors, "\n"));
}

// Relative paths start at `folder`.
Result<ServiceConfig> ParseConfig(std::string_view text, const fs::path& folder, ConfigFile& file) {
  SAKIA_ASSIGN(const Yaml document, Yaml::Parse(text, file.name));
  const ConfigSection root(file, document);
  root.Expect({"$schema", "host", "port", "replication", "storage", "sync_config", "sync_rules",
               "client_auth", "api", "compaction", "system", "telemetry", "healthcheck", "migrations",
               "metadata", "parameters"});
  ServiceConfig config;
  config.server.host = root.String("host").value_or(config.server.host);
  if (config.server.host.empty()) root.Fail("host", "is empty. Use 127.0.0.1, or 0.0.0.0 for every address");
  config.server.port = static_cast<uint16_t>(root.Integer("port", 0, 65'535).value_or(config.server.port));
  ReadSource(root.Map("replication"), config);
  ReadStorage(root.Map("storage"), folder, config);
  const ConfigSection migrations = root.Map("migrations");
  migrations.Expect({"disable_auto_migration"});
  config.auto_migrate = !migrations.Boolean("disable_auto_migration").value_or(false);
  ReadSyncConfig(root, folder, file.name, config);
  const PostgresOptions* postgres = config.source.postgres();
  config.server.auth = ReadAuth(root.Map("client_auth"), postgres == nullptr ? "" : postgres->host);
  ReadApi(root.Map("api"), config);
  ReadCompaction(root.Map("compaction"), config);
  ReadLogging(root.Map("system"), file, config);
  ReadMonitoring(root, config);
  return config;
}

}  // namespace

Result<std::string> SyncConfigSource::Read() const {
  if (text) return *text;
  if (path.empty()) {
    return Error(Code::kMisconfigured, "there is no sync config. Name its file in `sync_config.path`");
  }
  Result<std::string> content = ReadSmallFile(path);
  if (content.ok()) return content;
  return Error(Code::kMisconfigured, "{}. Check `sync_config.path`, which is relative to the config file",
               content.status().message());
}

Result<ServiceConfig> LoadConfig(const ConfigFlags& flags, const Environment& environment,
                                 std::vector<std::string>& warnings) {
  std::vector<std::string> errors;
  Result<ServiceConfig> config = ReadConfig(flags, environment, warnings, errors);
  if (!errors.empty()) return Refusal(errors);
  return config;
}

Result<ServiceConfig> LoadStorageConfig(const ConfigFlags& flags, const Environment& environment) {
  SAKIA_ASSIGN(const ConfigText found, FindConfig(flags, environment));
  SAKIA_ASSIGN(const Yaml document, Yaml::Parse(found.text, found.name));
  std::vector<std::string> warnings;
  ConfigFile file{found.name, environment, warnings};
  const ConfigSection root(file, document);
  ServiceConfig config;
  ReadStorageDatabase(root.Map("storage"), found.folder, config);
  ReadCompaction(root.Map("compaction"), config);
  if (!file.errors.empty()) return Refusal(file.errors);
  return config;
}

Status RequireSource(const ServiceConfig& config) {
  return config.source.exists() ? Status() : postgres::NoSource();
}

Result<ServiceConfig> ReadConfig(const ConfigFlags& flags, const Environment& environment,
                                 std::vector<std::string>& warnings, std::vector<std::string>& errors) {
  SAKIA_ASSIGN(const ConfigText found, FindConfig(flags, environment));
  ConfigFile file{found.name, environment, warnings};
  SAKIA_ASSIGN(ServiceConfig config, ParseConfig(found.text, found.folder, file));
  errors = std::move(file.errors);

  for (const char* variable : {"POWERSYNC_SYNC_CONFIG_B64", "POWERSYNC_SYNC_RULES_B64"}) {
    const std::string sync_base64 = FlagOrVariable(flags.sync_base64, environment, variable);
    if (sync_base64.empty()) continue;
    config.sync_config = {.name = flags.sync_base64.empty() ? variable : "--sync-base64"};
    SAKIA_ASSIGN(config.sync_config.text, DecodeConfig(sync_base64, config.sync_config.name));
    break;
  }
  return config;
}

}  // namespace sakia
