#include "compact/bucket_pass.h"

#include <algorithm>

#include "compact/chunk_cursor.h"
#include "store/chunk.h"

namespace sakia {
namespace {

// Some of the ops that no pass has seen yet.
struct Window {
  OpId after{};
  OpId through{};
  OpId previous_chunk{};         // The last op of the chunk before its first.
  std::vector<OpId> superseded;  // Ascending.
  OpId newest_superseding{};
  uint64_t removes = 0;

  bool Supersedes(const Op& op) const {
    return op.kind == OpKind::kPut && std::ranges::binary_search(superseded, op.id);
  }
};

// Consecutive chunks that are being rewritten.
struct Run {
  OpId after{};
  bool changes_ops = false;
  BucketStats stats;
};

class BucketPass {
 public:
  BucketPass(Store& store, const BucketId& bucket, const BucketUpkeep& upkeep, const PassLimits& limits,
             const SaveEdit& save)
      : store_(store),
        limits_(limits),
        save_(save),
        stored_version_(upkeep.version),
        planned_{{bucket, upkeep}} {
    ++planned_.edit.upkeep.version;
  }

  // `end` is at most the bucket's last op.
  Result<PlannedEdit> CompactThrough(OpId end, std::vector<Chunk> first_chunks) {
    while (upkeep().compacted_through < end) {
      ChunkCursor cursor(store_, planned_.edit.bucket, stored_version_, end, std::exchange(first_chunks, {}));
      SAKIA_TRY(ReadWindow(cursor, end));
      SAKIA_TRY(ClearLeadingRun(cursor));
      SAKIA_TRY(Walk(cursor));
      upkeep().compacted_through = window_.through;
      upkeep().spent_removes += window_.removes;
      if (window_.through < end) SAKIA_TRY(Save());
    }
    return std::move(planned_);
  }

 private:
  BucketUpkeep& upkeep() { return planned_.edit.upkeep; }

  // Opens the chunk in `reader_`, if there is one that begins inside the window.
  Result<const Chunk*> OpenNext(ChunkCursor& cursor, OpId after) {
    if (after >= window_.through) return nullptr;
    SAKIA_ASSIGN(const Chunk* chunk, cursor.Next(after));
    if (chunk == nullptr || chunk->after >= window_.through) return nullptr;
    SAKIA_TRY(reader_.Open(*chunk));
    return chunk;
  }

  Status ReadWindow(ChunkCursor& cursor, OpId end) {
    window_ = {.after = upkeep().compacted_through, .through = end};
    size_t ops = 0;
    for (OpId position = window_.after;;) {
      SAKIA_ASSIGN(const Chunk* chunk, OpenNext(cursor, position));
      if (chunk == nullptr) break;
      if (position == window_.after) window_.previous_chunk = chunk->after;
      for (const Op& op : reader_.ops()) {
        if (op.id <= window_.after || op.id > end) continue;
        ++ops;
        window_.removes += op.kind == OpKind::kRemove ? 1 : 0;
        if (op.supersedes == kNoOp) continue;
        window_.superseded.push_back(op.supersedes);
        window_.newest_superseding = op.id;
      }
      position = chunk->last_op;
      if (ops >= limits_.window_ops) window_.through = std::min(position, end);
    }
    std::ranges::sort(window_.superseded);
    planned_.stats.ops_scanned += ops;
    return {};
  }

  // Opens a run with a CLEAR, if the bucket begins with anything that one can stand for.
  Status ClearLeadingRun(ChunkCursor& cursor) {
    if (window_.superseded.empty()) return {};
    BucketTotals cleared;
    OpId old_clear = kNoOp;
    Run run{.changes_ops = true};
    for (bool whole_chunk = true; whole_chunk;) {
      SAKIA_ASSIGN(const Chunk* chunk, OpenNext(cursor, cleared.last_op));
      if (chunk == nullptr) break;
      cleared = reader_.before();  // Takes in any hollow chunks that were passed over.
      for (const Op& op : reader_.ops()) {
        // A CLEAR that splits a chunk ends short of the window, so that the walk visits the rest of that
        // chunk.
        const bool fits = op.id < window_.through || (op.id == window_.through && op.id == chunk->last_op);
        if (!fits || (op.kind == OpKind::kPut && !window_.Supersedes(op))) break;
        if (op.kind == OpKind::kClear) old_clear = op.id;
        run.stats.rows_dropped += op.kind == OpKind::kPut ? 1 : 0;
        cleared.Add(op);
      }
      whole_chunk = cleared.last_op == chunk->last_op;
      if (whole_chunk) CountReplaced(*chunk, run);
    }
    if (cleared.last_op == old_clear) return {};

    run_ = run;
    writer_.Start({.ops = cleared.ops - 1});
    writer_.Add({cleared.last_op, OpKind::kClear, cleared.checksum});
    return {};
  }

  Status Walk(ChunkCursor& cursor) {
    for (OpId position = run_ ? writer_.totals().last_op : kNoOp;;) {
      SAKIA_ASSIGN(const Chunk* chunk, OpenNextToVisit(cursor, position));
      if (chunk == nullptr) break;
      const bool split_by_clear = run_ && chunk->after < position;
      const bool has_dead =
          std::ranges::any_of(reader_.ops(), [&](const Op& op) { return window_.Supersedes(op); });
      const bool rewrite = split_by_clear || has_dead || reader_.is_small();
      if (!rewrite || chunk->after > position) CloseRun();
      if (rewrite) SAKIA_TRY(Rewrite(*chunk));
      position = chunk->last_op;

      if (planned_.stats.bytes_replaced + (run_ ? run_->stats.bytes_replaced : 0) >= limits_.edit_bytes) {
        CloseRun();
        SAKIA_TRY(Save());
      }
    }
    CloseRun();
    return {};
  }

  Result<const Chunk*> OpenNextToVisit(ChunkCursor& cursor, OpId position) {
    if (run_ && writer_.has_small_tail()) return OpenNext(cursor, position);
    // The chunk before the window is visited too: the last pass may have left it small.
    OpId wanted = window_.previous_chunk;
    if (const auto dead = std::ranges::upper_bound(window_.superseded, position);
        dead != window_.superseded.end()) {
      wanted = std::min(wanted, *dead);
    }
    return OpenNext(cursor, wanted > position ? Before(wanted) : position);
  }

  // Adds the open chunk to the run.
  Status Rewrite(const Chunk& chunk) {
    if (!run_) {
      run_ = Run{.after = chunk.after};
      writer_.Start(reader_.before());
    }
    const OpId done = writer_.totals().last_op;
    const auto keeps_row = [&](const Op& op) {
      return op.id > done && op.has_row() && !window_.Supersedes(op);
    };
    if (std::ranges::any_of(reader_.ops(), keeps_row)) SAKIA_TRY(reader_.LoadRows());

    for (const Op& op : reader_.ops()) {
      if (op.id <= done) continue;
      if (window_.Supersedes(op)) {
        writer_.Add({op.id, OpKind::kMove, op.checksum});
        run_->changes_ops = true;
        ++run_->stats.rows_dropped;
      } else {
        writer_.Add(op);
      }
    }
    SAKIA_CHECK(writer_.totals() == reader_.TotalsThrough(chunk.last_op));
    CountReplaced(chunk, *run_);
    return {};
  }

  static void CountReplaced(const Chunk& chunk, Run& run) {
    ++run.stats.chunks_replaced;
    run.stats.bytes_replaced += chunk.bytes.size();
  }

  void CloseRun() {
    if (!run_) return;
    Run run = *std::exchange(run_, std::nullopt);
    std::vector<Chunk> chunks = writer_.Finish();
    if (!run.changes_ops && chunks.size() >= run.stats.chunks_replaced) return;

    run.stats.chunks_written = chunks.size();
    for (const Chunk& chunk : chunks) run.stats.bytes_written += chunk.bytes.size();
    planned_.stats += run.stats;
    upkeep().moved_ops += run.stats.rows_dropped;
    if (run.changes_ops) upkeep().valid_from = std::max(upkeep().valid_from, window_.newest_superseding);
    const OpId through = chunks.back().last_op;
    planned_.edit.replacements.push_back({run.after, through, std::move(chunks)});
  }

  Status Save() {
    PlannedEdit next{{planned_.edit.bucket, upkeep()}};
    SAKIA_TRY(save_(std::exchange(planned_, std::move(next))));
    stored_version_ = upkeep().version++;
    return {};
  }

  Store& store_;
  const PassLimits limits_;
  const SaveEdit& save_;
  uint64_t stored_version_;
  PlannedEdit planned_;
  Window window_;
  ChunkReader reader_;
  ChunkWriter writer_;
  std::optional<Run> run_;
};

}  // namespace

Result<PlannedEdit> CompactBucket(Store& store, BucketState state, OpId target, const PassLimits& limits,
                                  const SaveEdit& save) {
  auto& [bucket, head, upkeep, first_chunks] = state;
  BucketPass pass(store, bucket, upkeep, limits, save);
  SAKIA_ASSIGN(PlannedEdit last,
               pass.CompactThrough(std::min(target, head.last_op), std::move(first_chunks)));
  // The head was read after the target was stored, so no op lies between the two.
  last.edit.upkeep.compacted_through = std::max(upkeep.compacted_through, target);
  last.edit.upkeep.chunks_seen = head.chunks;
  last.stats.buckets_compacted = 1;
  return last;
}

}  // namespace sakia
