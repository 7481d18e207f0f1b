// The lines of the sync protocol, but for `data`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rules/resolver.h"
#include "sync/session.h"
#include "sync/view.h"

namespace sakia {

// A bucket as a checkpoint announces it.
struct ListedBucket {
  std::string name;
  int priority = 0;
  std::vector<rules::Reason> reasons;
  BucketSummary summary;
};

struct CheckpointHeader {
  OpId last_op{};
  uint64_t write_checkpoint = 0;  // Zero for none.
};

Line CheckpointLine(Encoding encoding, const CheckpointHeader& header,
                    std::span<const ListedBucket* const> buckets, const rules::Plan& plan,
                    std::span<const rules::ResolvedStream> streams);
Line DiffLine(Encoding encoding, const CheckpointHeader& header, std::span<const ListedBucket* const> updated,
              std::span<const std::string> removed);
// With a priority, a partial completion.
Line CompleteLine(Encoding encoding, OpId last_op, std::optional<int> priority);
Line KeepaliveLine(Encoding encoding, int64_t seconds_left);
// Clients skip it. It tells whoever is debugging why the stream is cut.
Line ErrorLine(Encoding encoding, std::string_view code, int status, std::string_view description,
               std::string_view name);

}  // namespace sakia
