// Bump allocation for the bytes of a row or a batch.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace sakia {

// What it hands out stays valid until Reset() or destruction, also when the arena is moved. One thread at a
// time.
class Arena {
 public:
  // `size` uninitialised bytes.
  char* Allocate(size_t size) {
    if (size > free_.size()) Grow(size);
    char* start = free_.data();
    free_ = free_.subspan(size);
    used_ += size;
    return start;
  }

  std::string_view Copy(std::string_view bytes) {
    char* start = Allocate(bytes.size());
    bytes.copy(start, bytes.size());
    return {start, bytes.size()};
  }

  // `count` default values.
  template <typename T>
    requires std::is_trivially_destructible_v<T>
  std::span<T> Array(size_t count) {
    size_t space = (count * sizeof(T)) + alignof(T);
    void* start = Allocate(space);
    T* items = static_cast<T*>(std::align(alignof(T), count * sizeof(T), start, space));
    std::uninitialized_value_construct_n(items, count);
    return {items, count};
  }

  // Frees everything but one block, so that a loop over rows does not allocate.
  void Reset();

  size_t used() const { return used_; }

 private:
  struct Block {
    std::unique_ptr<char[]> bytes;  // NOLINT(modernize-avoid-c-arrays): a vector would zero them.
    size_t size;
  };

  void Grow(size_t at_least);

  std::vector<Block> blocks_;
  std::span<char> free_;
  size_t used_ = 0;
};

}  // namespace sakia
