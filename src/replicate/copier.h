// Reads and evaluates one table on a thread of its own, while the job's thread writes. feed.h says how its
// rows and the log's combine.
#pragma once

#include <memory>
#include <stop_token>
#include <thread>

#include "replicate/feed.h"
#include "replicate/inbox.h"

namespace sakia {

class Copier final : private CopySink {
 public:
  // Copies `feed`'s table from its cursor into `inbox`, ending with a batch that says how it went.
  // The arguments but `feed` must outlive it. Errors are as for SourceSession::OpenCopy.
  // With `at_once`, it has finished on return.
  static Result<std::unique_ptr<Copier>> Start(SourceSession& session, const Feed& feed, Inbox& inbox,
                                               bool at_once);
  // Stops the copy, and takes its batches back out of the inbox.
  ~Copier() override;

  // Whether this transaction's changes must be left out because the copy counts them too.
  bool Counts(uint64_t transaction, const Position& begin) const {
    return !keyed_ && copy_->Includes(transaction, begin);
  }

 private:
  Copier(const Feed& feed, Inbox& inbox);

  Status OnSnapshot(const Position& position) override;
  Status OnRow(const Row& row) override;
  Status OnCursor(std::string_view cursor, double fraction_done) override;
  Status Send();
  Status Push(CopyBatch batch);

  Inbox& inbox_;
  const bool keyed_;
  const bool gathers_;
  RowPlacer placer_;
  CopyBatch batch_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();  // Of `batch_`.
  std::stop_source stop_;
  std::unique_ptr<TableCopy> copy_;
  std::jthread thread_;
};

}  // namespace sakia
