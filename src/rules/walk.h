// One route of one subscription, as a tree of joins whose root has the keys of its buckets.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "rules/join.h"

namespace sakia::rules {

// What it knows is held as relations over separate variables, which are multiplied only when a lookup or the
// final keys need them together. Build it with Add and Finish, in the route's order.
class Walk {
 public:
  // `number` is the owner of its joins.
  Walk(const Route& route, Budget& budget, size_t number) : route_(route), budget_(budget), number_(number) {}

  // An index of the walk's own, whose one lookup has no key, for values that the request gives.
  Lookups& NewConstant();
  void Add(Lookups& lookups, const Join::Shape& shape);
  void Finish();

  // Brings the joins up to date. If that would give more than `most_buckets`, it returns at least how many,
  // and the walk must be discarded. Otherwise zero.
  size_t Settle(size_t most_buckets);
  // Calls `visit` for each key that may have come or gone since the last call, until it returns false.
  void TakeChanges(const std::function<bool(Tuple key, bool present)>& visit);

 private:
  enum class Role : uint8_t { kStep, kProduct, kBuckets };

  // Takes the known relations that have any of `variables`, and gives their product.
  Relation& Take(std::span<const Variable> variables, Role role);
  Relation& Multiply(Relation& a, Relation& b, Role role);
  Relation& Truth();

  const Route& route_;
  Budget& budget_;
  const size_t number_;
  std::list<Lookups> constants_;
  std::list<Relation> truths_;
  std::list<Join> joins_;  // Each comes after its inputs.
  std::vector<Role> roles_;
  std::vector<Relation*> known_;
  std::vector<size_t> key_columns_;  // Of the last join.
};

}  // namespace sakia::rules
