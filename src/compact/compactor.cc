#include "compact/compactor.h"

#include <algorithm>
#include <future>

#include "base/alerts.h"
#include "base/human.h"
#include "base/metrics.h"
#include "compact/bucket_queue.h"
#include "compact/cleanup.h"
#include "compact/parameter_compactor.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using Stopwatch = std::chrono::steady_clock;

Status Stopped() { return Error(Code::kCancelled, "compaction was stopped"); }

// Shares the queue with a second thread, as it would with another process.
Status DrainInPair(Store& store, const CompactionTarget& target, const BucketOptions& options,
                   const Pace& pace, BucketStats& stats) {
  const auto drain = [&](const Pace& own_pace, BucketStats& own_stats) {
    return BucketQueue(store, target, options, own_pace, own_stats).Drain(BucketQueue::Take::kUnleased);
  };
  std::atomic<bool> failed = false;
  BucketStats other_stats;
  std::future<Status> other = std::async(
      std::launch::async, [&] { return drain([&] { return failed ? Stopped() : Status(); }, other_stats); });
  Status status = drain(pace, stats);
  while (status.ok() && other.wait_for(100ms) != std::future_status::ready) status = pace();
  failed = !status.ok();
  const Status other_status = other.get();
  stats += other_stats;
  return status.ok() ? other_status : status;
}

Result<std::optional<CompactionTarget>> LatestForeignTarget(ForeignStore& store) {
  SAKIA_ASSIGN(const std::optional<ForeignStore::Serving> serving, store.Latest());
  if (!serving) return std::nullopt;
  return CompactionTarget{.stream = serving->stream, .checkpoint = serving->through};
}

}  // namespace

std::vector<std::string> CompactionReport::Describe(const CompactionRequest& request) const {
  std::vector<std::string> lines;
  if (request.parameter_indexes) {
    lines.push_back(fmt::format("parameter indexes: scanned {} entries, deleted {}", parameters.scanned,
                                parameters.deleted));
  }
  if (request.bucket_data) {
    lines.push_back(fmt::format(
        "bucket data: scanned {} ops in {} buckets, deleted {} superseded rows, rewrote {} "
        "chunks as {}, freed {}",
        buckets.ops_scanned, buckets.buckets_compacted, buckets.rows_dropped, buckets.chunks_replaced,
        buckets.chunks_written,
        HumanSize(buckets.bytes_replaced - std::min(buckets.bytes_replaced, buckets.bytes_written))));
  }
  if (buckets.objects_deleted != 0)
    lines.push_back(fmt::format("object storage: deleted {} objects", buckets.objects_deleted));
  if (cleanup.configs != 0 || cleanup.checkpoint_requests != 0) {
    lines.push_back(
        fmt::format("cleanup: deleted the data of {} old sync configs, and {} expired checkpoint requests",
                    cleanup.configs, cleanup.checkpoint_requests));
  }
  return lines;
}

Compactor::Compactor(Store& store, const CompactionSettings& settings, CompactionRequest request, Mode mode,
                     const Clock& clock)
    : latest_target_([&store] { return LatestTarget(store); }),
      settings_(settings),
      request_(std::move(request)),
      mode_(mode),
      clock_(clock) {
  const std::scoped_lock lock(mutex_);
  if (request_.parameter_indexes)
    LaunchForIndexes([&store](StreamId stream) { return IndexesOf(store, stream); });
  if (request_.bucket_data) {
    Launch("bucket data", &CompactionReport::buckets,
           [this, &store](const Target& target, const Pace& pace, BucketStats& stats) -> Status {
             SAKIA_TRY(CompactBuckets(store, target, pace, stats));
             return target ? store.CollectGarbage(target->stream, stats.objects_deleted) : Status();
           });
  }
  if (!request_.buckets.empty()) return;
  Launch("cleanup", &CompactionReport::cleanup,
         [this, &store](const Target&, const Pace& pace, CleanupStats& stats) {
           return CleanUp(store, settings_.checkpoint_request_retention, pace, stats);
         });
}

Compactor::Compactor(ForeignStore& store, const CompactionSettings& settings, Mode mode, const Clock& clock)
    : latest_target_([&store] { return LatestForeignTarget(store); }),
      settings_(settings),
      mode_(mode),
      clock_(clock) {
  const std::scoped_lock lock(mutex_);
  LaunchForIndexes([&store](StreamId stream) { return store.IndexesOf(stream); });
}

void Compactor::LaunchForIndexes(std::function<Result<std::unique_ptr<ParameterIndexes>>(StreamId)> open) {
  Launch("parameter indexes", &CompactionReport::parameters,
         [this, open = std::move(open)](const Target& target, const Pace& pace,
                                        ParameterStats& stats) -> Status {
           if (!target) return {};
           SAKIA_ASSIGN(const auto indexes, open(target->stream));
           return CompactParameters(*indexes, target->checkpoint, {}, clock_, pace, stats);
         });
}

Status Compactor::CompactBuckets(Store& store, const Target& target, const Pace& pace, BucketStats& stats) {
  using Take = BucketQueue::Take;
  SAKIA_ASSIGN(const std::vector<BucketId> named, FindBuckets(store, target, request_.buckets));
  if (!target) return {};
  const BucketOptions options{.schedule = settings_.schedule};
  BucketQueue queue(store, *target, options, pace, stats);
  if (!named.empty()) return queue.Compact(named);

  SAKIA_TRY(queue.Discover());
  if (mode_ == Mode::kContinuous) return queue.Drain(Take::kDue);
  // Two would only get in each other's way over a few buckets.
  SAKIA_TRY(stats.buckets_seen > 8 * options.lease_batch ? DrainInPair(store, *target, options, pace, stats)
                                                         : queue.Drain(Take::kUnleased));
  return queue.Drain(Take::kAll);
}

template <typename Stats>
void Compactor::Launch(std::string_view kind, Stats CompactionReport::* part, auto task) {
  ++running_;
  threads_.emplace_back([=, this](const std::stop_token& stop) {
    Stats stats;
    const auto run = [&](const Target& target, const Pace& pace) { return task(target, pace, stats); };
    const auto publish = [&] {
      const std::scoped_lock lock(mutex_);
      report_.*part = stats;
    };
    const Status status = RunRounds(kind, run, publish, stop);
    const std::scoped_lock lock(mutex_);
    if (outcome_.ok()) outcome_ = status.WithContext(kind);
    --running_;
    ended_.notify_all();
  });
}

Status Compactor::RunRounds(std::string_view kind, const Task& task, const std::function<void()>& publish,
                            const std::stop_token& stop) {
  const bool continuous = mode_ == Mode::kContinuous;
  Stopwatch::time_point working_since;
  const Pace pace = [&] {
    publish();
    const auto rest = (Stopwatch::now() - working_since) * (continuous ? (1 / settings_.duty_cycle) - 1 : 0);
    const bool go_on = SleepFor(std::chrono::floor<Duration>(rest), stop);
    working_since = Stopwatch::now();
    return go_on ? Status() : Stopped();
  };

  LaggingTarget lagging(continuous ? settings_.lag : Duration::zero());
  const auto round = [&]() -> Status {
    working_since = Stopwatch::now();
    SAKIA_ASSIGN(std::optional<CompactionTarget> target, latest_target_());
    if (target) target = lagging.Follow(*std::move(target), clock_.Now());
    Status status = task(target, pace);
    std::ignore = pace();  // Publishes the totals. A stop no longer matters to this round.
    return status;
  };
  if (!continuous) return round();

  const Duration interval = std::clamp<Duration>(settings_.lag / 4, 100ms, 5s);
  for (Alerts alerts; SleepFor(interval, stop);) {
    const Status status = round();
    if (status.ok() || stop.stop_requested()) {
      alerts.Clear();
      continue;
    }
    Count(Counter::kCompactionErrors);
    alerts.Set(LogLevel::kError,
               fmt::format("compaction ({}) failed, and will keep trying: {}", kind, status.message()));
  }
  return {};
}

std::optional<Status> Compactor::Wait(Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!ended_.wait_for(lock, stop, timeout, [&] { return running_ == 0; })) return std::nullopt;
  return outcome_;
}

void Compactor::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

CompactionReport Compactor::report() const {
  const std::scoped_lock lock(mutex_);
  return report_;
}

}  // namespace sakia
