#include "replicate/op_ids.h"

namespace sakia {

Status OpIdAllocator::TopUp() {
  if (left_in_range_ <= kLowWater && !spare_range_) {
    SAKIA_ASSIGN(spare_range_, store_.ReserveOpIds(fence_, kRangeSize));
    SAKIA_CHECK(Number(*spare_range_) >= Number(next_) + left_in_range_);
  }
  if (left_in_range_ == 0) {
    next_ = *std::exchange(spare_range_, std::nullopt);
    left_in_range_ = kRangeSize;
  }
  return {};
}

Result<OpId> OpIdAllocator::Next() {
  if (left_in_range_ == 0) SAKIA_TRY(TopUp());
  --left_in_range_;
  return std::exchange(next_, After(next_));
}

}  // namespace sakia
