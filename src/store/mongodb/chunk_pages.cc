#include "store/mongodb/chunk_pages.h"

#include <algorithm>

#include "store/chunk.h"
#include "store/mongodb/schema.h"

namespace sakia::mongodb {
namespace {

// A guess at how many chunks to ask for, of a usual full size and then a few small ones for each range.
constexpr size_t kUsualChunkBytes = size_t{8} << 10;
constexpr size_t kChunksPerRange = 24;
constexpr size_t kLargestPage = 10'000;
// Planning a query takes longer with each range.
constexpr size_t kRangesPerPage = 64;

// A chunk's key has its last op, so where a range ends is only known from the chunk that covers that op.
Document ChunksAfter(const ChunkRange& range, bool hollow) {
  return IdBetween(ChunkKey(range.bucket, hollow, After(range.after)),
                   ChunkKey(range.bucket, hollow, kLastOp));
}

Document FindInOrder(const Document& filter, size_t limit) {
  Document command = Find(kChunks, filter);
  command.Add("sort", Document("_id", 1), "hint", "_id_", "limit", limit);
  return command;
}

std::pair<BucketId, Chunk> Decode(Fields stored) {
  ByteReader key(stored.Bytes("_id"));
  const auto bucket = ReadId<BucketId>(key);
  const bool hollow = key.Fixed<uint8_t>() != 0;
  return {bucket, StoredChunk(ReadId<OpId>(key), hollow, stored.Bytes("b"))};
}

class PageReader {
 public:
  PageReader(Session& session, std::span<const ChunkRange> ranges, size_t max_bytes, bool bulk)
      : session_(session),
        bulk_(bulk),
        rest_(ranges.begin(), ranges.end()),
        lists_(ranges.size()),
        budget_(max_bytes) {}

  Result<std::vector<std::vector<Chunk>>> ReadSolidChunks() {
    for (size_t limit = 0; next_ < rest_.size() && budget_ > 0;) {
      const size_t end = std::min(rest_.size(), next_ + kRangesPerPage);
      const size_t guess = 1 + (budget_ / kUsualChunkBytes) + (kChunksPerRange * (end - next_ - 1));
      limit = std::min(kLargestPage, std::max(guess, 4 * limit));
      List filters;
      for (size_t i = next_; i < end; ++i) filters.Add(ChunksAfter(rest_[i], false));
      size_t seen = 0;
      SAKIA_TRY(session_.Find(
          FindInOrder(Document("$or", filters), limit),
          [&](Fields stored) {
            ++seen;
            Take(stored);
            return budget_ > 0 && next_ < end;
          },
          bulk_));
      if (seen < limit && budget_ > 0) next_ = end;
    }
    if (budget_ == 0) lists_.resize(last_taken_ + 1);
    return std::move(lists_);
  }

 private:
  void Take(Fields stored) {
    auto [bucket, chunk] = Decode(stored);
    while (rest_[next_].bucket < bucket) ++next_;
    ChunkRange& range = rest_[next_];
    if (range.bucket != bucket) return;  // It lies past a range that is complete.
    range.after = chunk.last_op;
    if (chunk.after < range.through) {
      budget_ -= std::min(budget_, chunk.bytes.size());
      lists_[last_taken_ = next_].push_back(std::move(chunk));
    }
    if (range.after >= range.through) ++next_;
  }

  Session& session_;
  const bool bulk_;
  std::vector<ChunkRange> rest_;  // What is left of each.
  std::vector<std::vector<Chunk>> lists_;
  size_t budget_;
  size_t next_ = 0;  // The first range that is not complete.
  size_t last_taken_ = 0;
};

}  // namespace

Result<std::vector<std::vector<Chunk>>> ReadChunks(Session& session, std::span<const ChunkRange> ranges,
                                                   size_t max_bytes, bool bulk) {
  SAKIA_ASSIGN(auto lists, PageReader(session, ranges, max_bytes, bulk).ReadSolidChunks());
  for (size_t i = 0; i < lists.size(); ++i) {
    if (!lists[i].empty() && lists[i].front().after <= ranges[i].after) continue;
    SAKIA_TRY(session.Find(
        FindInOrder(ChunksAfter(ranges[i], true), 1),
        [&](Fields stored) {
          Chunk hollow = Decode(stored).second;
          if (hollow.after < ranges[i].through) lists[i].insert(lists[i].begin(), std::move(hollow));
          return true;
        },
        bulk));
  }
  return lists;
}

}  // namespace sakia::mongodb
