#include "rules/relation.h"

#include <algorithm>

#include "base/hash.h"
#include "base/random.h"

namespace sakia::rules {
namespace {

uint32_t Hash(std::string_view bytes) {
  static const uint64_t seed = RandomNumber();
  return static_cast<uint32_t>(FastDigest(bytes, seed).low);
}

}  // namespace

size_t Dictionary::Probe(std::string_view bytes, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  size_t place = hash & mask;
  while (slots_[place].id_plus_one != 0 &&
         (slots_[place].hash != hash || (*this)[slots_[place].id_plus_one - 1] != bytes)) {
    place = (place + 1) & mask;
  }
  return place;
}

void Dictionary::Grow() {
  constexpr size_t kFewestSlots = 16;
  const std::vector<Slot> old =
      std::exchange(slots_, std::vector<Slot>(std::max(kFewestSlots, 4 * slots_.size())));
  const size_t mask = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.id_plus_one == 0) continue;
    size_t place = slot.hash & mask;
    while (slots_[place].id_plus_one != 0) place = (place + 1) & mask;
    slots_[place] = slot;
  }
  starts_.reserve((slots_.size() / 2) + 1);
  if (starts_.empty()) starts_.push_back(0);
}

std::pair<Id, bool> Dictionary::Add(std::string_view bytes) {
  if (2 * size() >= slots_.size()) Grow();
  const uint32_t hash = Hash(bytes);
  Slot& slot = slots_[Probe(bytes, hash)];
  const bool is_new = slot.id_plus_one == 0;
  if (is_new) {
    bytes_ += bytes;
    starts_.push_back(bytes_.size());
    slot = {hash, static_cast<Id>(size())};
  }
  return {slot.id_plus_one - 1, is_new};
}

std::optional<Id> Dictionary::Find(std::string_view bytes) const {
  const Id found = slots_.empty() ? 0 : slots_[Probe(bytes, Hash(bytes))].id_plus_one;
  return found == 0 ? std::nullopt : std::optional(found - 1);
}

bool Relation::Has(Variable variable) const {
  return std::ranges::find(variables, variable) != variables.end();
}

Picker::Picker(const Relation& relation, std::span<const Variable> variables)
    : relation_(relation), picked_(variables.size()) {
  columns_.reserve(variables.size());
  for (const Variable variable : variables) {
    columns_.push_back(std::ranges::find(relation.variables, variable) - relation.variables.begin());
    SAKIA_CHECK(columns_.back() < relation.variables.size());
  }
}

Tuple Picker::operator()(size_t row) {
  const Tuple whole = relation_.row(row);
  for (size_t i = 0; i < columns_.size(); ++i) picked_[i] = whole[columns_[i]];
  return picked_;
}

Relation Distinct(Relation relation) {
  if (relation.rows < 2) return relation;
  Relation distinct{relation.variables};
  Dictionary seen;
  for (size_t row = 0; row < relation.rows; ++row) {
    if (seen.Add(BytesOf(relation.row(row))).second) distinct.Append(relation.row(row));
  }
  return distinct;
}

Relation MergeRepeatedVariables(Relation relation) {
  Relation merged;
  for (const Variable variable : relation.variables) {
    if (!merged.Has(variable)) merged.variables.push_back(variable);
  }
  if (merged.variables.size() == relation.variables.size()) return relation;
  Picker first_of_each(relation, relation.variables);
  Picker distinct(relation, merged.variables);
  for (size_t row = 0; row < relation.rows; ++row) {
    if (std::ranges::equal(first_of_each(row), relation.row(row))) merged.Append(distinct(row));
  }
  return merged;
}

std::optional<Relation> Join(const Relation& a, const Relation& b, size_t most_rows) {
  if (a.rows < b.rows) return Join(b, a, most_rows);  // The smaller one is hashed.
  std::vector<Variable> shared;
  std::vector<Variable> added;
  for (const Variable variable : b.variables) (a.Has(variable) ? shared : added).push_back(variable);
  if (shared.empty() && a.rows * b.rows > most_rows) return std::nullopt;

  // The rows of `b` that agree on the shared variables form a list.
  constexpr size_t kEnd = SIZE_MAX;
  Dictionary keys;
  std::vector<size_t> first(b.rows, kEnd);
  std::vector<size_t> next(b.rows);
  Picker key_of_b(b, shared);
  for (size_t row = b.rows; row-- > 0;)
    next[row] = std::exchange(first[keys.Add(BytesOf(key_of_b(row))).first], row);

  Relation joined{a.variables};
  joined.variables.insert(joined.variables.end(), added.begin(), added.end());
  Picker key_of_a(a, shared);
  Picker rest_of_b(b, added);
  for (size_t row = 0; row < a.rows; ++row) {
    const std::optional<Id> key = keys.Find(BytesOf(key_of_a(row)));
    for (size_t match = key ? first[*key] : kEnd; match != kEnd; match = next[match]) {
      if (joined.rows == most_rows) return std::nullopt;
      joined.Append(a.row(row));
      const Tuple rest = rest_of_b(match);
      joined.cells.insert(joined.cells.end(), rest.begin(), rest.end());
    }
  }
  return joined;
}

Relation Project(Relation relation, std::span<const Variable> kept) {
  Relation projected;
  for (const Variable variable : relation.variables) {
    if (std::ranges::binary_search(kept, variable)) projected.variables.push_back(variable);
  }
  if (projected.variables.size() == relation.variables.size()) return relation;
  Picker pick(relation, projected.variables);
  for (size_t row = 0; row < relation.rows; ++row) projected.Append(pick(row));
  return Distinct(std::move(projected));
}

}  // namespace sakia::rules
