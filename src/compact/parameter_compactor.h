// Deletes the parameter entries that no checkpoint from a target on can need.
//
// For each (lookup, source row) only the newest entry is needed, and none if that is a tombstone. A pass
// reads just the entries written since the last one, in op id order, and deletes what each supersedes. It
// assumes nothing of a store's deletes, neither atomicity nor order, and stays right by two rules:
//
//   - The fence goes first. Before the first delete, `checkpoint_changes_invalid_before` rises to the target.
//     Readers below it then know that they may have missed a tombstone.
//   - A tombstone goes last. It is deleted only once the deletes of all that it hides have returned.
//     Otherwise a crash would bring a revoked grant back.
//
// So a pass may be killed at any write, repeated, or overlapped with another.
#pragma once

#include "base/clock.h"
#include "compact/stats.h"
#include "store/parameter_indexes.h"

namespace sakia {

struct ParameterOptions {
  size_t batch_size = 10'000;
  // How many (lookup, row) pairs a pass remembers. For those it deletes by id; for others, by range.
  size_t cache_size = 100'000;
  // How often a long pass stores its position.
  Duration save_interval = std::chrono::minutes(1);
};

// Requires: `target` is at most the op of a checkpoint that the stream has stored.
Status CompactParameters(ParameterIndexes& indexes, OpId target, const ParameterOptions& options,
                         const Clock& clock, const Pace& pace, ParameterStats& stats);

}  // namespace sakia
