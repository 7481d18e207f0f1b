#include "cli/start.h"

#include <malloc.h>

#include "cli/compact.h"
#include "cli/stop_signal.h"
#include "compact/compactor.h"
#include "replicate/replicator.h"
#include "replicate/write_checkpoints.h"
#include "source/postgres/postgres_source.h"
#include "sync/hub.h"

namespace sakia {
namespace {

constexpr Duration kPollInterval = std::chrono::seconds(2);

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

// Waits for a database that is down, or that another process has yet to set up.
Result<std::unique_ptr<Store>> AwaitStore(const ServiceConfig& config, Roles roles,
                                          const std::stop_token& stop) {
  const bool embedded = config.storage.folder() != nullptr;
  for (std::string last_failure;;) {
    auto store = config.storage.Open(/*set_up=*/embedded || (roles.replicates && config.auto_migrate));
    const Status status = store.status();
    if (embedded || status.code() != Code::kUnavailable) return store;
    if (std::exchange(last_failure, status.message()) != status.message()) {
      LogError("waiting for the storage: {}", status.message());
    }
    if (!SleepFor(std::chrono::milliseconds(500), stop)) return Error(Code::kCancelled, "stopped");
  }
}

// All that serving clients takes. Make it before anything writes to the store, and destroy it after.
class Api {
 public:
  Api(const ServiceConfig& config, Store& store, Source& source)
      : store_(store),
        hub_(store, {source.default_schema(), config.limits}),
        issuer_(std::in_place, store, source) {
    store_.Listen(&hub_);
  }

  ~Api() {
    server_.reset();
    issuer_.reset();
    store_.Listen(nullptr);
  }

  Status Listen(const ServerOptions& options) {
    const auto issue = std::bind_front(&WriteCheckpointIssuer::Issue, &*issuer_);
    SAKIA_ASSIGN(server_, Server::Start(options, hub_, issue, SystemClock()));
    LogInfo("listening on {} port {}", options.host, server_->port());
    return {};
  }

  void Poll() { hub_.OnCheckpoint(); }

 private:
  Store& store_;
  Hub hub_;
  std::optional<WriteCheckpointIssuer> issuer_;
  std::unique_ptr<Server> server_;
};

Status Run(const ServiceConfig& config, Roles roles, Source& source, std::optional<std::string> sync_config,
           const std::stop_token& stop) {
  SAKIA_ASSIGN(const auto store, AwaitStore(config, roles, stop));
  LogInfo("storing data in {}", config.storage.Describe());
  std::optional<Api> api;
  if (roles.serves) SAKIA_TRY(api.emplace(config, *store, source).Listen(config.server));
  SAKIA_ASSIGN(const auto control, ServeCompaction(config, *store));

  std::optional<Compactor> compactor;
  if (roles.replicates && config.compact_continuously) {
    compactor.emplace(*store, config.compaction, CompactionRequest(), Compactor::Mode::kContinuous,
                      SystemClock());
  }
  // Last, so that a stop frees the leases first.
  std::optional<Replicator> replicator;
  if (roles.replicates) {
    const Applier::Options pace{.heartbeat_interval = config.heartbeat_interval,
                                .catalog_interval = config.heartbeat_interval};
    replicator.emplace(*store, source, Replicator::Options{std::move(sync_config), pace}, SystemClock());
  }

  while (SleepFor(kPollInterval, stop)) {
    if (api) api->Poll();
    malloc_trim(0);  // Or the memory of a backfill's batches would stay with the process for good.
  }
  LogInfo("stopping");
  return {};
}

}  // namespace

int RunStart(const ServiceConfig& config, Roles roles) {
  const std::stop_token stop = StopOnSignal();
  const std::unique_ptr<Source> source = MakePostgresSource(config.postgres);

  std::optional<std::string> sync_config;
  if (roles.replicates) sync_config = ReadSyncConfig(config.sync_config, source->default_schema());
  if (roles.replicates && !sync_config) {
    if (config.exit_on_error) return kExitBadSyncConfig;
    LogWarning("going on with the last good sync config, if one is stored");
  }

  const Status status = Run(config, roles, *source, std::move(sync_config), stop);
  if (status.ok() || status.code() == Code::kCancelled) return 0;
  Log(LogLevel::kError, status.message());
  return kExitStartupError;
}

}  // namespace sakia
