// The resolver's tables: sets of tuples of numbered values, with hash joins.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rules/program.h"

namespace sakia::rules {

using Id = uint32_t;
using Tuple = std::span<const Id>;

inline std::string_view BytesOf(Tuple tuple) {
  return {reinterpret_cast<const char*>(tuple.data()), tuple.size_bytes()};
}

// Numbers distinct byte strings from 0, in the order that they are added. Its hash has a random seed, because
// clients choose some of the strings.
class Dictionary {
 public:
  // The string's id, and whether it is new.
  std::pair<Id, bool> Add(std::string_view bytes);
  std::optional<Id> Find(std::string_view bytes) const;

  // Valid until the next Add.
  std::string_view operator[](Id id) const {
    return std::string_view(bytes_).substr(starts_[id], starts_[id + 1] - starts_[id]);
  }
  size_t size() const { return starts_.empty() ? 0 : starts_.size() - 1; }

 private:
  struct Slot {
    uint32_t hash = 0;
    Id id_plus_one = 0;
  };

  // The slot that holds `bytes`, or the empty one where it would go.
  size_t Probe(std::string_view bytes, uint32_t hash) const;
  void Grow();

  std::string bytes_;
  std::vector<size_t> starts_;
  std::vector<Slot> slots_;
};

// Rows of values, with a column for each of `variables`. With no variables it is true if it has a row.
struct Relation {
  Tuple row(size_t index) const { return Tuple(cells).subspan(index * variables.size(), variables.size()); }
  bool Has(Variable variable) const;

  void Append(Tuple tuple) {
    cells.insert(cells.end(), tuple.begin(), tuple.end());
    ++rows;
  }

  std::vector<Variable> variables;
  std::vector<Id> cells;
  size_t rows = 0;
};

// Reads some variables from each row of a relation.
class Picker {
 public:
  // Requires that `relation` has all of `variables`.
  Picker(const Relation& relation, std::span<const Variable> variables);

  // Valid until the next call.
  Tuple operator()(size_t row);

 private:
  const Relation& relation_;
  std::vector<size_t> columns_;
  std::vector<Id> picked_;
};

// Drops repeated rows.
Relation Distinct(Relation relation);

// Where a variable has several columns, keeps one, and the rows in which they agree.
Relation MergeRepeatedVariables(Relation relation);

// The natural join, or nothing if it has more than `most_rows` rows. Requires that no variable repeats.
std::optional<Relation> Join(const Relation& a, const Relation& b, size_t most_rows);

// Drops the variables that are not in `kept`, which ascends, and then repeated rows.
Relation Project(Relation relation, std::span<const Variable> kept);

}  // namespace sakia::rules
