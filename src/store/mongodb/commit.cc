#include "store/mongodb/commit.h"

#include <algorithm>
#include <map>

#include "store/adapter.h"
#include "store/mongodb/schema.h"
#include "store/record_codec.h"

namespace sakia::mongodb {
namespace {

using Kind = Writes::Kind;

// An insert or a plain update costs far less than an upsert, but a second command costs more than it saves on
// a few documents.
class Saves {
 public:
  Saves(const char* collection, size_t count)
      : inserts_(Kind::kInsert, collection), updates_(Kind::kUpdate, collection), many_(count > kFew) {}

  template <typename Id, typename... Fields>
  void Add(bool is_new, const Id& id, const Fields&... fields) {
    if (!is_new) {
      updates_.Add(Update(Document("_id", id), Document(fields...)));
    } else if (many_) {
      inserts_.Add(Document("_id", id, fields...));
    } else {
      updates_.Add(Replace(id, Document(fields...)));
    }
  }

  void MoveTo(std::vector<Writes>& out) {
    out.push_back(std::move(inserts_));
    out.push_back(std::move(updates_));
  }

 private:
  static constexpr size_t kFew = 16;

  Writes inserts_;
  Writes updates_;
  bool many_;
};

void AddChunks(const BucketId& bucket, std::span<const Chunk> chunks, Writes& out) {
  for (const Chunk& chunk : chunks)
    out.Add(Document("_id", ChunkKey(bucket, chunk.hollow, chunk.last_op), "b", chunk.bytes));
}

void AddRecords(const Commit& commit, std::vector<Writes>& out) {
  const auto replace = [&](const auto& record) {
    return Replace(Joined(commit.stream.id, record.id), Document("record", EncodeRecord(record)));
  };
  out.emplace_back(Kind::kUpdate, kConfigs);
  for (const ConfigRecord& config : commit.configs) out.back().Add(replace(config));
  out.emplace_back(Kind::kUpdate, kTables);
  for (const TableRecord& table : commit.tables) out.back().Add(replace(table));
  out.emplace_back(Kind::kDelete, kTables);
  for (const TableId table : commit.dropped_tables)
    out.back().Add(Delete(Document("_id", Joined(commit.stream.id, table))));
}

void AddRows(const Commit& commit, std::vector<Writes>& out) {
  Saves saves(kRows, commit.rows.size());
  Writes deletes(Kind::kDelete, kRows);
  for (const Commit::RowWrite* row : SortedRows(commit)) {
    const std::string key = RowKey(commit.stream.id, row->id);
    if (row->state.empty()) {
      deletes.Add(Delete(Document("_id", Text{key})));
    } else {
      saves.Add(row->is_new, Text{key}, "s", row->state);
    }
  }
  saves.MoveTo(out);
  out.push_back(std::move(deletes));
}

void AddAppends(const Commit& commit, std::vector<Writes>& out) {
  Saves heads(kHeads, commit.buckets.size());
  Writes chunks(Kind::kInsert, kChunks);
  for (const Commit::Append* append : Sorted(std::span(commit.buckets), &Commit::Append::bucket)) {
    heads.Add(append->chunks.front().after == kNoOp, append->bucket, "stream", commit.stream.id, "last_op",
              append->head.last_op, "record", EncodeRecord(append->head));
    AddChunks(append->bucket, append->chunks, chunks);
  }
  heads.MoveTo(out);
  out.push_back(std::move(chunks));
}

void AddParameters(const Commit& commit, std::vector<Writes>& out) {
  std::map<DefinitionId, Writes> indexes;
  for (const auto& [id, values, supersedes] : commit.parameters) {
    const DefinitionId index = id.lookup.definition;
    if (!indexes.contains(index)) indexes.try_emplace(index, Kind::kInsert, ParameterCollection(index));
    indexes.at(index).Add(
        Document("_id", id.op, "l", id.lookup.key, "k", id.row, "v", values, "s", supersedes));
  }
  for (auto& [index, writes] : indexes) out.push_back(std::move(writes));
}

}  // namespace

std::vector<Writes> WritesOf(const Commit& commit) {
  std::vector<Writes> out;
  AddRecords(commit, out);
  AddRows(commit, out);
  AddAppends(commit, out);
  AddParameters(commit, out);
  return out;
}

std::vector<Writes> WritesOf(std::span<const BucketEdit* const> edits) {
  Saves records(kBucketUpkeep, edits.size());
  Writes old_chunks(Kind::kDelete, kChunks);
  Writes new_chunks(Kind::kInsert, kChunks);
  for (const BucketEdit* edit : edits) {
    const auto& [bucket, upkeep, replacements] = *edit;
    if (upkeep.next_check) {
      records.Add(upkeep.version == 1, bucket, "record", EncodeRecord(upkeep), "due",
                  Joined(*upkeep.next_check, bucket));
    } else {
      records.Add(upkeep.version == 1, bucket, "record", EncodeRecord(upkeep));
    }
    for (const auto& [after, through, chunks] : replacements) {
      for (const bool hollow : {false, true}) {
        old_chunks.Add(
            Delete(IdBetween(ChunkKey(bucket, hollow, After(after)), ChunkKey(bucket, hollow, through))));
      }
      AddChunks(bucket, chunks, new_chunks);
    }
  }
  std::vector<Writes> out;
  records.MoveTo(out);
  out.push_back(std::move(old_chunks));
  out.push_back(std::move(new_chunks));
  return out;
}

}  // namespace sakia::mongodb
