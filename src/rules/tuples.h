// The resolver's tables. Values are numbered, so that a row is a few integers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace sakia::rules {

using Id = uint32_t;
using Tuple = std::span<const Id>;

// Numbers distinct sequences from 0, in the order that they are added. Its hash has a random seed, because
// clients choose some of them. `T` is char or Id.
template <typename T>
class Dictionary {
 public:
  using Item = std::span<const T>;

  // The item's id, and whether it is new.
  std::pair<Id, bool> Add(Item item);
  std::optional<Id> Find(Item item) const;

  // Valid until the next Add.
  Item operator[](Id id) const { return Item(items_).subspan(starts_[id], starts_[id + 1] - starts_[id]); }
  Id size() const { return starts_.empty() ? 0 : starts_.size() - 1; }

 private:
  struct Slot {
    uint32_t hash = 0;
    Id id_plus_one = 0;
  };

  // The slot that holds `item`, or the empty one where it would go.
  size_t Probe(Item item, uint32_t hash) const;
  void Grow();

  std::vector<T> items_;
  std::vector<size_t> starts_;
  std::vector<Slot> slots_;
};

// A set of rows that counts the reasons for each, so that one can be taken away. A row keeps its id when it
// leaves.
class Tally {
 public:
  struct Outcome {
    Id row;
    bool is_new;   // It has not had an id before.
    bool crossed;  // It has entered the set, or left it.
  };

  // `weight` is 1, or -1 for a reason that was added before.
  Outcome Add(Tuple row, int weight);

  bool Has(Id row) const { return counts_[row] > 0; }
  bool Has(Tuple row) const {
    const std::optional<Id> id = rows_.Find(row);
    return id && Has(*id);
  }
  Tuple operator[](Id row) const { return rows_[row]; }
  Id ids() const { return rows_.size(); }
  size_t size() const { return size_; }

 private:
  Dictionary<Id> rows_;
  std::vector<uint32_t> counts_;
  size_t size_ = 0;
};

}  // namespace sakia::rules
