// A note lists the objects whose fate one write decides. It is stored before any of them is uploaded, so
// collection reads only the notes, and its work follows what was written.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "store/record_codec.h"
#include "store/store.h"

namespace sakia::s3 {

// One append or replacement, in a bucket of the note's definition.
struct Stake {
  Digest bucket;
  OpId after{};
  OpId through{};
  uint64_t version = 0;         // That the edit gives the bucket's upkeep. Zero for an append.
  std::vector<Digest> objects;  // Those that it brings, and those that it replaces.
};

auto Fields(record_codec::Is<Stake> auto& r) {
  return std::tie(r.bucket, r.after, r.through, r.version, r.objects);
}

using Note = std::vector<Stake>;

inline constexpr std::string_view kNotes = "notes/";

// Definitions' ids are random, so stores that share a prefix never meet each other's objects.
std::string NotesOf(DefinitionId definition);
std::string ObjectsOf(DefinitionId definition);
std::string ObjectName(DefinitionId definition, const Digest& object);

// The objects that chunks in these ranges name. `snapshot` is of the store under the layer.
Result<std::set<Digest>> ObjectsNamedIn(Snapshot& snapshot, std::vector<ChunkRange> ranges);

}  // namespace sakia::s3
