// What the implementations of Store share, and their callers do not need.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "store/store.h"

namespace sakia {

inline Status LeaseHeld(StreamId stream) {
  return Error(Code::kFenced, "another job holds stream {}", Number(stream));
}

inline Status LeaseLost(StreamId stream) {
  return Error(Code::kFenced, "another job has taken over stream {}", Number(stream));
}

inline Status ResumePointMoved(StreamId stream) {
  return Error(Code::kStale, "stream {} has moved on since this commit was prepared", Number(stream));
}

inline Status TooManyResults(size_t limit) {
  return Error(Code::kLimit, "more than {} lookup results", limit);
}

inline Status NewerFormat(int64_t found, int64_t known) {
  return Error(
      Code::kMisconfigured,
      "the storage is in format {}, and this release reads only up to format {}. Upgrade Sakia, or use "
      "another database.",
      found, known);
}

inline Status NotSetUp() {
  return Error(
      Code::kUnavailable,
      "the storage has not been set up. Run `sakia migrate up`, or start a process that replicates.");
}

// In key order, neighbours share their index pages, and two writers take their locks in the same order.
template <typename Item, typename Key>
std::vector<const Item*> Sorted(std::span<const Item> items, Key Item::* key) {
  std::vector<const Item*> sorted;
  sorted.reserve(items.size());
  for (const Item& item : items) sorted.push_back(&item);
  // Equal keys stay in their order.
  std::ranges::sort(
      sorted, [&](const Item* a, const Item* b) { return std::tie(a->*key, a) < std::tie(b->*key, b); });
  return sorted;
}

// As Sorted. The start of each key is compared in place, which saves most of the cache misses.
inline std::vector<const Commit::RowWrite*> SortedRows(const Commit& commit) {
  struct Entry {
    TableId table;
    uint64_t start;
    const Commit::RowWrite* row;
  };
  std::vector<Entry> entries;
  entries.reserve(commit.rows.size());
  for (const Commit::RowWrite& row : commit.rows) {
    std::array<char, sizeof(uint64_t)> padded{};
    row.id.key.copy(padded.data(), padded.size());
    entries.push_back({row.id.table, ByteReader({padded.data(), padded.size()}).Fixed<uint64_t>(), &row});
  }
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return std::tie(a.table, a.start, a.row->id.key) < std::tie(b.table, b.start, b.row->id.key);
  });
  std::vector<const Commit::RowWrite*> sorted;
  sorted.reserve(entries.size());
  for (const Entry& entry : entries) sorted.push_back(entry.row);
  return sorted;
}

inline std::vector<ClientId> ClientsOf(std::span<const WriteCheckpointRequest> requests) {
  std::vector<ClientId> clients;
  clients.reserve(requests.size());
  for (const WriteCheckpointRequest& request : requests) clients.push_back(request.client);
  return clients;
}

}  // namespace sakia
