// Keeps a stream's feeds in step with the source's catalog, and copies the tables that need it, one at a
// time.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/alerts.h"
#include "replicate/copier.h"
#include "replicate/progress.h"

namespace sakia {

// The catalog is the truth about tables. A first snapshot, a new table, a new definition and any change that
// could make stored rows wrong all come to the same thing: a feed is in kWaiting, and is copied. One thread,
// the job's.
class Backfiller {
 public:
  // What it needs of the job.
  class Host {
   public:
    virtual ~Host() = default;
    virtual Status Flush() = 0;
    // Flushes if the batch has grown large.
    virtual Status MakeRoom() = 0;
    // No checkpoint until the log has passed all that has committed so far.
    virtual Status HoldCheckpoints() = 0;
  };

  // What a job is connected to. All of it outlives the job's other parts.
  struct Context {
    const Deployment& deployment;
    Source& source;
    SourceSession& session;
    LogReader& log;
    Inbox& inbox;
    const Clock& clock;
    bool single_threaded;
  };

  Backfiller(const Context& context, Host& host, Writer& writer, std::vector<TableRecord> stored);

  // The feeds that should apply a change to this table in this transaction. Valid until the next call.
  std::span<Feed* const> Followers(SourceTableId table, uint64_t transaction, const Position& begin);
  bool Knows(SourceTableId table) const { return catalogued_.contains(table); }
  void Recopy(Feed& feed);

  // Reads the catalog, adds and describes feeds, and removes those whose tables are gone, with their rows.
  Status CheckCatalog();
  void RequestCatalogCheck() { catalog_due_ = true; }
  bool catalog_due() const { return catalog_due_; }

  // Applies some of the copied rows that the log, which has reached `reached`, is past, and starts the next
  // copy when one ends. Requires: no feed has incomplete rows.
  Status Advance(const Position& reached);

  // Whether every feed is fully copied and as the catalog has it.
  bool done() const { return !catalog_due_ && next_ == nullptr; }
  // Whether that holds for all but some of a deploy's new feeds.
  bool deploying() const { return !catalog_due_ && next_ != nullptr && next_->deploying(); }

  std::optional<CopyReport> report() const {
    return progress_ ? std::optional(progress_->report()) : std::nullopt;
  }

  // Moves the table records that have changed into `commit`.
  void AddRecords(Commit& commit);

 private:
  Feed& AddFeed(TableRecord record);
  // Sees to it that each definition reading `table` has a feed, and adds those to `present`. If it cannot be
  // copied, only the feeds that need no copy go on.
  Status Describe(const SourceTablePtr& table, std::set<const Feed*>& present);
  Status Drop(Feed& feed);
  void Warn(const Catalog& catalog);
  Feed* ChooseNext();
  Status Start(Feed& feed);
  Status Apply(CopyBatch batch);
  Status Finish(const Status& outcome, bool had_snapshot);
  void StopCopy();

  const Context context_;
  Host& host_;
  Writer& writer_;
  std::multimap<SourceTableId, Feed> feeds_;
  std::vector<Feed*> followers_;
  std::vector<TableId> dropped_;
  std::set<SourceTableId> catalogued_;
  Alerts alerts_;
  bool catalog_due_ = true;
  Feed* next_ = nullptr;  // The one that should be copied now. Outdated while the catalog is due.
  Feed* copying_ = nullptr;
  std::unique_ptr<Copier> copier_;
  uint64_t bytes_waiting_ = 0;  // In the tables after `next_`.
  std::optional<BackfillProgress> progress_;
};

}  // namespace sakia
