#include "compact/parameter_compactor.h"

#include <algorithm>
#include <map>

#include "compact/lru_cache.h"

namespace sakia {
namespace {

// What one batch of entries makes unnecessary.
struct Garbage {
  std::vector<ParameterId> superseded;
  std::vector<ParameterHistory> histories;  // May be empty in the store.
  std::vector<ParameterId> tombstones;
};

class ParameterPass {
 public:
  ParameterPass(ParameterIndexes& indexes, OpId target, const ParameterOptions& options,
                ParameterStats& stats)
      : indexes_(indexes), target_(target), options_(options), stats_(stats), newest_(options.cache_size) {}

  Status Run(const Clock& clock, const Pace& pace) {
    SAKIA_TRY(Start());
    for (Time saved_at = clock.Now(); Position() < target_;) {
      // Partitions share one stored position, so they advance in lock-step.
      SAKIA_TRY(CompactBatch(*std::ranges::min_element(partitions_, {}, &Partition::done_through)));
      const Status pause = pace();
      if (!pause.ok() || clock.Now() - saved_at >= options_.save_interval) {
        SAKIA_TRY(SavePosition());
        saved_at = clock.Now();
      }
      SAKIA_TRY(pause);
    }
    return SavePosition();
  }

 private:
  struct Partition {
    PartitionId id;
    OpId done_through;
  };

  Status Start() {
    SAKIA_ASSIGN(const std::optional<StreamUpkeep> upkeep, indexes_.Upkeep());
    saved_ = upkeep ? Before(upkeep->compacted_before) : target_;
    if (saved_ >= target_) return {};
    SAKIA_ASSIGN(const std::vector<PartitionId> ids, indexes_.Partitions());
    for (const PartitionId id : ids) partitions_.push_back({id, saved_});
    return {};
  }

  OpId Position() const {
    return partitions_.empty() ? target_
                               : std::ranges::min(partitions_, {}, &Partition::done_through).done_through;
  }

  Status SavePosition() {
    if (Position() <= saved_) return {};
    saved_ = Position();
    return indexes_.RaiseUpkeep({.compacted_before = After(saved_)});
  }

  Status CompactBatch(Partition& partition) {
    SAKIA_ASSIGN(const ParameterIndexes::Page page,
                 indexes_.Scan(partition.id, partition.done_through, target_, options_.batch_size));
    stats_.scanned += page.entries.size();
    const Garbage garbage = FindGarbage(page.entries);

    // A needless fence would cost readers a re-evaluation of all their lookups.
    bool deletes = fenced_ || !garbage.superseded.empty() || !garbage.tombstones.empty();
    if (!deletes && !garbage.histories.empty()) {
      SAKIA_ASSIGN(deletes, indexes_.Has(garbage.histories));
    }
    if (deletes) SAKIA_TRY(Delete(garbage));

    partition.done_through = page.through;
    return {};
  }

  Garbage FindGarbage(std::span<const ParameterChange> entries) {
    Garbage garbage;
    std::map<LookupId, std::map<Digest, OpId>> unknown;
    for (const auto& [id, tombstone, supersedes] : entries) {
      const std::pair pair(id.lookup, id.row);
      if (const std::optional<OpId> previous =
              tombstone ? newest_.Take(pair) : newest_.Exchange(pair, id.op)) {
        garbage.superseded.push_back({id.lookup, id.row, *previous});
      } else if (supersedes) {
        unknown[id.lookup][id.row] = id.op;
      }
      if (tombstone) garbage.tombstones.push_back(id);
    }
    // A range may cover entries of this batch, when the cache forgot them within it.
    const auto in_a_range = [&](const ParameterId& id) {
      const auto rows = unknown.find(id.lookup);
      if (rows == unknown.end()) return false;
      const auto row = rows->second.find(id.row);
      return row != rows->second.end() && id.op < row->second;
    };
    std::erase_if(garbage.superseded, in_a_range);
    std::erase_if(garbage.tombstones, in_a_range);

    for (const auto& [lookup, rows] : unknown) {
      ParameterHistory& history = garbage.histories.emplace_back(ParameterHistory{lookup});
      for (const auto& [row, before] : rows) history.rows.push_back({row, before});
    }
    return garbage;
  }

  Status Delete(const Garbage& garbage) {
    if (!std::exchange(fenced_, true)) {
      SAKIA_TRY(indexes_.RaiseUpkeep({.checkpoint_changes_invalid_before = target_}));
    }
    if (!garbage.histories.empty()) {
      SAKIA_ASSIGN(const uint64_t deleted, indexes_.Delete(garbage.histories));
      stats_.deleted += deleted;
    }
    SAKIA_TRY(DeleteById(garbage.superseded));
    return DeleteById(garbage.tombstones);
  }

  Status DeleteById(std::span<const ParameterId> entries) {
    if (entries.empty()) return {};
    SAKIA_TRY(indexes_.Delete(entries));
    stats_.deleted += entries.size();
    return {};
  }

  ParameterIndexes& indexes_;
  const OpId target_;
  const ParameterOptions options_;
  ParameterStats& stats_;

  std::vector<Partition> partitions_;
  OpId saved_{};
  bool fenced_ = false;
  // The one entry that this pass has left of each pair.
  LruCache<std::pair<LookupId, Digest>, OpId> newest_;
};

}  // namespace

Status CompactParameters(ParameterIndexes& indexes, OpId target, const ParameterOptions& options,
                         const Clock& clock, const Pace& pace, ParameterStats& stats) {
  return ParameterPass(indexes, target, options, stats).Run(clock, pace);
}

}  // namespace sakia
