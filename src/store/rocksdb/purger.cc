#include "store/rocksdb/purger.h"

#include "store/rocksdb/embedded_snapshot.h"

namespace sakia::embedded {
namespace {

constexpr size_t kBatch = 5000;

// What follows the definition in the next keys of `space`.
Result<std::vector<std::string>> NextKeys(View& view, Space space, DefinitionId definition,
                                          std::string_view from) {
  std::vector<std::string> keys;
  View::Scan& scan = view.Seek(Key(space, definition), Key(space, definition, from));
  for (; scan.valid() && keys.size() < kBatch; scan.Next()) keys.emplace_back(scan.key().rest());
  SAKIA_TRY(scan.status());
  return keys;
}

Status DeleteBuckets(EmbeddedSnapshot& now, StreamId stream, std::span<const BucketId> buckets,
                     Mutations& out) {
  SAKIA_ASSIGN(const std::vector<BucketHead> heads, now.Heads(buckets));
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> upkeep, now.Upkeep(buckets));
  for (size_t i = 0; i < buckets.size(); ++i) {
    out.Delete(Key(kHeads, buckets[i]));
    out.Delete(Key(kHeadsByOp, stream, heads[i].last_op));
    if (upkeep[i].version != 0) out.Delete(Key(kBucketUpkeep, buckets[i]));
    if (upkeep[i].next_check) out.Delete(Key(kQueue, *upkeep[i].next_check, buckets[i]));
  }
  return {};
}

}  // namespace

Result<bool> Purger::Purge(Database& database, StreamId stream, DefinitionId definition) {
  if (std::exchange(definition_, definition) != definition) resume_.clear();
  Mutations out;
  std::vector<std::string> heads;
  std::vector<std::string> entries;  // A definition has one kind or the other.
  {
    EmbeddedSnapshot now(database);
    SAKIA_ASSIGN(heads, NextKeys(now.view(), kHeads, definition, resume_));
    SAKIA_ASSIGN(entries, NextKeys(now.view(), kParameters, definition, resume_));
    std::vector<BucketId> buckets;
    buckets.reserve(heads.size());
    for (const std::string& key : heads) buckets.push_back({definition, ReadId<Digest>(key)});
    SAKIA_TRY(DeleteBuckets(now, stream, buckets, out));
  }
  for (const std::string_view key : entries) {
    out.Delete(Key(kParameters, definition, key));
    out.Delete(Key(kParametersByOp, stream, Newest(ReadId<OpId>(key.substr(key.size() - sizeof(OpId))))));
  }

  const bool done = heads.empty() && entries.empty();
  if (done) {
    for (const Space space : {kChunks, kHollowChunks}) out.DeletePrefix(Key(space, definition));
  }
  SAKIA_TRY(database.Write(out));
  if (!done) resume_ = (heads.empty() ? entries : heads).back();
  return done;
}

}  // namespace sakia::embedded
