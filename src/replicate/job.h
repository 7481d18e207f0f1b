// One run of one replication stream, from taking its lease to the first error.
#pragma once

#include <functional>
#include <stop_token>

#include "replicate/applier.h"

namespace sakia {

struct JobOptions {
  Applier::Options applier;
  // Called when the stream's config has begun to serve, and when a job starts on one that does.
  std::function<void()> on_active;
  // Called after each step, so at least every second or so.
  std::function<void(Standing)> on_step;
};

// A job's parts, connected. Whoever has it moves `log` into `inbox`, and steps `applier`.
struct Job {
  // Errors are as for RunJob. The references must outlive it.
  static Result<std::unique_ptr<Job>> Start(Store& store, Source& source, const Fence& fence,
                                            const Applier::Options& options, const Clock& clock,
                                            const std::stop_token& stop);

  std::unique_ptr<Deployment> deployment;
  std::unique_ptr<SourceSession> session;
  std::unique_ptr<LogReader> log;
  Inbox inbox;
  std::unique_ptr<Applier> applier;
};

// What to make of the error that ended a job. To one that was paused past its lease the log may look lost,
// only because its successor has moved it on.
Status JudgeFailure(Store& store, const Fence& fence, const Status& failure);

// Never returns OK. Whatever the error, the store holds a state from which another run can go on.
//
// kCancelled: `stop` was requested.
// kFenced:    another job has the stream.
// kStale:     its configs or tables have changed. Run another at once.
// kLost:      the stream can never move again, and a new one must replace it.
Status RunJob(Store& store, Source& source, StreamId stream, const JobOptions& options, const Clock& clock,
              const std::stop_token& stop);

Result<std::vector<StreamRecord>> ReadStreams(Store& store);
// The stream's record as stored. kFenced if it is gone.
Result<StreamRecord> ReadStream(Store& store, StreamId stream);

// Whether both call for the same job.
bool SameRole(const StreamRecord& a, const StreamRecord& b);
// As ReadStream, but kFenced unless it still has the role that it had.
Result<StreamRecord> ReadUnchanged(Store& store, const StreamRecord& seen);
// Its active config and then the one that it is building, as far as it has them.
Result<std::vector<ConfigRecord>> ReadConfigs(Store& store, const StreamRecord& stream);

// Stores `stream`, with any new configs, in place of the record `stored`, which it then updates.
Status SaveStream(Store& store, const Fence& fence, StreamRecord& stored, const StreamRecord& stream,
                  std::vector<ConfigRecord> configs = {});

}  // namespace sakia
