#include "replicate/replicator.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "base/metrics.h"
#include "replicate/deploy.h"
#include "replicate/takeover.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

Duration Doubled(Duration first, int times, Duration longest) {
  return std::min<Duration>(first * (int64_t{1} << std::min(times, 20)), longest);
}

// How often the store is checked for streams that other processes have made.
constexpr Duration kSurveyInterval = 1s;

// A job that has run this long is past whatever stopped the last one.
constexpr Duration kSettlingTime = 2s;

// Paces the retries of something that keeps failing, and says why without repeating itself.
class Retries {
 public:
  explicit Retries(std::string_view what) : what_(what) {}

  Duration DelayAfter(const Status& failure) {
    if (failure.code() == Code::kStale) {
      if (IsNews(failure)) LogInfo("{} starts again: {}", what_, failure.message());
      return Doubled(1ms, failures_++, 2s);
    }
    if (failure.code() == Code::kFenced) {
      alerts_.Clear();
      if (IsNews(failure)) LogInfo("standing by: {}", failure.message());
      return 500ms;
    }
    Count(Counter::kReplicationErrors);
    alerts_.Set(LogLevel::kError,
                fmt::format("{} is waiting, and will keep trying: {}", what_, failure.message()));
    // Hosts ban clients that keep trying a wrong password.
    const bool needs_operator = failure.code() == Code::kMisconfigured || failure.code() == Code::kCorrupt;
    return needs_operator ? Doubled(500ms, failures_++, 60s) : Doubled(50ms, failures_++, 2s);
  }

  void EndAlert() { alerts_.Clear(); }
  void Reset() {
    EndAlert();
    failures_ = 0;
    last_message_.clear();
  }

 private:
  bool IsNews(const Status& failure) {
    return std::exchange(last_message_, failure.message()) != failure.message();
  }

  std::string_view what_;
  int failures_ = 0;
  std::string last_message_;
  Alerts alerts_;
};

}  // namespace

Replicator::Replicator(Store& store, Source& source, Standings& standings, Options options,
                       const Clock& clock)
    : store_(store),
      source_(source),
      standings_(standings),
      options_(std::move(options)),
      clock_(clock),
      to_deploy_(options_.config),
      supervisor_([this](const std::stop_token& stop) { Supervise(stop); }) {}

Replicator::~Replicator() {
  supervisor_ = {};
  while (!workers_.empty()) StopWorker(workers_.begin()->first);
}

void Replicator::Supervise(const std::stop_token& stop) {
  std::vector<StreamRecord> arranged;
  Retries deploys("the deploy");
  Retries surveys("replication");
  for (bool due = true; !stop.stop_requested();) {
    const Status deployed = DeployRequested();
    Result<std::vector<StreamRecord>> streams = ReadStreams(store_);
    due = due || rebuild_at_ || (streams.ok() && !std::ranges::equal(*streams, arranged, SameRole));
    const Status status = streams.ok() && due ? Arrange(*streams) : streams.status();
    if (stop.stop_requested()) return;

    if (deployed.ok()) deploys.Reset();
    if (status.ok()) {
      arranged = *std::move(streams);
      surveys.Reset();
    }
    Duration wait = deployed.ok() ? kSurveyInterval : deploys.DelayAfter(deployed);
    if (!status.ok()) wait = surveys.DelayAfter(status);
    std::unique_lock lock(mutex_);
    due =
        changed_.wait_for(lock, stop, wait, [&] { return std::exchange(rearrange_, false); }) || !status.ok();
  }
}

void Replicator::RequestDeploy(std::string config) {
  std::unique_lock lock(mutex_);
  to_deploy_ = std::move(config);
  lock.unlock();
  Rearrange();
}

Status Replicator::DeployRequested() {
  std::unique_lock lock(mutex_);
  const std::optional<std::string> config = to_deploy_;
  lock.unlock();
  if (!config) return {};
  SAKIA_TRY(Deploy(store_, source_, *config, Lost()).status());
  lock.lock();
  if (to_deploy_ == config) to_deploy_.reset();
  return {};
}

std::set<StreamId> Replicator::Lost() {
  const std::scoped_lock lock(mutex_);
  return lost_;
}

void Replicator::Rearrange() {
  const std::scoped_lock lock(mutex_);
  rearrange_ = true;
  changed_.notify_all();
}

Status Replicator::Arrange(std::span<const StreamRecord> streams) {
  const StreamRecord* serving = ServingStream(streams);
  const StreamRecord* newest = NewestStream(streams);
  const auto is_wanted = std::bind_front(IsWanted, streams);
  for (const StreamId stream : Workers()) {
    if (!is_wanted(stream)) StopWorker(stream);
  }
  if (serving != nullptr) StartWorker(*serving);

  // Unwanted streams go first, in case the source has no room for another log.
  Status retired = RetireUnwanted(store_, source_, streams);
  if (newest == nullptr) return retired;
  std::unique_lock lock(mutex_);
  if (std::ranges::none_of(lost_, is_wanted)) loss_alerts_.Clear();
  lock.unlock();
  if (Lost().contains(newest->id)) return Rebuild(*newest);
  rebuild_at_.reset();
  StartWorker(*newest);
  return retired;
}

Status Replicator::Rebuild(const StreamRecord& lost) {
  // A log that was lost during one copy is likely to be lost during the next.
  const Time now = clock_.Now();
  if (!rebuild_at_) rebuild_at_ = losses_ > 1 ? now + Doubled(1s, 2 * (losses_ - 2), 1h) : now;
  if (now < *rebuild_at_) return {};
  SAKIA_ASSIGN(const std::vector<ConfigRecord> configs, ReadConfigs(store_, lost));
  SAKIA_TRY(Deploy(store_, source_, configs.back().text, Lost()).status());
  rebuild_at_.reset();
  Rearrange();
  return {};
}

std::vector<StreamId> Replicator::Workers() {
  const std::scoped_lock lock(mutex_);
  const auto streams = std::views::keys(workers_);
  return {streams.begin(), streams.end()};
}

void Replicator::StartWorker(const StreamRecord& stream) {
  std::unique_lock lock(mutex_);
  // A deploy has taken the lease from such a worker's job, which would otherwise be slow to notice.
  if (workers_.contains(stream.id) && workers_[stream.id]->config != stream.newest_config()) {
    lock.unlock();
    StopWorker(stream.id);
    lock.lock();
  }
  if (lost_.contains(stream.id) || taking_over_ > stream.id) return;
  std::unique_ptr<Worker>& worker = workers_[stream.id];
  if (worker && !worker->finished) return;
  worker = std::make_unique<Worker>();
  worker->config = stream.newest_config();
  worker->thread = std::jthread([this, id = stream.id, &self = *worker] { Work(id, self); });
}

void Replicator::StopWorker(StreamId stream) {
  std::unique_lock lock(mutex_);
  const auto found = workers_.find(stream);
  if (found == workers_.end()) return;
  Worker& worker = *found->second;
  worker.stop.request_stop();
  changed_.wait(lock, [&] { return worker.finished; });
  workers_.erase(found);
}

void Replicator::PauseOlderThan(StreamId stream) {
  std::unique_lock lock(mutex_);
  taking_over_ = stream;
  for (const auto& [id, worker] : workers_) {
    if (id < stream) worker->stop.request_stop();
  }
  changed_.wait(lock, [&] {
    return std::ranges::all_of(
        workers_, [&](const auto& entry) { return entry.first >= stream || entry.second->finished; });
  });
}

void Replicator::Work(StreamId stream, Worker& worker) {
  const std::stop_token stop = worker.stop.get_token();
  JobOptions options{options_.applier};
  std::vector<std::unique_ptr<Lease>> seized;
  options.applier.before_takeover = [&]() -> Status {
    PauseOlderThan(stream);
    SAKIA_ASSIGN(seized, FreezeOlderThan(store_, stream));
    return {};
  };
  options.on_active = [&] {
    seized.clear();
    LogInfo("stream {} is serving, and following the source", Number(stream));
    losses_ = 0;
    Rearrange();
  };

  Status status;
  for (Retries retries("replication");;) {
    const Time started = clock_.Now();
    options.on_step = [&, settled = false](Standing standing) mutable {
      standings_.Post(stream, std::move(standing));
      if (settled || clock_.Now() - started < kSettlingTime) return;
      settled = true;
      retries.EndAlert();
    };
    status = RunJob(store_, source_, stream, options, clock_, stop);
    standings_.Withdraw(stream);
    seized.clear();
    EndTakeover(stream);
    if (clock_.Now() - started > 30s) retries.Reset();
    if (status.code() == Code::kLost || stop.stop_requested() || !SleepFor(retries.DelayAfter(status), stop))
      break;
  }

  const std::scoped_lock lock(mutex_);
  if (status.code() == Code::kLost) {
    Count(Counter::kReplicationErrors);
    loss_alerts_.Set(LogLevel::kError,
                     fmt::format("stream {} cannot go on, so a new one will copy the source again: {}",
                                 Number(stream), status.message()));
    lost_.insert(stream);
    ++losses_;
  }
  worker.finished = true;
  rearrange_ = true;
  changed_.notify_all();
}

// If the job failed just short of taking over, the old stream must go on.
void Replicator::EndTakeover(StreamId stream) {
  const std::scoped_lock lock(mutex_);
  if (taking_over_ != stream) return;
  taking_over_.reset();
  rearrange_ = true;
  changed_.notify_all();
}

}  // namespace sakia
