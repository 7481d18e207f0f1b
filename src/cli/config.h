// The service config, in the PowerSync Service's format. It is parsed once, and every command uses the
// result.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/log.h"
#include "base/status.h"
#include "cli/environment.h"
#include "cli/source.h"
#include "cli/storage.h"
#include "compact/settings.h"
#include "rules/resolver.h"
#include "server/server.h"

namespace sakia {

// `sakia start` exits with 0 on a signal, and otherwise with one of these. Other commands fail with 1.
inline constexpr int kExitBadSyncConfig = 1;
inline constexpr int kExitStartupError = 150;

// Where the sync config is. Only commands that replicate read it.
struct SyncConfigSource {
  // kMisconfigured if the file cannot be read, or no sync config was given.
  Result<std::string> Read() const;

  std::string name;                 // What to call it in messages. Empty if there is none.
  std::filesystem::path path;       // Empty unless it is a file.
  std::optional<std::string> text;  // If it was given inline.
};

struct ServiceConfig {
  bool deploys_by_api() const { return sync_config.name.empty(); }
  ServerOptions server;
  rules::Limits limits;
  CompactionSettings compaction;
  bool compact_continuously = true;

  std::optional<uint16_t> metrics_port;
  bool probe_files = true;
  bool probes_open_port = false;  // Even in a process that serves no clients.

  SourceConfig source;
  bool debug_api = false;
  std::chrono::seconds heartbeat_interval{60};
  StorageConfig storage;
  bool auto_migrate = true;

  SyncConfigSource sync_config;
  bool exit_on_error = true;

  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
};

// The command line's say in where the configs are. Empty means not given.
struct ConfigFlags {
  std::string path;
  std::string base64;
  std::string sync_base64;
};

// Finds, reads and checks the service config. An error lists every problem, one a line. Problems and
// `warnings` read "file:line:column: cause and cure", and never quote a value.
Result<ServiceConfig> LoadConfig(const ConfigFlags& flags, const Environment& environment,
                                 std::vector<std::string>& warnings);
// Likewise, but gives what it could make of a file that has `errors`.
Result<ServiceConfig> ReadConfig(const ConfigFlags& flags, const Environment& environment,
                                 std::vector<std::string>& warnings, std::vector<std::string>& errors);

// Only the database of `storage`, and `compaction`, since the rest is another program's business.
Result<ServiceConfig> LoadStorageConfig(const ConfigFlags& flags, const Environment& environment);

Status RequireSource(const ServiceConfig& config);

}  // namespace sakia
