#include "base/arena.h"

#include <algorithm>

namespace sakia {
namespace {

constexpr size_t kSmallestBlock = size_t{4} << 10;
constexpr size_t kLargestBlock = size_t{256} << 10;

}  // namespace

void Arena::Grow(size_t at_least) {
  const size_t size = std::max(at_least, std::clamp(used_, kSmallestBlock, kLargestBlock));
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  blocks_.push_back({std::make_unique_for_overwrite<char[]>(size), size});
  free_ = {blocks_.back().bytes.get(), size};
}

void Arena::Reset() {
  if (!blocks_.empty())
    blocks_.erase(blocks_.begin(), blocks_.end() - (blocks_.back().size <= kLargestBlock ? 1 : 0));
  free_ = blocks_.empty() ? std::span<char>() : std::span(blocks_[0].bytes.get(), blocks_[0].size);
  used_ = 0;
}

}  // namespace sakia
