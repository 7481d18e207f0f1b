#include "rules/walk.h"

#include <algorithm>

namespace sakia::rules {

Lookups& Walk::NewConstant() {
  Lookups& constant = constants_.emplace_back();
  constant.Ask({});
  return constant;
}

Relation& Walk::Truth() {
  Relation& truth = truths_.emplace_back();
  truth.changed = {truth.rows.Add({}, 1).row};
  return truth;
}

Relation& Walk::Multiply(Relation& a, Relation& b, Role role) {
  Lookups& one_result = NewConstant();
  one_result.Add(std::vector<Id>{0}, 1);
  roles_.push_back(role);
  return joins_.emplace_back(a, one_result, b, Join::Shape(), budget_, number_).output();
}

Relation& Walk::Take(std::span<const Variable> variables, Role role) {
  Relation* product = nullptr;
  std::erase_if(known_, [&](Relation* known) {
    if (std::ranges::none_of(variables, std::bind_front(&Relation::Has, known))) return false;
    product = product == nullptr ? known : &Multiply(*product, *known, role);
    return true;
  });
  return product == nullptr ? Truth() : *product;
}

void Walk::Add(Lookups& lookups, const Join::Shape& shape) {
  Relation& left = Take(shape.keys, Role::kProduct);
  Relation& right = Take(shape.values, Role::kProduct);
  roles_.push_back(Role::kStep);
  known_.push_back(&joins_.emplace_back(left, lookups, right, shape, budget_, number_).output());
}

void Walk::Finish() {
  Relation& keys = Take(route_.keys, Role::kBuckets);
  // The last join is empty whenever an earlier one is, so it alone can be the root.
  if (joins_.empty() || &keys != &joins_.back().output()) Multiply(keys, Truth(), Role::kBuckets);
  const std::vector<Variable>& columns = joins_.back().output().variables;
  for (const Variable key : route_.keys)
    key_columns_.push_back(std::ranges::find(columns, key) - columns.begin());
}

size_t Walk::Settle(size_t most_buckets) {
  // A user who fails one condition must not be refused for the size of another.
  bool open = true;
  auto role = roles_.begin();
  for (Join& join : joins_) {
    const size_t product = open && *role != Role::kStep ? join.product_size() : 0;
    if (*role++ == Role::kBuckets && product > most_buckets) return product;
    if (product > budget_.most) budget_.Spend(product);
    if (budget_.exhausted()) break;
    join.Settle(open);
    open = join.output().rows.size() > 0;
  }
  return 0;
}

void Walk::TakeChanges(const std::function<bool(Tuple key, bool present)>& visit) {
  Relation& root = joins_.back().output();
  std::vector<Id> key(key_columns_.size());
  for (const Id row : std::exchange(root.changed, {})) {
    for (size_t i = 0; i < key.size(); ++i) key[i] = root.rows[row][key_columns_[i]];
    if (!visit(key, root.rows.Has(row))) return;
  }
}

}  // namespace sakia::rules
