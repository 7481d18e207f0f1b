#include "compact/target.h"

#include <algorithm>
#include <set>

#include "store/bucket_name.h"

namespace sakia {

Result<std::optional<CompactionTarget>> LatestTarget(Store& store) {
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  const StreamRecord* serving = ServingStream(streams);
  if (serving == nullptr) return std::nullopt;
  SAKIA_ASSIGN(ConfigRecord config, snapshot->Config(serving->id, *serving->active));
  return CompactionTarget{serving->id, std::move(config.definitions), serving->checkpoint.op};
}

Result<std::vector<BucketId>> FindBuckets(Store& store, const std::optional<CompactionTarget>& target,
                                          std::span<const std::string> names) {
  const std::vector<DefinitionRecord> definitions =
      target ? target->definitions : std::vector<DefinitionRecord>();
  std::vector<BucketId> buckets(names.size());
  for (const DefinitionRecord& definition : definitions) {
    const std::string prefix = BucketName(definition, "");
    for (size_t i = 0; i < names.size(); ++i) {
      if (names[i].starts_with(prefix))
        buckets[i] = BucketId::Of(definition.id, names[i].substr(prefix.size()));
    }
  }

  SAKIA_ASSIGN(const auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<BucketHead> heads, snapshot->Heads(buckets));
  for (size_t i = 0; i < names.size(); ++i) {
    if (heads[i].last_op != kNoOp) continue;
    return Error(
        Code::kInvalid,
        "no bucket called {} is stored. Give a full name, as a client's checkpoint lists it, such as "
        R"(tasks#0123456789abcdef["p1"].)",
        names[i]);
  }
  const std::set<BucketId> distinct(buckets.begin(), buckets.end());
  return std::vector(distinct.begin(), distinct.end());
}

std::optional<CompactionTarget> LaggingTarget::Follow(CompactionTarget latest, Time now) {
  if (std::exchange(stream_, latest.stream) != latest.stream) seen_.clear();
  if (seen_.empty() || seen_.back().second != latest.checkpoint) seen_.emplace_back(now, latest.checkpoint);
  while (seen_.size() > 1 && now - seen_[1].first >= lag_) seen_.pop_front();
  if (now - seen_.front().first < lag_) return std::nullopt;
  latest.checkpoint = seen_.front().second;
  return latest;
}

}  // namespace sakia
