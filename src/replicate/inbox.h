// What a job's log reader and copier have ready for its writing thread.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "replicate/row_placer.h"
#include "source/source.h"

namespace sakia {

struct CopyBatch {
  // The rows come from a snapshot at or below this, and wait here until the log has got that far.
  Position position;
  std::vector<PlacedRow> rows;
  std::shared_ptr<const Arena> arena;  // Holds the rows' bytes, and perhaps other batches' too.
  size_t bytes = 0;                    // Its share.

  std::optional<std::string> cursor;  // Set if the copy can resume after these rows.
  double fraction_done = 0;
  std::optional<Status> end;  // Set on the last batch.
};

// Two queues, each bounded in bytes, so that a slow store pauses the source. Safe to share between threads.
class Inbox {
 public:
  // Takes `batch`, unless the queue is still full after `timeout`.
  bool PushLog(LogBatch& batch, Duration timeout, const std::stop_token& stop);
  // The log has ended with this error. It comes out after all that was pushed.
  void FailLog(Status failure);
  // Waits for room. False if stopped.
  bool PushCopy(CopyBatch batch, const std::stop_token& stop);

  // Returns when there is something to take, given that the log has reached `reached`, or after `timeout`.
  void Wait(const Position& reached, Duration timeout, const std::stop_token& stop);
  // All that has arrived.
  Result<std::deque<LogBatch>> TakeLog();
  std::optional<CopyBatch> TakeCopy(const Position& reached);
  void DropCopies();

 private:
  bool HasCopy(const Position& reached) const {
    return !copies_.empty() && copies_.front().position <= reached;
  }

  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::condition_variable_any drained_;
  std::deque<LogBatch> log_;
  size_t log_bytes_ = 0;
  Status log_failure_;
  std::deque<CopyBatch> copies_;
  size_t copy_bytes_ = 0;
};

}  // namespace sakia
