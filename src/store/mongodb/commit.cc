#include "store/mongodb/commit.h"

#include <algorithm>
#include <map>

#include "store/adapter.h"
#include "store/mongodb/schema.h"
#include "store/record_codec.h"

namespace sakia::mongodb {
namespace {

// An insert or a plain update costs far less than an upsert, but a second command costs more than it saves on
// a few documents.
class Saves {
 public:
  Saves(Session& session, const char* collection, size_t count)
      : inserts_(session, Verb::kInsert, collection),
        updates_(session, Verb::kUpdate, collection),
        many_(count > kFew) {}

  template <typename Id, typename... Fields>
  Status Add(bool is_new, const Id& id, const Fields&... fields) {
    if (!is_new) return updates_.Add(Update(Document("_id", id), Document(fields...)));
    return many_ ? inserts_.Add(Document("_id", id, fields...))
                 : updates_.Add(Replace(id, Document(fields...)));
  }

  Status Send() {
    SAKIA_TRY(inserts_.Send());
    return updates_.Send();
  }

 private:
  static constexpr size_t kFew = 16;

  Writes inserts_;
  Writes updates_;
  bool many_;
};

Status AddChunks(const BucketId& bucket, std::span<const Chunk> chunks, Writes& out) {
  for (const Chunk& chunk : chunks)
    SAKIA_TRY(out.Add(Document("_id", ChunkKey(bucket, chunk.hollow, chunk.last_op), "b", chunk.bytes)));
  return {};
}

Status WriteRecords(Session& session, const char* collection, StreamId stream, const auto& records) {
  Writes writes(session, Verb::kUpdate, collection);
  for (const auto& record : records)
    SAKIA_TRY(writes.Add(Replace(Joined(stream, record.id), Document("record", EncodeRecord(record)))));
  return writes.Send();
}

Status DropTables(Session& session, const Commit& commit) {
  Writes deletes(session, Verb::kDelete, kTables);
  for (const TableId table : commit.dropped_tables)
    SAKIA_TRY(deletes.Add(Delete(Document("_id", Joined(commit.stream.id, table)))));
  return deletes.Send();
}

Status WriteRows(Session& session, const Commit& commit) {
  Saves saves(session, kRows, commit.rows.size());
  Writes deletes(session, Verb::kDelete, kRows);
  for (const Commit::RowWrite* row : SortedRows(commit)) {
    const std::string key = RowKey(commit.stream.id, row->id);
    SAKIA_TRY(row->state.empty() ? deletes.Add(Delete(Document("_id", Text{key})))
                                 : saves.Add(row->is_new, Text{key}, "s", row->state));
  }
  SAKIA_TRY(saves.Send());
  return deletes.Send();
}

Status WriteAppends(Session& session, const Commit& commit) {
  Saves heads(session, kHeads, commit.buckets.size());
  Writes chunks(session, Verb::kInsert, kChunks);
  for (const Commit::Append* append : Sorted(std::span(commit.buckets), &Commit::Append::bucket)) {
    SAKIA_TRY(heads.Add(append->chunks.front().after == kNoOp, append->bucket, "stream", commit.stream.id,
                        "last_op", append->head.last_op, "record", EncodeRecord(append->head)));
    SAKIA_TRY(AddChunks(append->bucket, append->chunks, chunks));
  }
  SAKIA_TRY(heads.Send());
  return chunks.Send();
}

Status WriteParameters(Session& session, const Commit& commit) {
  std::map<DefinitionId, Writes> indexes;
  for (const auto& [id, values, supersedes] : commit.parameters) {
    const DefinitionId index = id.lookup.definition;
    if (!indexes.contains(index))
      indexes.try_emplace(index, session, Verb::kInsert, ParameterCollection(index));
    SAKIA_TRY(indexes.at(index).Add(
        Document("_id", id.op, "l", id.lookup.key, "k", id.row, "v", values, "s", supersedes)));
  }
  for (auto& [index, writes] : indexes) SAKIA_TRY(writes.Send());
  return {};
}

}  // namespace

Status Writes::Send() {
  if (statements_.size() == 0) return {};
  const List statements = std::exchange(statements_, {});
  SAKIA_ASSIGN(const uint64_t matched, session_.Write(verb_, collection_, statements));
  if (verb_ == Verb::kDelete || matched == statements.size()) return {};
  return Error(Code::kCorrupt, "a stored record is missing. Run sakia teardown to replicate afresh.");
}

Status Writes::Add(const Document& statement) {
  // A command may hold 16 MiB and 100,000 statements.
  constexpr size_t kMaxBytes = size_t{1} << 20;
  if (statements_.items().fields().bson().size() + statement.fields().bson().size() > kMaxBytes)
    SAKIA_TRY(Send());
  statements_.Add(statement);
  return {};
}

Status WriteCommit(Session& session, const Commit& commit) {
  SAKIA_TRY(WriteRecords(session, kConfigs, commit.stream.id, commit.configs));
  SAKIA_TRY(WriteRecords(session, kTables, commit.stream.id, commit.tables));
  SAKIA_TRY(DropTables(session, commit));
  SAKIA_TRY(WriteRows(session, commit));
  SAKIA_TRY(WriteAppends(session, commit));
  return WriteParameters(session, commit);
}

Status WriteEdits(Session& session, std::span<const BucketEdit* const> edits) {
  Saves records(session, kBucketUpkeep, edits.size());
  Writes old_chunks(session, Verb::kDelete, kChunks);
  for (const BucketEdit* edit : edits) {
    const auto& [bucket, upkeep, replacements] = *edit;
    const bool is_new = upkeep.version == 1;
    SAKIA_TRY(upkeep.next_check ? records.Add(is_new, bucket, "record", EncodeRecord(upkeep), "due",
                                              Joined(*upkeep.next_check, bucket))
                                : records.Add(is_new, bucket, "record", EncodeRecord(upkeep)));
    for (const auto& [after, through, chunks] : replacements) {
      for (const bool hollow : {false, true}) {
        SAKIA_TRY(old_chunks.Add(
            Delete(IdBetween(ChunkKey(bucket, hollow, After(after)), ChunkKey(bucket, hollow, through)))));
      }
    }
  }
  SAKIA_TRY(records.Send());
  SAKIA_TRY(old_chunks.Send());

  Writes new_chunks(session, Verb::kInsert, kChunks);
  for (const BucketEdit* edit : edits) {
    for (const auto& [after, through, chunks] : edit->replacements)
      SAKIA_TRY(AddChunks(edit->bucket, chunks, new_chunks));
  }
  return new_chunks.Send();
}

}  // namespace sakia::mongodb
