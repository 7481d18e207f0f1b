#include "cli/start.h"

#include "cli/compact.h"
#include "cli/stop_signal.h"
#include "compact/compactor.h"
#include "replicate/replicator.h"
#include "replicate/write_checkpoints.h"
#include "store/rocksdb/embedded_store.h"
#include "sync/hub.h"

namespace sakia {
namespace {

constexpr Duration kPollInterval = std::chrono::seconds(5);

// Logs its problems. Nothing if any is fatal.
std::optional<std::string> ReadSyncConfig(const SyncConfigSource& from, std::string_view default_schema) {
  Result<std::string> text = from.Read();
  if (!text.ok()) {
    Log(LogLevel::kError, text.status().message());
    return std::nullopt;
  }
  std::vector<rules::Diagnostic> diagnostics;
  const bool valid = rules::Plan::Compile(*text, default_schema, diagnostics) != nullptr;
  for (const auto& [fatal, position, message] : diagnostics) {
    Log(fatal ? LogLevel::kError : LogLevel::kWarning,
        fmt::format("{}:{}:{}: {}", from.name, position.line, position.column, message));
  }
  return valid ? std::optional(*std::move(text)) : std::nullopt;
}

Status Serve(const ServiceConfig& config, Source& source, std::optional<std::string> sync_config,
             const std::stop_token& stop) {
  const Clock& clock = SystemClock();
  SAKIA_ASSIGN(const auto store, OpenEmbeddedStore(config.storage_path, clock));
  Hub hub(*store, {source.default_schema(), config.limits});
  store->Listen(&hub);
  SAKIA_ASSIGN(const auto control, ServeCompaction(config, *store));

  WriteCheckpointIssuer issuer(*store, source);
  const auto issue = std::bind_front(&WriteCheckpointIssuer::Issue, &issuer);
  SAKIA_ASSIGN(const auto server, Server::Start(config.server, hub, issue, clock));
  LogInfo("listening on {} port {}, with data in {}", config.server.host, server->port(),
          config.storage_path.string());

  const Replicator replicator(
      *store, source, {std::move(sync_config), {.catalog_interval = config.heartbeat_interval}}, clock);
  std::optional<Compactor> compactor;
  if (config.compact_continuously) {
    compactor.emplace(*store, config.compaction, CompactionRequest(), Compactor::Mode::kContinuous, clock);
  }

  while (SleepFor(kPollInterval, stop)) hub.OnCheckpoint();
  LogInfo("stopping");
  return {};
}

}  // namespace

int RunStart(const ServiceConfig& config) {
  const std::stop_token stop = StopOnSignal();
  const std::unique_ptr<Source> source = MakePostgresSource(config.postgres);

  std::optional<std::string> sync_config = ReadSyncConfig(config.sync_config, source->default_schema());
  if (!sync_config) {
    if (config.exit_on_error) return kExitBadSyncConfig;
    LogWarning("going on with the last good sync config, if one is stored");
  }

  const Status status = Serve(config, *source, std::move(sync_config), stop);
  if (status.ok()) return 0;
  Log(LogLevel::kError, status.message());
  return kExitStartupError;
}

}  // namespace sakia
