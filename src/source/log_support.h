// What the sources' log readers share.
#pragma once

#include <algorithm>
#include <mutex>

#include "base/hash.h"
#include "source/source.h"

namespace sakia {

// For a log that knows a table only by its name.
inline SourceTableId IdOfName(std::string_view schema, std::string_view name) {
  std::string both;
  AppendSized(both, schema);
  return SourceTableId{SecureDigest(both.append(name)).low};
}

// Hands a LogReader's descriptions from any thread to the one that reads.
class PendingDescriptions {
 public:
  void Set(std::span<const SourceTablePtr> tables) {
    const std::scoped_lock lock(mutex_);
    tables_.emplace(tables.begin(), tables.end());
  }

  // Nothing unless they were set since the last call.
  std::optional<std::vector<SourceTablePtr>> Take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(tables_, std::nullopt);
  }

 private:
  std::mutex mutex_;
  std::optional<std::vector<SourceTablePtr>> tables_;
};

inline std::span<const SourceTableId> CopyIds(std::span<const SourceTableId> ids, Arena& arena) {
  if (ids.empty()) return {};
  const std::span<SourceTableId> copy = arena.Array<SourceTableId>(ids.size());
  std::ranges::copy(ids, copy.begin());
  return copy;
}

}  // namespace sakia
