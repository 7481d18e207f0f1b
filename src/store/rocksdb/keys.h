// Where each record of the embedded store lives. docs/storage.md has this as a table.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "store/keys.h"
#include "store/records.h"

namespace sakia::embedded {

// Column families. Each groups records that are written and read alike.
enum class Family : uint8_t { kState, kHeads, kRows, kChunks, kParameters };
inline constexpr size_t kFamilies = 5;

// The keys of one kind of record begin with its tag.
struct Space {
  Family family;
  char tag;
};

// After the tag come these parts, and then -> the value.
inline constexpr Space kOpSequence{Family::kState, 'o'};           // -> the last id reserved
inline constexpr Space kStreamSequence{Family::kState, 'n'};       // -> the last stream id
inline constexpr Space kStreams{Family::kState, 's'};              // stream -> StoredStream
inline constexpr Space kConfigs{Family::kState, 'c'};              // stream, config -> ConfigRecord
inline constexpr Space kTables{Family::kState, 't'};               // stream, table -> TableRecord
inline constexpr Space kStreamUpkeep{Family::kState, 'u'};         // stream -> StreamUpkeep
inline constexpr Space kWriteCheckpoints{Family::kState, 'w'};     // client -> StoredWriteCheckpoint
inline constexpr Space kExpiries{Family::kState, 'x'};             // time, client
inline constexpr Space kHeads{Family::kHeads, 'h'};                // bucket -> BucketHead
inline constexpr Space kHeadsByOp{Family::kHeads, 'l'};            // stream, last op -> bucket
inline constexpr Space kBucketUpkeep{Family::kHeads, 'k'};         // bucket -> BucketUpkeep
inline constexpr Space kQueue{Family::kHeads, 'q'};                // next check, bucket
inline constexpr Space kRows{Family::kRows, 'r'};                  // stream, table, row key -> state
inline constexpr Space kChunks{Family::kChunks, 'c'};              // bucket, last op -> chunk
inline constexpr Space kHollowChunks{Family::kChunks, 'h'};        // bucket, last op -> chunk
inline constexpr Space kParameters{Family::kParameters, 'v'};      // lookup, row, Newest(op) -> values
inline constexpr Space kParametersByOp{Family::kParameters, 'o'};  // stream, op -> lookup, row, flags

// The lease's epoch, and the record.
using StoredStream = std::tuple<uint64_t, StreamRecord>;
// Bits of the last byte of a kParametersByOp value.
inline constexpr uint8_t kTombstoneFlag = 1;
inline constexpr uint8_t kSupersedesFlag = 2;

// Sorts op ids newest first. It is its own inverse.
constexpr OpId Newest(OpId op) { return OpId{~Number(op)}; }

// A key, or the prefix of many.
struct Key {
  template <typename... Parts>
  explicit Key(Space space, const Parts&... parts) : family(space.family) {
    bytes.reserve(kUsualSize);
    Assign(space, parts...);
  }

  // Reuses the buffer.
  template <typename... Parts>
  const Key& Assign(Space space, const Parts&... parts) {
    family = space.family;
    bytes.assign(1, space.tag);
    (AppendPart(bytes, parts), ...);
    return *this;
  }

  // The first key above all that begin with this one.
  std::string End() const {
    std::string end = bytes.substr(0, bytes.find_last_not_of('\xff') + 1);
    ++end.back();
    return end;
  }

  static constexpr size_t kUsualSize = 56;

  Family family;
  std::string bytes;
};

inline Key ChunkKey(const BucketId& bucket, const Chunk& chunk) {
  return Key(chunk.hollow ? kHollowChunks : kChunks, bucket, chunk.last_op);
}

}  // namespace sakia::embedded
