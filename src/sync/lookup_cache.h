// The lookups that one session's buckets rest on. Only those that have changed are read again.
#pragma once

#include <string>
#include <vector>

#include "rules/resolver.h"
#include "sync/hub.h"

namespace sakia {

class LookupCache final : private rules::LookupReader {
 public:
  // Watches, through `subscription`, every lookup that it holds.
  explicit LookupCache(Hub::Subscription& subscription) : subscription_(subscription) {}
  ~LookupCache() override;

  // Requires: `changes` covers all that differs between the last call's view and this one.
  Result<rules::Resolution> Resolve(ViewReader& reader, const Changes& changes, const rules::Request& request,
                                    const rules::Limits& limits);

 private:
  struct Entry {
    std::vector<std::string> values;
    bool current = false;
    bool used = false;
  };

  Result<std::vector<std::span<const std::string>>> Read(rules::DefinitionIndex index,
                                                         std::span<const std::string> lookups) override;
  void DropUnused();

  Hub::Subscription& subscription_;
  boost::unordered_flat_map<LookupId, Entry> entries_;
  // During Resolve.
  ViewReader* reader_ = nullptr;
  size_t read_limit_ = 0;
};

}  // namespace sakia
