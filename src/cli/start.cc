#include "cli/start.h"

#include <malloc.h>

#include <condition_variable>

#include "admin/status_report.h"
#include "cli/endpoints.h"
#include "cli/stop_signal.h"
#include "cli/store_command.h"
#include "compact/compactor.h"
#include "replicate/replicator.h"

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
    if ((embedded && !config.storage.objects) || status.code() != Code::kUnavailable) return store;
    if (std::exchange(last_failure, status.message()) != status.message()) {
      LogError("waiting for the storage: {}", status.message());
    }
    if (!SleepFor(std::chrono::milliseconds(500), stop)) return Error(Code::kCancelled, "stopped");
  }
}

// Wakes the main thread for work that others bring about.
class Chores {
 public:
  enum Kind : uint8_t { kReload = 1, kRearrange = 2 };

  void Add(Kind kind) {
    const std::scoped_lock lock(mutex_);
    due_ |= kind;
    added_.notify_one();
  }

  // The kinds that are due, if any comes within `timeout`.
  int Take(Duration timeout, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    added_.wait_for(lock, stop, timeout, [&] { return due_ != 0; });
    return std::exchange(due_, 0);
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any added_;
  int due_ = 0;
};

// For work that may wait on a database, which the main thread must not: it shows that the process is alive.
std::jthread Repeat(Duration interval, std::function<void(const std::stop_token&)> work) {
  return std::jthread([interval, work = std::move(work)](const std::stop_token& stop) {
    do {
      work(stop);
    } while (SleepFor(interval, stop));
  });
}

void Reload(const ServiceConfig& config, const Source& source, Replicator& replicator) {
  LogInfo("reading the sync config again");
  if (std::optional<std::string> text = ReadSyncConfig(config.sync_config, source.default_schema())) {
    replicator.RequestDeploy(*std::move(text));
  } else {
    LogWarning("going on with the last good sync config");
  }
}

Status Run(const ServiceConfig& config, Roles roles, Source& source, std::optional<std::string> sync_config,
           Chores& chores, const std::stop_token& stop) {
  SAKIA_ASSIGN(const auto store, AwaitStore(config, roles, stop));
  LogInfo("storing data in {}", config.storage.Describe());
  SAKIA_ASSIGN(const auto console, config.source.OpenConsole());
  Standings standings;
  Monitor monitor(*store, *console, standings, {config.heartbeat_interval, roles.replicates}, SystemClock());
  Probes probes(monitor, config.probe_files ? ".probes" : "", SystemClock());
  Endpoints endpoints({config, *store, source, *console, monitor, probes}, roles.serves,
                      [&chores] { chores.Add(Chores::kRearrange); });
  SAKIA_TRY(endpoints.Listen());
  SAKIA_ASSIGN(const auto control, ServeCommands(config, *store, [&] {
                 return StatusJson(monitor, *console, config.storage.Describe(), /*in_server=*/true);
               }));
  const std::jthread poller = Repeat(kPollInterval, [&](const std::stop_token&) { endpoints.Poll(); });
  const std::jthread watcher = Repeat(Monitor::kInterval, std::bind_front(&Monitor::Look, &monitor));

  std::optional<Compactor> compactor;
  if (roles.replicates && config.compact_continuously) {
    compactor.emplace(*store, config.compaction, CompactionRequest(), Compactor::Mode::kContinuous,
                      SystemClock());
  }
  // Last, so that a stop frees the leases first.
  std::optional<Replicator> replicator;
  if (roles.replicates && config.source.exists()) {
    // RocksDB needs memory of its own, and a database is dearer to write each bucket to.
    const Applier::Options pace{
        .max_batch_bytes = size_t{config.storage.folder() != nullptr ? 44U : 64U} << 20,
        .heartbeat_interval = config.heartbeat_interval,
        .catalog_interval = config.heartbeat_interval};
    replicator.emplace(*store, source, standings, Replicator::Options{std::move(sync_config), pace},
                       SystemClock());
  }

  for (int due = 0; !stop.stop_requested(); due = chores.Take(kPollInterval, stop)) {
    if (replicator && (due & Chores::kReload) != 0) Reload(config, source, *replicator);
    if (replicator && (due & Chores::kRearrange) != 0) replicator->Rearrange();
    probes.Touch();
    malloc_trim(0);  // Or the memory of a backfill's batches would stay with the process for good.
  }
  LogInfo("stopping");
  return {};
}

int ExitCodeOf(const Status& status) {
  if (status.ok() || status.code() == Code::kCancelled) return 0;
  Log(LogLevel::kError, status.message());
  return kExitStartupError;
}

}  // namespace

int RunStart(const ServiceConfig& config, Roles roles) {
  // Left to adapt, these let each thread keep the most that it ever held of a batch.
  mallopt(M_MMAP_THRESHOLD, 512 << 10);  // NOLINT(concurrency-mt-unsafe): there is no other thread yet.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);   // NOLINT(concurrency-mt-unsafe)
  const auto chores = std::make_shared<Chores>();
  const std::stop_token stop = StopOnSignal([chores] { chores->Add(Chores::kReload); });
  const Result<std::unique_ptr<Source>> opened = config.source.Open();
  if (!opened.ok()) return ExitCodeOf(opened.status());
  const std::unique_ptr<Source>& source = *opened;

  std::optional<std::string> sync_config;
  if (const Status status = RequireSource(config); !status.ok()) Log(LogLevel::kError, status.message());
  if (roles.replicates && config.deploys_by_api()) {
    Log(config.server.admin_tokens.empty() ? LogLevel::kWarning : LogLevel::kInfo,
        "`sync_config.path` names no sync config, so the one that was last deployed is used, if any");
  } else if (roles.replicates) {
    sync_config = ReadSyncConfig(config.sync_config, source->default_schema());
    if (!sync_config && config.exit_on_error) return kExitBadSyncConfig;
    if (!sync_config) LogWarning("going on with the last good sync config, if one is stored");
  }

  return ExitCodeOf(Run(config, roles, *source, std::move(sync_config), *chores, stop));
}

}  // namespace sakia
