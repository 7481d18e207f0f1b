// The lookups that one client's buckets rest on. Only the source rows that have changed are read again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rules/resolver.h"
#include "sync/hub.h"

namespace sakia {

class ClientLookups final : private rules::LookupReader {
 public:
  // Watches, through `subscription`, every lookup that it holds. The arguments must outlive it.
  ClientLookups(Hub::Subscription& subscription, const rules::Request& request, const rules::Limits& limits)
      : subscription_(subscription), request_(request), limits_(limits) {}
  ~ClientLookups() override { Forget(); }

  // Requires: `changes` covers all that differs between the last call's view and this one.
  Result<rules::Resolution> Resolve(ViewReader& reader, const Changes& changes);
  // Makes the next resolution whole, as the first is, and the one after an error or for another config.
  void Forget();

 private:
  struct Lookup {
    rules::DefinitionIndex index = 0;
    std::string key;
    std::vector<LookupRow> rows;  // Ascending.
  };

  Result<rules::Resolution> Follow(const Changes& changes);
  Status Read(rules::DefinitionIndex index, std::span<const std::string> keys, const Visit& visit) override;

  Hub::Subscription& subscription_;
  const rules::Request& request_;
  const rules::Limits& limits_;
  std::shared_ptr<const ServedConfig> config_;  // Null while there is no resolver.
  std::optional<rules::Resolver> resolver_;
  boost::unordered_flat_map<LookupId, Lookup> lookups_;
  ViewReader* reader_ = nullptr;  // During Resolve.
};

}  // namespace sakia
