#include "replicate/replicator.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

Duration Doubled(Duration first, int times, Duration longest) {
  return std::min<Duration>(first * (int64_t{1} << std::min(times, 20)), longest);
}

// How often the store is checked for streams that other processes have made.
constexpr Duration kSurveyInterval = 1s;

// Whether both call for the same jobs.
bool SameRoles(std::span<const StreamRecord> a, std::span<const StreamRecord> b) {
  const auto role = [](const StreamRecord& s) { return std::tie(s.id, s.active, s.building, s.retired); };
  return std::ranges::equal(a, b, {}, role, role);
}

// Paces the retries of something that keeps failing, and says why without repeating itself.
class Retries {
 public:
  // False if stopped meanwhile.
  bool Wait(const Status& failure, const std::stop_token& stop) {
    if (stop.stop_requested()) return false;
    if (failure.code() == Code::kFenced) return StandBy(failure, stop);
    // Hosts ban clients that keep trying a wrong password.
    const bool needs_operator = failure.code() == Code::kMisconfigured || failure.code() == Code::kCorrupt;
    const Duration delay = needs_operator ? Doubled(500ms, failures_, 60s) : Doubled(50ms, failures_, 2s);
    ++failures_;
    if (IsNews(failure)) LogError("replication is waiting, and will keep trying: {}", failure.message());
    return SleepFor(delay, stop);
  }

  void Reset() { *this = {}; }

 private:
  bool IsNews(const Status& failure) {
    return std::exchange(last_message_, failure.message()) != failure.message();
  }

  bool StandBy(const Status& reason, const std::stop_token& stop) {
    if (IsNews(reason)) LogInfo("standing by: {}", reason.message());
    return SleepFor(500ms, stop);
  }

  int failures_ = 0;
  std::string last_message_;
};

}  // namespace

Replicator::Replicator(Store& store, Source& source, Options options, const Clock& clock)
    : store_(store),
      source_(source),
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
  bool due = true;
  for (Retries retries; !stop.stop_requested();) {
    Result<std::vector<StreamRecord>> streams = ReadStreams(store_);
    due = due || (streams.ok() && !SameRoles(*streams, arranged));
    if (const Status status = streams.ok() && due ? Arrange(*streams, stop) : streams.status();
        !status.ok()) {
      retries.Wait(status, stop);
      continue;
    }
    arranged = *std::move(streams);
    retries.Reset();
    std::unique_lock lock(mutex_);
    due = changed_.wait_for(lock, stop, kSurveyInterval, [&] { return std::exchange(rearrange_, false); });
  }
}

void Replicator::Rearrange() {
  const std::scoped_lock lock(mutex_);
  rearrange_ = true;
  changed_.notify_all();
}

Status Replicator::Arrange(std::span<const StreamRecord> streams, const std::stop_token& stop) {
  for (const StreamId stream : Workers()) {
    const auto found = std::ranges::find(streams, stream, &StreamRecord::id);
    if (found == streams.end() || found->retired) StopWorker(stream);
  }
  const StreamRecord* serving = ServingStream(streams);
  if (serving != nullptr) StartWorker(serving->id);
  SAKIA_ASSIGN(const Target target, ChooseTarget(streams));
  // A stream that has no config yet is another process's deploy, or what a crash has left of one.
  for (const StreamRecord& stream : streams) {
    if (!stream.retired && !stream.active && !stream.building) SAKIA_TRY(Retire(stream));
  }

  // Unwanted streams go first, in case the source has no room for another log.
  Status retired;
  for (const StreamRecord& stream : streams) {
    if ((!stream.active && !stream.building) || &stream == serving || stream.id == target.stream) continue;
    StopWorker(stream.id);
    if (Status status = Retire(stream); !status.ok()) retired = std::move(status);
  }

  if (target.stream) {
    StartWorker(*target.stream);
  } else if (target.config) {
    // A log that was lost during one copy is likely to be lost during the next.
    if (losses_ > 1 && !SleepFor(Doubled(1s, 2 * (losses_ - 2), 1h), stop)) return {};
    SAKIA_ASSIGN(const StreamId created, CreateStream(*target.config));
    LogInfo("replicating the sync config as stream {}{}", Number(created),
            serving != nullptr ? "; the stored one serves until it is ready" : "");
    StartWorker(created);
  }
  if (retired.ok() || !target.stream) to_deploy_.reset();
  return retired;
}

Result<Replicator::Target> Replicator::ChooseTarget(std::span<const StreamRecord> streams) {
  const StreamRecord* serving = ServingStream(streams);
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  Target target{.config = to_deploy_};
  for (const StreamRecord& stream : std::views::reverse(streams)) {
    if (const std::optional<ConfigId> id = stream.building ? stream.building : stream.active) {
      SAKIA_ASSIGN(const ConfigRecord config, snapshot->Config(stream.id, *id));
      if (!target.config) target.config = config.text;
      const std::scoped_lock lock(mutex_);
      if (config.text == target.config && !lost_.contains(stream.id)) return Target{stream.id};
    }
    if (&stream == serving) break;  // An older stream can never take over from it.
  }
  return target;
}

Result<StreamId> Replicator::CreateStream(const std::string& config) {
  SAKIA_ASSIGN(const auto plan, rules::CompilePlan(config, source_.default_schema(), "the sync config"));
  SAKIA_ASSIGN(const StreamId id, store_.CreateStream());
  SAKIA_ASSIGN(const auto lease, Lease::Acquire(store_, id));
  SAKIA_ASSIGN(const OpId number, store_.ReserveOpIds(lease->fence(), 1));
  StreamRecord stored{.id = id};
  const StreamRecord stream{.id = id, .building = ConfigId{Number(number)}};
  SAKIA_TRY(SaveStream(store_, lease->fence(), stored, stream,
                       {Deployment::NewRecord(*stream.building, config, *plan)}));
  return id;
}

Status Replicator::Retire(const StreamRecord& seen) {
  const StreamId stream = seen.id;
  SAKIA_ASSIGN(const auto lease, Lease::Acquire(store_, stream));
  SAKIA_ASSIGN(StreamRecord stored, ReadStream(store_, stream));
  if (stored.retired) return {};
  if (!SameRoles({&stored, 1}, {&seen, 1}))
    return Error(Code::kFenced, "stream {} has moved on", Number(stream));
  if (!stored.log_name.empty()) SAKIA_TRY(source_.DropLog(stored.log_name));
  SAKIA_TRY(SaveStream(store_, lease->fence(), stored, {.id = stream, .retired = true}));
  LogInfo("retired stream {}", Number(stream));
  return {};
}

std::vector<StreamId> Replicator::Workers() {
  const std::scoped_lock lock(mutex_);
  const auto streams = std::views::keys(workers_);
  return {streams.begin(), streams.end()};
}

void Replicator::StartWorker(StreamId stream) {
  const std::scoped_lock lock(mutex_);
  if (lost_.contains(stream) || taking_over_ > stream) return;
  std::unique_ptr<Worker>& worker = workers_[stream];
  if (worker && !worker->finished) return;
  worker = std::make_unique<Worker>();
  worker->thread = std::jthread([this, stream, &self = *worker] { Work(stream, self); });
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

Result<std::vector<std::unique_ptr<Lease>>> Replicator::SeizeOlderThan(StreamId stream) {
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, ReadStreams(store_));
  std::vector<std::unique_ptr<Lease>> leases;
  for (const StreamRecord& older : streams) {
    if (older.id >= stream || (!older.active && !older.building)) continue;
    SAKIA_ASSIGN(leases.emplace_back(), Lease::Acquire(store_, older.id, Claim::kAtOnce));
  }
  return leases;
}

void Replicator::Work(StreamId stream, Worker& worker) {
  const std::stop_token stop = worker.stop.get_token();
  JobOptions options{options_.applier};
  std::vector<std::unique_ptr<Lease>> seized;
  options.applier.before_takeover = [&]() -> Status {
    PauseOlderThan(stream);
    SAKIA_ASSIGN(seized, SeizeOlderThan(stream));
    return {};
  };
  options.on_active = [&] {
    seized.clear();
    LogInfo("stream {} is serving, and following the source", Number(stream));
    losses_ = 0;
    Rearrange();
  };

  Status status;
  for (Retries retries;;) {
    const Time started = clock_.Now();
    status = RunJob(store_, source_, stream, options, clock_, stop);
    seized.clear();
    EndTakeover(stream);
    if (clock_.Now() - started > 30s) retries.Reset();
    if (status.code() == Code::kLost || !retries.Wait(status, stop)) break;
  }

  const std::scoped_lock lock(mutex_);
  if (status.code() == Code::kLost) {
    LogError("stream {} cannot go on, so a new one will copy the source again: {}", Number(stream),
             status.message());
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
