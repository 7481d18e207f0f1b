#include "rules/join.h"

#include <algorithm>

#include "rules/limits.h"

namespace sakia::rules {
namespace {

constexpr Id kEndOfGroup = UINT32_MAX;

int Weight(bool present) { return present ? 1 : -1; }

}  // namespace

bool Relation::Has(Variable variable) const { return std::ranges::count(variables, variable) > 0; }

Id Lookups::Ask(Tuple key) {
  const auto [lookup, is_new] = keys.Add(key);
  if (is_new) lookups.emplace_back();
  return lookup;
}

std::optional<Id> Lookups::Add(Tuple result, int weight) {
  const auto [id, is_new, crossed] = results.Add(result, weight);
  if (is_new) lookups[result.front()].results.push_back(id);
  return crossed ? std::optional(id) : std::nullopt;
}

Join::Join(Relation& left, Lookups& lookups, Relation& right, const Shape& shape, Budget& budget,
           size_t owner)
    : left_(left), lookups_(lookups), right_(right), shape_(shape), budget_(budget), owner_(owner) {
  std::vector<Variable>& all = output_.variables = left.variables;
  for (const Variable variable : shape.values) {
    const bool unknown = !output_.Has(variable);
    unknown_after_left_.push_back(unknown);
    unknown_after_both_.push_back(unknown && !right.Has(variable));
    only_checks_ = only_checks_ && !unknown_after_both_.back();
    if (unknown) all.push_back(variable);
  }
  for (const Variable variable : right.variables) (output_.Has(variable) ? shared_ : all).push_back(variable);
  if (!all.empty()) loaded_.resize(std::ranges::max(all) + 1);
  if (shape.kept != nullptr)
    std::erase_if(all, [&](Variable variable) { return !std::ranges::binary_search(*shape.kept, variable); });
}

void Join::Settle(bool open) {
  for (const Id row : std::exchange(right_.changed, {})) SeeRight(row);
  const std::vector<Id> changed = std::exchange(left_.changed, {});
  if (std::exchange(open_, open) != open) {
    for (Id row = 0; row < left_.rows.ids(); ++row) SeeLeft(row);
  } else if (open) {
    for (const Id row : changed) SeeLeft(row);
  }
}

void Join::SeeLeft(Id row) {
  if (!budget_.Spend(1)) return;
  if (row >= left_rows_.size()) left_rows_.resize(row + 1);
  LeftRow& seen = left_rows_[row];
  const bool present = open_ && left_.rows.Has(row);
  if (std::exchange(seen.present, present) == present) return;
  if (seen.lookup == kUnasked) {
    Load(left_, row);
    const size_t known = lookups_.lookups.size();
    seen.lookup = lookups_.Ask(Loaded(shape_.keys));
    lookups_.lookups[seen.lookup].askers.emplace_back(this, row);
    budget_.Spend(seen.lookup == known ? kWorkPerLookup : 0);
  }
  MatchLeft(row, Weight(present));
}

void Join::SeeRight(Id row) {
  while (right_present_.size() <= row) {
    const Id added = right_present_.size();
    Load(right_, added);
    const auto [group, is_new] = groups_.Add(Loaded(shared_));
    if (is_new) newest_in_group_.push_back(kEndOfGroup);
    next_in_group_.push_back(std::exchange(newest_in_group_[group], added));
    right_present_.push_back(false);
  }
  const bool present = right_.rows.Has(row);
  if (right_present_[row] == present) return;
  right_present_[row] = present;
  MatchRight(row, Weight(present));
}

void Join::OnRead(Id row) {
  if (left_rows_[row].present) MatchLeft(row, 1);
}

void Join::OnResult(Id row, Id result, int weight) {
  if (!budget_.Spend(1) || !left_rows_[row].present) return;
  Load(left_, row);
  MatchResult(result, weight);
}

void Join::MatchLeft(Id row, int weight) {
  Load(left_, row);
  const Id lookup = left_rows_[row].lookup;
  const std::vector<Id>& results = lookups_.lookups[lookup].results;
  // Many subscriptions may each check one value against a long list. That must not cost the list each time.
  if (only_checks_ && right_present_.size() < results.size()) {
    for (Id other = 0; other < right_present_.size() && budget_.Spend(1); ++other) {
      Load(right_, other);
      if (right_present_[other]) MatchKnown(lookup, weight);
    }
    return;
  }
  for (size_t i = 0; i < results.size() && budget_.Spend(1); ++i) {
    if (lookups_.results.Has(results[i])) MatchResult(results[i], weight);
  }
}

void Join::MatchRight(Id row, int weight) {
  Load(right_, row);
  for (Id other = 0; other < left_rows_.size() && budget_.Spend(1); ++other) {
    const auto [lookup, present] = left_rows_[other];
    if (!present) continue;
    Load(left_, other);
    if (only_checks_) {
      MatchKnown(lookup, weight);
      continue;
    }
    for (const Id result : lookups_.lookups[lookup].results) {
      if (budget_.Spend(1) && lookups_.results.Has(result) && LoadResult(result, unknown_after_both_))
        Emit(weight);
    }
  }
}

void Join::MatchResult(Id result, int weight) {
  if (!LoadResult(result, unknown_after_left_)) return;
  const std::optional<Id> group = groups_.Find(Loaded(shared_));
  for (Id row = group ? newest_in_group_[*group] : kEndOfGroup; row != kEndOfGroup && budget_.Spend(1);
       row = next_in_group_[row]) {
    Load(right_, row);
    if (right_present_[row]) Emit(weight);
  }
}

void Join::MatchKnown(Id lookup, int weight) {
  tuple_.assign(1, lookup);
  for (const Variable variable : shape_.values) tuple_.push_back(loaded_[variable]);
  if (lookups_.results.Has(tuple_)) Emit(weight);
}

void Join::Emit(int weight) {
  if (budget_.exhausted()) return;
  const Tally::Outcome outcome = output_.rows.Add(Loaded(output_.variables), weight);
  if (outcome.crossed) output_.changed.push_back(outcome.row);
}

void Join::Load(const Relation& relation, Id row) {
  const Tuple values = relation.rows[row];
  for (size_t i = 0; i < values.size(); ++i) loaded_[relation.variables[i]] = values[i];
}

bool Join::LoadResult(Id result, const std::vector<bool>& unknown) {
  const Tuple values = lookups_.results[result].subspan(1);
  for (size_t i = 0; i < values.size(); ++i) {
    Id& loaded = loaded_[shape_.values[i]];
    if (unknown[i]) loaded = values[i];
    if (loaded != values[i]) return false;
  }
  return true;
}

Tuple Join::Loaded(std::span<const Variable> variables) {
  tuple_.clear();
  for (const Variable variable : variables) tuple_.push_back(loaded_[variable]);
  return tuple_;
}

}  // namespace sakia::rules
