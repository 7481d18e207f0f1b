#include "sync/client_lookups.h"

#include <algorithm>

#include "base/arena.h"

namespace sakia {
namespace {

// Calls `note(before, after)` for each source row whose values differ. Both lists ascend.
void Compare(std::span<const LookupRow> old, std::span<const LookupRow> now, const auto& note) {
  auto was = old.begin();
  for (const LookupRow& row : now) {
    for (; was != old.end() && was->row < row.row; ++was) note(was->values, "");
    const std::string_view before =
        was != old.end() && was->row == row.row ? std::string_view(was++->values) : std::string_view();
    if (before != row.values) note(before, row.values);
  }
  for (; was != old.end(); ++was) note(was->values, "");
}

}  // namespace

Result<rules::Resolution> ClientLookups::Resolve(ViewReader& reader, const Changes& changes) {
  reader_ = &reader;
  if (config_ == reader.view().config()) {
    Result<rules::Resolution> followed = Follow(changes);
    if (followed.ok()) return followed;
    Forget();
    if (followed.status().code() != Code::kLimit) return followed;
  }
  Forget();
  config_ = reader.view().config();
  Result<rules::Resolution> whole =
      resolver_.emplace(*config_->plan, request_, limits_, static_cast<LookupReader&>(*this)).Start();
  if (!whole.ok()) Forget();
  return whole;
}

void ClientLookups::Forget() {
  resolver_.reset();
  config_.reset();
  for (const auto& [id, lookup] : std::exchange(lookups_, {})) subscription_.Unwatch({&id, 1});
}

Result<rules::Resolution> ClientLookups::Follow(const Changes& changes) {
  std::vector<LookupQuery> queries;
  if (changes.all_lookups) {
    for (const auto& [id, lookup] : lookups_) queries.push_back({id});
  } else {
    std::ranges::copy_if(changes.lookups, std::back_inserter(queries), [&](const LookupQuery& query) {
      return lookups_.contains(query.lookup) && (!query.row || !changes.lookups.contains({query.lookup}));
    });
  }
  if (queries.empty()) return rules::Resolution();
  SAKIA_ASSIGN(auto answers, reader_->Lookups(queries, limits_.max_lookup_rows()));

  // The resolver's reads may move the lookups, so it is given copies of their keys.
  Arena keys;
  std::vector<rules::EntryChange> entries;
  for (size_t i = 0; i < queries.size(); ++i) {
    Lookup& lookup = lookups_.at(queries[i].lookup);
    std::ranges::subrange old(lookup.rows);
    if (queries[i].row) old = std::ranges::equal_range(lookup.rows, *queries[i].row, {}, &LookupRow::row);
    Compare(old, answers[i], [&](std::string_view before, std::string_view after) {
      entries.push_back({lookup.index, keys.Copy(lookup.key), std::string(before), std::string(after)});
    });
    lookup.rows.insert(lookup.rows.erase(old.begin(), old.end()), std::move_iterator(answers[i].begin()),
                       std::move_iterator(answers[i].end()));
  }
  return resolver_->Update(entries);
}

Status ClientLookups::Read(rules::DefinitionIndex index, std::span<const std::string> keys,
                           const Visit& visit) {
  std::vector<LookupQuery> queries;
  for (const std::string& key : keys) {
    const LookupId id = LookupId::Of(config_->definitions[index].id, key);
    lookups_[id] = {index, key};
    subscription_.Watch({&id, 1}, reader_->view());
    queries.push_back({id});
  }
  SAKIA_ASSIGN(auto answers, reader_->Lookups(queries, limits_.max_lookup_rows()));
  for (size_t i = 0; i < queries.size(); ++i) {
    for (const LookupRow& row : answers[i]) SAKIA_TRY(visit(i, row.values));
    lookups_.at(queries[i].lookup).rows = std::move(answers[i]);
  }
  return {};
}

}  // namespace sakia
