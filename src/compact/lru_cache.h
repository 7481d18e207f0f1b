// A map that forgets what was used longest ago.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <list>
#include <optional>
#include <utility>

namespace sakia {

template <typename Key, typename Value>
class LruCache {
 public:
  // Requires: `capacity` is at least one.
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // Stores `value`, and returns the one that it replaces.
  std::optional<Value> Exchange(const Key& key, Value value) {
    if (const auto found = places_.find(key); found != places_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return std::exchange(found->second->second, std::move(value));
    }
    if (entries_.size() == capacity_) {
      places_.erase(entries_.back().first);
      entries_.pop_back();
    }
    entries_.emplace_front(key, std::move(value));
    places_.emplace(key, entries_.begin());
    return std::nullopt;
  }

  // Forgets the key, and returns its value.
  std::optional<Value> Take(const Key& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return std::nullopt;
    Value value = std::move(found->second->second);
    entries_.erase(found->second);
    places_.erase(found);
    return value;
  }

 private:
  using Entries = std::list<std::pair<Key, Value>>;

  size_t capacity_;
  Entries entries_;  // The most recent first.
  boost::unordered_flat_map<Key, typename Entries::iterator> places_;
};

}  // namespace sakia
