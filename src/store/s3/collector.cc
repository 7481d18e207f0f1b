#include "store/s3/collector.h"

#include <algorithm>
#include <map>

#include "store/s3/note.h"

namespace sakia::s3 {
namespace {

// The objects of `note` that nothing names. Nothing while its write may still land.
Result<std::optional<std::vector<std::string>>> GarbageOf(Snapshot& snapshot, StreamId stream,
                                                          DefinitionId definition, const Note& note) {
  std::vector<BucketId> buckets;
  std::vector<ChunkRange> ranges;
  for (const Stake& stake : note) {
    buckets.push_back({definition, stake.bucket});
    ranges.push_back({buckets.back(), stake.after, stake.through});
  }
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot.Streams());
  const auto record = std::ranges::find(streams, stream, &StreamRecord::id);
  if (record == streams.end()) return std::nullopt;
  SAKIA_ASSIGN(const std::vector<BucketUpkeep> upkeep, snapshot.Upkeep(buckets));
  for (size_t i = 0; i < note.size(); ++i) {
    if (note[i].through > record->checkpoint.op && note[i].version == 0) return std::nullopt;
    if (note[i].version > upkeep[i].version) return std::nullopt;
  }

  SAKIA_ASSIGN(const std::set<Digest> named, ObjectsNamedIn(snapshot, std::move(ranges)));
  std::vector<std::string> garbage;
  for (const Stake& stake : note) {
    for (const Digest& object : stake.objects) {
      if (!named.contains(object)) garbage.push_back(ObjectName(definition, object));
    }
  }
  return garbage;
}

Status Settle(Store& store, ObjectStore& objects, StreamId stream, DefinitionId definition,
              const std::string& name, uint64_t& deleted) {
  SAKIA_ASSIGN(const std::optional<std::string> bytes, objects.Get(name));
  if (!bytes) return {};
  const Result<Note> note = DecodeRecord<Note>(*bytes);
  if (!note.ok())
    return Error(Code::kCorrupt, "the object sakia/{} is damaged. Delete it; no row is lost by that.", name);
  SAKIA_ASSIGN(auto snapshot, store.Read());
  SAKIA_ASSIGN(const auto garbage, GarbageOf(*snapshot, stream, definition, *note));
  snapshot.reset();
  if (!garbage) return {};
  SAKIA_TRY(objects.Delete(*garbage));
  deleted += garbage->size();
  return objects.Delete({name});
}

// By how their notes' names begin.
Result<std::map<std::string, DefinitionId>> DefinitionsOf(Store& store, StreamId stream) {
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<ConfigRecord> configs, snapshot->Configs(stream));
  std::map<std::string, DefinitionId> definitions;
  for (const ConfigRecord& config : configs) {
    for (const DefinitionRecord& definition : config.definitions)
      definitions[NotesOf(definition.id)] = definition.id;
  }
  return definitions;
}

}  // namespace

Status Collect(Store& store, ObjectStore& objects, StreamId stream, uint64_t& deleted) {
  SAKIA_ASSIGN(const auto definitions, DefinitionsOf(store, stream));
  for (std::string after;;) {
    SAKIA_ASSIGN(const std::vector<std::string> names, objects.List(kNotes, after));
    if (names.empty()) return {};
    for (const std::string& name : names) {
      const auto owner = definitions.find(name.substr(0, name.find('-') + 1));
      if (owner != definitions.end()) SAKIA_TRY(Settle(store, objects, stream, owner->second, name, deleted));
    }
    after = names.back();
  }
}

Result<bool> Purge(ObjectStore& objects, DefinitionId definition) {
  for (const std::string& prefix : {ObjectsOf(definition), NotesOf(definition)}) {
    SAKIA_ASSIGN(const std::vector<std::string> names, objects.List(prefix));
    SAKIA_TRY(objects.Delete(names));
    if (!names.empty()) return false;
  }
  return true;
}

}  // namespace sakia::s3
