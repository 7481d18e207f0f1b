#include "compact/chunk_cursor.h"

#include <algorithm>

namespace sakia {
namespace {

constexpr size_t kLeastReadAhead = size_t{32} << 10;
constexpr size_t kMostReadAhead = size_t{1} << 20;

}  // namespace

Result<const Chunk*> ChunkCursor::Next(OpId after) {
  if (after >= through_) return nullptr;
  if (buffer_.empty() || after < buffer_.front().after || after >= buffer_.back().last_op)
    SAKIA_TRY(Fill(after));
  const auto found = std::ranges::upper_bound(buffer_, after, {}, &Chunk::last_op);
  return found == buffer_.end() ? nullptr : &*found;
}

Status ChunkCursor::Fill(OpId after) {
  const bool jumped = buffer_.empty() || after != buffer_.back().last_op;
  read_ahead_ = jumped ? kLeastReadAhead : std::clamp(2 * read_ahead_, kLeastReadAhead, kMostReadAhead);

  SAKIA_ASSIGN(const auto snapshot, store_.ReadInBulk());
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> upkeep, snapshot->Upkeep({&bucket_, 1}));
  if (upkeep[0].version != version_) return Error(Code::kStale, "another compactor has taken the bucket");
  const ChunkRange range{bucket_, after, through_};
  SAKIA_ASSIGN(auto chunks, snapshot->Chunks({&range, 1}, read_ahead_));
  buffer_ = std::move(chunks[0]);
  return {};
}

}  // namespace sakia
