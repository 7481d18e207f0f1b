// Applies one stream's log and copies, and decides when to commit and where checkpoints fall.
#pragma once

#include <functional>
#include <map>
#include <stop_token>
#include <vector>

#include "replicate/backfiller.h"

namespace sakia {

// A step takes all that has arrived, and commits if that gave clients something new. Under load more arrives
// during each commit, so batches grow by themselves. One thread; after an error it is finished.
class Applier final : private Backfiller::Host {
 public:
  struct Options {
    // A commit is made once the batch holds this much, even inside a source transaction.
    size_t max_batch_bytes = size_t{64} << 20;
    // Work that no client is waiting for is stored this often.
    Duration idle_commit_interval = std::chrono::seconds(2);
    // A position that has only moved past other tables' changes is stored this often, so that the source can
    // drop its log. Not sooner, because those changes may be our own commits.
    Duration heartbeat_interval = std::chrono::seconds(60);
    // Dropping or renaming a table leaves no trace in the log, so the catalog is also read this often.
    Duration catalog_interval = std::chrono::seconds(60);
    // Called once, when a stream's first config is ready to serve. It returns once no older stream can
    // make another checkpoint; ours then starts from later still, so that clients never go back in time.
    std::function<Status()> before_takeover;
    // Makes a run repeatable: copies and commits are made by the caller of Step, which never rests. Only for
    // tables that fit in the inbox.
    bool single_threaded = false;
  };

  // `stream` and `tables` were read under `fence`. `stop` cuts long sweeps short.
  Applier(const Backfiller::Context& context, Options options, Store& store, const Fence& fence,
          StreamRecord stream, std::vector<TableRecord> tables, std::stop_token stop);

  // Call once, before the log is read.
  Status Start();
  // Waits briefly for work, and does it. kStale: the configs or tables have changed, so start a new job.
  Status Step();

  // These are for between steps.
  const Position& durable() const { return writer_.durable().position; }
  bool is_active() const { return sent_.active.has_value(); }
  Standing standing() const { return {stream_.checkpoint.position, backfiller_.report()}; }

 private:
  Status Flush() override;
  Status MakeRoom() override;
  Status HoldCheckpoints() override;

  // For work that no client is waiting for.
  Status FlushAside();
  Result<Commit> TakeCommit();
  Status Prefetch(const LogBatch& batch);
  Status Apply(const LogEvent& event);
  Status ApplyChange(const LogEvent& change);
  Status ApplyUnfitting(const LogEvent& change);
  void Invalidate(SourceTableId table);
  Status Truncate(Feed& feed);
  Status Settle();
  Status CheckCatalog();
  Status CopySome();
  Status CommitIfDue();
  void ReadSourceAfterThisTransaction();
  Status AwaitTransactions();
  Status FetchIncompleteRows();
  Status OfferCheckpoint();

  // Also true after a restart, until the log has replayed the transaction that a commit fell in.
  bool in_transaction() const { return !stream_.resume.transaction.empty(); }

  const Backfiller::Context context_;
  const Options options_;
  const Duration position_interval_;  // How often a position that has only moved is stored.
  const std::stop_token stop_;
  StreamRecord sent_;    // As the last commit had it.
  StreamRecord stream_;  // As the next commit will store it.
  Writer writer_;
  Backfiller backfiller_;

  uint64_t transaction_ = 0;
  uint64_t changes_seen_ = 0;               // In that transaction.
  bool changed_feeds_ = false;              // Likewise.
  std::optional<PreciseTime> source_time_;  // For the next commit.
  // The log can show a commit before other sessions can see it. These must be visible before we read the
  // source.
  std::vector<uint64_t> awaited_;
  std::map<TableId, Feed*> incomplete_;

  bool marked_ = false;  // Someone is waiting for the next checkpoint, even one with no new ops.
  bool commit_due_ = false;
  bool has_work_to_store_ = false;
  bool taking_over_ = false;
  Time last_commit_;
  Time last_catalog_check_;
  Time last_change_;
  std::chrono::steady_clock::time_point copy_rests_until_;
  size_t transactions_ = 0;  // That changed a feed, since the last commit.
  Duration gather_for_{};    // Before the next step.
};

}  // namespace sakia
