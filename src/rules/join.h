// One step of a route, kept up to date as its inputs change.
#pragma once

#include <vector>

#include "rules/program.h"
#include "rules/tuples.h"

namespace sakia::rules {

// Bounds time and memory. Once it is spent, whatever drew on it has stopped halfway and must be discarded.
struct Budget {
  bool Spend(size_t work) { return (spent += work) <= most; }
  bool exhausted() const { return spent > most; }

  size_t most = 0;
  size_t spent = 0;
};

// Rows with a value for each of `variables`. With no variables it is true if it has a row.
struct Relation {
  bool Has(Variable variable) const;

  std::vector<Variable> variables;
  Tally rows;
  std::vector<Id> changed;  // Those that may have entered or left since its one consumer last looked.
};

class Join;

// What is known of an index: for each key that has been asked for, its results.
struct Lookups {
  struct Lookup {
    std::vector<Id> results;                   // Some may have left.
    std::vector<std::pair<Join*, Id>> askers;  // With the row of the join's left input that has this key.
  };

  Id Ask(Tuple key);
  // `result` is a lookup's id and then values. Nothing unless it has entered or left.
  std::optional<Id> Add(Tuple result, int weight);

  Dictionary<Id> keys;
  std::vector<Lookup> lookups;
  Tally results;
};

// Pairs each row of `left` with the results of its key, and those with the rows of `right` that agree with
// them. The two inputs share no variable, and are never multiplied unless the output needs it.
//
// Each call costs the rows that it affects. It goes by the inputs as it last saw them, so calls may come in
// any order.
class Join {
 public:
  struct Shape {
    std::span<const Variable> keys;               // All in `left`.
    std::span<const Variable> values;             // Of a result.
    const std::vector<Variable>* kept = nullptr;  // Ascending. Null keeps all.
  };

  // All the arguments must outlive it. `owner` is the caller's to use.
  Join(Relation& left, Lookups& lookups, Relation& right, const Shape& shape, Budget& budget, size_t owner);
  Join(const Join&) = delete;
  Join& operator=(const Join&) = delete;

  Relation& output() { return output_; }
  size_t owner() const { return owner_; }
  // Of the two inputs.
  size_t product_size() const { return left_.rows.size() * right_.rows.size(); }

  // Takes in the changes to both inputs. Unless `open`, `left` counts as empty, and so asks for nothing.
  void Settle(bool open);
  // The lookup of this row of `left` has got its first results.
  void OnRead(Id row);
  // That lookup has gained or lost one.
  void OnResult(Id row, Id result, int weight);

 private:
  static constexpr Id kUnasked = UINT32_MAX;

  struct LeftRow {
    Id lookup = kUnasked;
    bool present = false;
  };

  void SeeLeft(Id row);
  void SeeRight(Id row);
  // These add `weight` to each output that rests on the given row.
  void MatchLeft(Id row, int weight);
  void MatchRight(Id row, int weight);
  // With a row of `left` loaded.
  void MatchResult(Id result, int weight);
  // With a row of each input loaded, which leaves no value unknown.
  void MatchKnown(Id lookup, int weight);
  void Emit(int weight);

  void Load(const Relation& relation, Id row);
  // Loads the values that are `unknown`, and says whether the others agree.
  bool LoadResult(Id result, const std::vector<bool>& unknown);
  Tuple Loaded(std::span<const Variable> variables);

  Relation& left_;
  Lookups& lookups_;
  Relation& right_;
  const Shape shape_;
  Budget& budget_;
  const size_t owner_;
  Relation output_;

  std::vector<Variable> shared_;  // By `right_` and the results.
  // For each value of a result.
  std::vector<bool> unknown_after_left_;
  std::vector<bool> unknown_after_both_;
  bool only_checks_ = true;  // The inputs have all the values.

  bool open_ = false;
  std::vector<LeftRow> left_rows_;
  std::vector<bool> right_present_;
  // The rows of `right_` that agree on `shared_` form a list, newest first.
  Dictionary<Id> groups_;
  std::vector<Id> newest_in_group_;
  std::vector<Id> next_in_group_;

  std::vector<Id> loaded_;  // By variable.
  std::vector<Id> tuple_;
};

}  // namespace sakia::rules
