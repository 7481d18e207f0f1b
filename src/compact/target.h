// What compaction may work on.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "store/store.h"

namespace sakia {

// The serving stream, up to one of its checkpoints.
struct CompactionTarget {
  StreamId stream{};
  std::vector<DefinitionRecord> definitions;
  OpId checkpoint{};
};

// With the newest checkpoint. Nothing while no config serves.
Result<std::optional<CompactionTarget>> LatestTarget(Store& store);

// kInvalid if a name is not that of a stored bucket. The result has no repeats.
Result<std::vector<BucketId>> FindBuckets(Store& store, const std::optional<CompactionTarget>& target,
                                          std::span<const std::string> names);

// Remembers when it saw each checkpoint, to give one that is old enough.
class LaggingTarget {
 public:
  explicit LaggingTarget(Duration lag) : lag_(lag) {}

  // `latest`, but with the newest checkpoint that was seen at least the lag ago. Nothing if there is none
  // yet.
  std::optional<CompactionTarget> Follow(CompactionTarget latest, Time now);

 private:
  const Duration lag_;
  StreamId stream_{};
  std::deque<std::pair<Time, OpId>> seen_;
};

}  // namespace sakia
