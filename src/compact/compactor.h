// Runs compaction: once, at full speed, or continuously and throttled. Each kind has a thread of its own, so
// that one failing or running long never starves another.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "compact/settings.h"
#include "compact/stats.h"
#include "compact/target.h"
#include "store/parameter_indexes.h"

namespace sakia {

struct CompactionReport {
  ParameterStats parameters;
  BucketStats buckets;
  CleanupStats cleanup;

  // A line for each kind in `request`: what it scanned, deleted and freed.
  std::vector<std::string> Describe(const CompactionRequest& request) const;
};

class Compactor {
 public:
  enum class Mode : uint8_t {
    kOnce,        // Everything up to the newest checkpoint, without waiting for schedules.
    kContinuous,  // Until stopped. Failures are logged and retried.
  };

  // Starts at once. The references must outlive it, and destruction stops it at its next batch.
  Compactor(Store& store, const CompactionSettings& settings, CompactionRequest request, Mode mode,
            const Clock& clock);

  // Likewise, for parameter indexes alone.
  Compactor(ForeignStore& store, const CompactionSettings& settings, Mode mode, const Clock& clock);

  // Waits up to `timeout`, or until `stop`. Returns the outcome, the first failure of any kind, if all have
  // ended.
  std::optional<Status> Wait(Duration timeout, const std::stop_token& stop);
  // Returns once every kind has stopped. What was done stays done.
  void Stop();
  // So far.
  CompactionReport report() const;

 private:
  using Target = std::optional<CompactionTarget>;
  // One round of one kind.
  using Task = std::function<Status(const Target& target, const Pace& pace)>;

  // Runs `task` on a new thread. It counts into stats of its own, which each pause copies to that part of the
  // report.
  template <typename Stats>
  void Launch(std::string_view kind, Stats CompactionReport::* part, auto task);
  void LaunchForIndexes(std::function<Result<std::unique_ptr<ParameterIndexes>>(StreamId)> open);
  Status RunRounds(std::string_view kind, const Task& task, const std::function<void()>& publish,
                   const std::stop_token& stop);

  Status CompactBuckets(Store& store, const Target& target, const Pace& pace, BucketStats& stats);

  const std::function<Result<Target>()> latest_target_;
  const CompactionSettings settings_;
  const CompactionRequest request_;
  const Mode mode_;
  const Clock& clock_;

  mutable std::mutex mutex_;
  std::condition_variable_any ended_;
  CompactionReport report_;
  size_t running_ = 0;
  Status outcome_;
  std::vector<std::jthread> threads_;
};

}  // namespace sakia
