// Decides which replication streams there should be, and keeps a job running on each.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "replicate/job.h"

namespace sakia {

// At most two streams run: the one that serves clients and, after some deploys or if its log is lost, one
// that is being built to take over. Any other is retired. Outages are logged and retried for ever.
//
// Any number of processes may run one on the same store. Each follows the newest stored config, so they agree
// on the streams, and the leases decide who runs them.
class Replicator {
 public:
  struct Options {
    // A sync config to deploy first.
    std::optional<std::string> config;
    Applier::Options applier;
  };

  // Runs on threads of its own until destroyed. The references must outlive it.
  Replicator(Store& store, Source& source, Standings& standings, Options options, const Clock& clock);
  ~Replicator();

  // Keeps trying until it is stored, or another is asked for. `config` must compile.
  void RequestDeploy(std::string config);
  // Looks at the store now, which saves a moment after someone else's deploy.
  void Rearrange();

 private:
  struct Worker {
    std::optional<ConfigId> config;  // The newest that it was started for.
    std::stop_source stop;
    bool finished = false;
    std::jthread thread;
  };

  void Supervise(const std::stop_token& stop);
  Status DeployRequested();
  Status Arrange(std::span<const StreamRecord> streams);
  Status Rebuild(const StreamRecord& lost);

  std::set<StreamId> Lost();

  std::vector<StreamId> Workers();
  void StartWorker(const StreamRecord& stream);
  void StopWorker(StreamId stream);
  void Work(StreamId stream, Worker& worker);
  void PauseOlderThan(StreamId stream);

  void EndTakeover(StreamId stream);

  Store& store_;
  Source& source_;
  Standings& standings_;
  const Options options_;
  const Clock& clock_;
  std::mutex mutex_;
  std::optional<std::string> to_deploy_;
  std::condition_variable_any changed_;
  bool rearrange_ = false;
  std::map<StreamId, std::unique_ptr<Worker>> workers_;
  std::optional<StreamId> taking_over_;  // While set, no older stream may run.
  std::set<StreamId> lost_;
  std::atomic<int> losses_ = 0;  // Of streams, since one last served.
  Alerts loss_alerts_;
  std::optional<Time> rebuild_at_;  // The supervisor's alone. Set while the newest stream is lost.

  std::jthread supervisor_;
};

}  // namespace sakia
