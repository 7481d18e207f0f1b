#include "replicate/job.h"

#include <algorithm>
#include <mutex>

#include "replicate/takeover.h"

namespace sakia {
namespace {

// Reads the log into the inbox on a thread of its own, so that the source hears from us however long a commit
// takes.
class LogPump {
 public:
  LogPump(LogReader& log, Inbox& inbox, Position durable)
      : log_(log),
        inbox_(inbox),
        durable_(std::move(durable)),
        thread_([this](const std::stop_token& stop) { inbox_.FailLog(Run(stop)); }) {}

  void SetDurable(const Position& position) {
    const std::scoped_lock lock(mutex_);
    durable_ = position;
  }

 private:
  static constexpr size_t kBatchBytes = size_t{1} << 20;
  static constexpr Duration kPatience = std::chrono::milliseconds(500);

  Position Durable() {
    const std::scoped_lock lock(mutex_);
    return durable_;
  }

  Status Run(const std::stop_token& stop) {
    LogBatch batch;
    while (!stop.stop_requested()) {
      if (batch.events.empty()) SAKIA_TRY(log_.Read(batch, kBatchBytes, kPatience));
      if (!batch.events.empty()) inbox_.PushLog(batch, kPatience, stop);
      SAKIA_TRY(log_.Confirm(Durable()));
    }
    return Error(Code::kCancelled, "replication was stopped");
  }

  LogReader& log_;
  Inbox& inbox_;
  std::mutex mutex_;
  Position durable_;
  std::jthread thread_;
};

Status CreateLog(Store& store, const Fence& fence, SourceSession& session, StreamRecord& stored) {
  StreamRecord stream = stored;
  SAKIA_ASSIGN(stream.source_identity, session.Identity());
  SAKIA_ASSIGN(stream.resume.position, session.CreateLog(stream.log_name));
  return SaveStream(store, fence, stored, stream);
}

// After a failover, the log has been found to hold all up to the resume point, but nothing is known beyond.
Status NoteIdentity(SourceSession& session, StreamRecord& stream) {
  SAKIA_ASSIGN(const std::string identity, session.Identity());
  const bool read_ahead = stream.resume.changes > 0 || stream.consistent_from > stream.resume.position;
  if (std::exchange(stream.source_identity, identity) == identity || !read_ahead) return {};
  return Error(Code::kLost, "a failover may have undone changes that were replicated");
}

Status Replicate(Store& store, Source& source, const Fence& fence, const JobOptions& options,
                 const Clock& clock, std::stop_source& stop) {
  SAKIA_ASSIGN(const auto job, Job::Start(store, source, fence, options.applier, clock, stop.get_token()));
  Applier& applier = *job->applier;
  LogPump pump(*job->log, job->inbox, applier.durable());

  Status status;
  for (bool announced = false; status.ok() && !stop.stop_requested(); status = applier.Step()) {
    pump.SetDurable(applier.durable());
    if (options.on_step) options.on_step(applier.standing());
    if (applier.is_active() && !std::exchange(announced, true) && options.on_active) options.on_active();
  }
  stop.request_stop();  // The other threads may be waiting on the source.
  return status.ok() ? Error(Code::kCancelled, "replication was stopped") : status;
}

}  // namespace

Result<std::unique_ptr<Job>> Job::Start(Store& store, Source& source, const Fence& fence,
                                        const Applier::Options& options, const Clock& clock,
                                        const std::stop_token& stop) {
  SAKIA_ASSIGN(StreamRecord stream, ReadStream(store, fence.stream));
  if (!stream.newest_config()) return Error(Code::kFenced, "stream {} has been given up", Number(stream.id));

  auto job = std::make_unique<Job>();
  SAKIA_ASSIGN(const std::vector<ConfigRecord> configs, ReadConfigs(store, stream));
  SAKIA_ASSIGN(job->deployment, Deployment::Load(configs, source.default_schema()));
  SAKIA_ASSIGN(auto snapshot, store.Read());
  SAKIA_ASSIGN(std::vector<TableRecord> tables, snapshot->Tables(stream.id));
  snapshot.reset();

  SAKIA_ASSIGN(job->session, source.Connect(*job->deployment, stop));
  SourceSession& session = *job->session;
  if (stream.resume.position.empty()) SAKIA_TRY(CreateLog(store, fence, session, stream));
  SAKIA_ASSIGN(job->log, session.OpenLog(stream.log_name, stream.source_identity, stream.resume.position));
  SAKIA_TRY(NoteIdentity(session, stream));
  SAKIA_TRY(Thaw(store, source, stream));

  const Backfiller::Context context{*job->deployment,       source, session, *job->log, job->inbox, clock,
                                    options.single_threaded};
  job->applier = std::make_unique<Applier>(context, options, store, fence, stream, std::move(tables), stop);
  SAKIA_TRY(job->applier->Start());
  return job;
}

Status JudgeFailure(Store& store, const Fence& fence, const Status& failure) {
  if (failure.code() == Code::kLost) SAKIA_TRY(store.RenewLease(fence, Lease::kDuration));
  return failure;
}

Status RunJob(Store& store, Source& source, StreamId stream, const JobOptions& options, const Clock& clock,
              const std::stop_token& stop) {
  SAKIA_ASSIGN(const auto lease, Lease::Acquire(store, stream));
  std::stop_source either;
  const std::stop_callback on_stop(stop, [&] { either.request_stop(); });
  const std::stop_callback on_lost(lease->lost(), [&] { either.request_stop(); });
  const Status status = Replicate(store, source, lease->fence(), options, clock, either);
  if (lease->lost().stop_requested()) return Error(Code::kFenced, "another job has taken over");
  return JudgeFailure(store, lease->fence(), status);
}

Result<std::vector<StreamRecord>> ReadStreams(Store& store) {
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  return snapshot->Streams();
}

Result<StreamRecord> ReadStream(Store& store, StreamId stream) {
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, ReadStreams(store));
  const auto found = std::ranges::find(streams, stream, &StreamRecord::id);
  if (found == streams.end()) return Error(Code::kFenced, "stream {} has been deleted", Number(stream));
  return *found;
}

bool SameRole(const StreamRecord& a, const StreamRecord& b) {
  return std::tie(a.id, a.active, a.building, a.retired) == std::tie(b.id, b.active, b.building, b.retired);
}

Result<StreamRecord> ReadUnchanged(Store& store, const StreamRecord& seen) {
  SAKIA_ASSIGN(StreamRecord stream, ReadStream(store, seen.id));
  if (!SameRole(stream, seen)) return Error(Code::kFenced, "stream {} has moved on", Number(seen.id));
  return stream;
}

Result<std::vector<ConfigRecord>> ReadConfigs(Store& store, const StreamRecord& stream) {
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  std::vector<ConfigRecord> configs;
  for (const std::optional<ConfigId>& id : {stream.active, stream.building}) {
    if (!id) continue;
    SAKIA_ASSIGN(configs.emplace_back(), snapshot->Config(stream.id, *id));
  }
  return configs;
}

Status SaveStream(Store& store, const Fence& fence, StreamRecord& stored, const StreamRecord& stream,
                  std::vector<ConfigRecord> configs) {
  SAKIA_TRY(store.Write(fence, {stored.resume, stream, std::move(configs)}));
  stored = stream;
  return {};
}

}  // namespace sakia
