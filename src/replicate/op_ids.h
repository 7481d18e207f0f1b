// Op ids for one job, reserved in ranges so that streams share no counter inside their transactions.
#pragma once

#include <cstdint>
#include <optional>

#include "base/status.h"
#include "store/store.h"

namespace sakia {

// Ids ascend, and exceed all that earlier holders of the lease wrote, because they are reserved under
// `fence`. Unused ones are never returned. Call it outside any transaction, from one thread.
class OpIdAllocator {
 public:
  static constexpr uint64_t kRangeSize = 65'536;
  static constexpr uint64_t kLowWater = 16'384;

  OpIdAllocator(Store& store, const Fence& fence) : store_(store), fence_(fence) {}

  // Reserves more if no more than kLowWater remain. Call it first, and then between batches, so that they
  // seldom have to wait.
  Status TopUp();

  // Reserves more, and tries again, if the batch has outrun the reserve.
  Result<OpId> Next();

  // At or above every id that the stream has used, and below all that it will use.
  OpId last() const { return Before(next_); }

 private:
  Store& store_;
  const Fence fence_;
  OpId next_{};
  uint64_t left_in_range_ = 0;
  std::optional<OpId> spare_range_;
};

}  // namespace sakia
