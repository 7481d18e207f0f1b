// Watches the store and the source from the side, so that any process can say how sync is doing.
#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/alerts.h"
#include "replicate/progress.h"
#include "source/console.h"
#include "store/store.h"

namespace sakia {

struct StreamHealth {
  StreamRecord record;
  std::vector<TableRecord> tables;
  std::optional<Standing> standing;  // If its job runs in this process.
  std::optional<LogHealth> log;

  size_t tables_copied() const {
    return std::ranges::count(tables, BackfillPhase::kDone, &TableRecord::phase);
  }
};

// Buckets in the compaction queue, counted up to kMostCounted.
struct Backlog {
  static constexpr size_t kMostCounted = 10'000;

  size_t queued = 0;
  size_t due = 0;
};

struct HealthSample {
  Time at;
  double lag_seconds = 0;
  double rows_replicated = 0;  // These two are running totals.
  double operations_synced = 0;
  double clients = 0;
  double backlog = 0;
};

struct Health {
  std::vector<StreamHealth> streams;  // Those with a config, ascending.
  Status store;                       // How the last look at each went.
  Status source;
  // The age of the oldest source change that is not served yet. An estimate, from below.
  Duration lag{};
  // When the served checkpoint was last seen to gain ops, and to move at all.
  std::optional<Time> checkpoint_at;
  std::optional<Time> keepalive_at;
  Backlog backlog;
  std::deque<HealthSample> history;  // Oldest first.
};

// It also keeps the gauges up to date. Look runs on one thread; the rest never wait for it.
class Monitor {
 public:
  static constexpr Duration kInterval = std::chrono::seconds(2);

  struct Options {
    Duration heartbeat_interval{};  // As replication has it.
    bool measures_storage = false;
  };

  // The references must outlive it.
  Monitor(Store& store, SourceConsole& source, const Standings& standings, const Options& options,
          const Clock& clock);

  // Call it every kInterval.
  void Look(const std::stop_token& stop);

  Health health() const;
  // Why clients are not getting the source's changes, if that has lasted a heartbeat, and at least 10 s.
  // Replication that is behind but moving is not stuck.
  std::optional<std::string> WhyStuck() const;
  // The process's alerts, and those that follow from the above.
  std::vector<Alert> Problems() const;
  // Sets the gauges that grow with the time alone.
  void UpdateGauges() const;

 private:
  Result<std::vector<StreamHealth>> ReadStreams();
  Result<Backlog> ReadBacklog();
  void MeasureStorage();
  // These require the lock.
  void NoteStreams(std::vector<StreamHealth> streams, Time now);
  void NoteLogs(const LogSurvey& survey, Time now);
  void MeasureLag(Time now);
  void Record(Time now);

  Store& store_;
  SourceConsole& source_;
  const Standings& standings_;
  const Options options_;
  const Clock& clock_;
  const Duration patience_;
  uint64_t looks_ = 0;
  Alerts log_alerts_;

  mutable std::mutex mutex_;
  Health health_;
  Time store_heard_at_;
  Time source_heard_at_;
  Time moved_at_;  // When any stream last made progress.
  Position followed_;
  // Where the source was at earlier looks, as far as that is still ahead of `followed_`.
  std::deque<std::pair<Time, Position>> heads_;
};

}  // namespace sakia
