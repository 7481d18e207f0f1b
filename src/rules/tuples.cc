#include "rules/tuples.h"

#include <algorithm>

#include "base/hash.h"
#include "base/random.h"
#include "base/status.h"

namespace sakia::rules {
namespace {

uint32_t Hash(std::span<const std::byte> bytes) {
  static const uint64_t seed = RandomNumber();
  return static_cast<uint32_t>(
      FastDigest({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, seed).low);
}

}  // namespace

template <typename T>
size_t Dictionary<T>::Probe(Item item, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  size_t place = hash & mask;
  while (slots_[place].id_plus_one != 0 &&
         (slots_[place].hash != hash || !std::ranges::equal((*this)[slots_[place].id_plus_one - 1], item))) {
    place = (place + 1) & mask;
  }
  return place;
}

template <typename T>
void Dictionary<T>::Grow() {
  const std::vector<Slot> old =
      std::exchange(slots_, std::vector<Slot>(std::max<size_t>(4, 4 * slots_.size())));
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

template <typename T>
std::pair<Id, bool> Dictionary<T>::Add(Item item) {
  if (size() >= slots_.size() / 2) Grow();
  const uint32_t hash = Hash(std::as_bytes(item));
  Slot& slot = slots_[Probe(item, hash)];
  const bool is_new = slot.id_plus_one == 0;
  if (is_new) {
    items_.insert(items_.end(), item.begin(), item.end());
    starts_.push_back(items_.size());
    slot = {hash, size()};
  }
  return {slot.id_plus_one - 1, is_new};
}

template <typename T>
std::optional<Id> Dictionary<T>::Find(Item item) const {
  const Id found = slots_.empty() ? 0 : slots_[Probe(item, Hash(std::as_bytes(item)))].id_plus_one;
  return found == 0 ? std::nullopt : std::optional(found - 1);
}

template class Dictionary<char>;
template class Dictionary<Id>;

Tally::Outcome Tally::Add(Tuple row, int weight) {
  const auto [id, is_new] = rows_.Add(row);
  if (is_new) counts_.push_back(0);
  const bool was_in = Has(id);
  SAKIA_CHECK(was_in || weight > 0);
  counts_[id] += weight;
  const bool crossed = Has(id) != was_in;
  if (crossed) size_ += weight;
  return {id, is_new, crossed};
}

}  // namespace sakia::rules
