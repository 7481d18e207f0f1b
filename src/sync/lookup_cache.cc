#include "sync/lookup_cache.h"

namespace sakia {

LookupCache::~LookupCache() {
  for (auto& [lookup, entry] : entries_) entry.used = false;
  DropUnused();
}

Result<rules::Resolution> LookupCache::Resolve(ViewReader& reader, const Changes& changes,
                                               const rules::Request& request, const rules::Limits& limits) {
  for (auto& [lookup, entry] : entries_) {
    entry.current = entry.current && !changes.all_lookups && !changes.lookups.contains(lookup);
    entry.used = false;
  }
  reader_ = &reader;
  read_limit_ = limits.max_lookup_rows();
  SAKIA_ASSIGN(rules::Resolution resolution,
               rules::Resolve(*reader.view().config()->plan, request, limits, *this));
  DropUnused();
  return resolution;
}

Result<std::vector<std::span<const std::string>>> LookupCache::Read(rules::DefinitionIndex index,
                                                                    std::span<const std::string> lookups) {
  const DefinitionId definition = reader_->view().config()->definitions[index].id;
  std::vector<LookupId> ids;
  std::vector<LookupId> added;
  std::vector<LookupId> outdated;
  for (const std::string& lookup : lookups) {
    const LookupId& id = ids.emplace_back(LookupId::Of(definition, lookup));
    const auto [entry, is_new] = entries_.try_emplace(id);
    if (is_new) added.push_back(id);
    if (!std::exchange(entry->second.used, true) && !entry->second.current) outdated.push_back(id);
  }
  subscription_.Watch(added, reader_->view());

  if (!outdated.empty()) {
    SAKIA_ASSIGN(auto values, reader_->Lookups(outdated, read_limit_));
    for (size_t i = 0; i < outdated.size(); ++i)
      entries_.at(outdated[i]) = {std::move(values[i]), true, true};
  }
  // These stay valid when the table grows, since moving a vector leaves its elements in place.
  std::vector<std::span<const std::string>> results;
  results.reserve(ids.size());
  for (const LookupId& id : ids) results.emplace_back(entries_.at(id).values);
  return results;
}

void LookupCache::DropUnused() {
  std::vector<LookupId> unused;
  for (const auto& [lookup, entry] : entries_) {
    if (!entry.used) unused.push_back(lookup);
  }
  for (const LookupId& lookup : unused) entries_.erase(lookup);
  subscription_.Unwatch(unused);
}

}  // namespace sakia
