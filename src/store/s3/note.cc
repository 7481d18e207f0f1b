#include "store/s3/note.h"

#include <algorithm>

#include "store/chunk.h"
#include "store/keys.h"

namespace sakia::s3 {

std::string NotesOf(DefinitionId definition) { return fmt::format("{}{:016x}-", kNotes, Number(definition)); }

std::string ObjectsOf(DefinitionId definition) { return fmt::format("{:016x}/", Number(definition)); }

std::string ObjectName(DefinitionId definition, const Digest& object) {
  return ObjectsOf(definition) + Hex(Joined(object));
}

Result<std::set<Digest>> ObjectsNamedIn(Snapshot& snapshot, std::vector<ChunkRange> ranges) {
  constexpr size_t kPageRanges = 256;
  constexpr size_t kPageBytes = size_t{256} << 10;
  std::ranges::sort(ranges, {}, &ChunkRange::bucket);
  std::set<Digest> named;
  ChunkReader reader;
  for (std::span<ChunkRange> rest = ranges; !rest.empty();) {
    size_t count = 1;
    while (count < std::min(rest.size(), kPageRanges) && rest[count - 1].bucket != rest[count].bucket)
      ++count;
    SAKIA_ASSIGN(const auto lists, snapshot.Directories(rest.first(count), kPageBytes));
    for (const std::vector<Chunk>& chunks : lists) {
      for (const Chunk& chunk : chunks) {
        SAKIA_TRY(reader.Open(chunk));
        if (const auto reference = reader.reference()) named.insert(reference->object);
      }
    }
    // The last list may have been cut short.
    ChunkRange& last = rest[lists.size() - 1];
    last.after = lists.back().empty() ? last.through : lists.back().back().last_op;
    rest = rest.subspan(lists.size() - (last.after < last.through ? 1 : 0));
  }
  return named;
}

}  // namespace sakia::s3
