// One source table as it feeds some definitions: which version of a row stands, the log's or the copy's.
#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "replicate/row_placer.h"
#include "replicate/writer.h"

namespace sakia {

// A table is copied while the log goes on. That ends in a state that the source had, because:
//
//  1. The feed takes every transaction that commits from `since` on, and the copy sees every one before.
//  2. Copied rows are applied only once the log has passed the snapshot that they came from.
//  3. A row that the log has touched wins over the copy. A deleted one leaves a tombstone for that.
//
// By 1 and 2, a copied row that the log has not touched has not changed since it was read, and is met only
// once. So in a new table it needs no read from the store. Rows carry the backfill's `generation`, which
// tells those written during this backfill from those that a recopy must replace, or sweep away at its end.
//
// A keyless table has no row to win: it is a multiset, read in one snapshot. The caller leaves out the
// transactions that are in that snapshot, and the rest add up with the copy in any order.
class Feed {
 public:
  // Called between pages of a sweep, to flush the writer if it has grown large.
  using MakeRoom = std::function<Status()>;

  // `deployment`, which has some of the record's definitions, and `writer` must outlive it. It takes no rows
  // until it has been described.
  Feed(const Deployment& deployment, Writer& writer, TableRecord record);

  const TableRecord& record() const { return record_; }
  const SourceTablePtr& table() const { return table_; }
  const Deployment::Part& part() const { return part_; }
  bool deploying() const { return part_.deploying; }
  // Whether record() has changed since the last call.
  bool TakeChanged() { return std::exchange(changed_, false); }

  // Goes back to kWaiting if the table is not what it was when its rows were copied.
  void Describe(SourceTablePtr table);
  // Whether a description has replaced another and the rows stood, as when an empty column is added.
  bool adapted() const { return adapted_; }
  // Goes back to kWaiting, in which it ignores the log.
  void Invalidate();

  // ---- The log ----

  // Whether the transaction that begins at `begin` is for this feed to apply.
  bool Follows(const Position& begin) const;
  // Adds the stored rows that Apply would read.
  void ListRows(const LogEvent& change, Arena& arena, std::vector<RowId>& rows) const;
  // An insert, update or delete. `may_be_ahead`: some stored rows were fetched later than this change.
  Status Apply(const LogEvent& change, bool may_be_ahead);

  // Rows that the log did not give whole. The writer must not be flushed while there are any.
  size_t incomplete_rows() const { return incomplete_.size(); }
  // Reads them as they are now. Returns the position that they are as of.
  Result<Position> Fetch(SourceSession& session);

  // ---- Backfills ----

  void BeginBackfill(Position since);
  // The copy stops, and will be opened again.
  void PauseBackfill();
  Status ApplyCopied(std::span<const PlacedRow> rows);
  void SetCursor(std::string cursor) { Edit().cursor = std::move(cursor); }
  // Removes the rows that the backfill did not see. Requires: the writer was just flushed, if
  // record().needs_sweep.
  Status FinishBackfill(const MakeRoom& make_room);
  // Requires: the writer was just flushed.
  Status RemoveAllRows(const MakeRoom& make_room);

 private:
  class FetchSink;

  bool RowsStandUnder(const SourceTable& table, const rules::ColumnsRead& read) const;
  // A row's state, less its places in definitions that are gone: compaction deletes those whole.
  RowState Live(RowState state) const;
  Result<RowState> Find(const RowId& row);
  void CancelFetch(std::string_view source_key);
  Status Insert(const PlacedRow& row);
  Status Delete(std::string_view source_key);
  Status WriteKeyed(const PlacedRow& row);
  Status AddCopies(const PlacedRow& row, int64_t copies);
  // `kept_generation` is zero to keep nothing.
  Status Sweep(uint64_t kept_generation, const MakeRoom& make_room);
  TableRecord& Edit() {
    changed_ = true;
    return record_;
  }
  RowId IdOf(std::string_view stored_key) const { return {record_.id, stored_key}; }

  const Deployment& deployment_;
  Writer& writer_;
  TableRecord record_;
  const Deployment::Part part_;
  bool changed_ = false;
  bool adapted_ = false;
  SourceTablePtr table_;
  std::optional<RowPlacer> placer_;
  Arena scratch_;
  std::set<std::string, std::less<>> incomplete_;  // Source keys.
  // Hashes of every key that is stored other than by the running copy. Nothing when that is not known.
  std::optional<boost::unordered_flat_set<size_t>> touched_;
};

}  // namespace sakia
