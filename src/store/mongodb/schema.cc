#include "store/mongodb/schema.h"

#include "store/adapter.h"

namespace sakia::mongodb {
namespace {

// Also creates the collection.
Status CreateIndex(Session& session, std::string_view collection, const Document& key, bool sparse) {
  const Document index("key", key, "name", "sakia", "sparse", sparse);
  return session.Write(Document("createIndexes", Text{collection}, "indexes", List::Of(index))).status();
}

Status Create(Session& session) {
  // All are made here, since doing so inside a transaction would conflict with others that did the same.
  const Document by_id("key", Document("_id", 1), "name", "_id_");
  for (const char* collection :
       {kMeta, kStreams, kLeases, kStreamUpkeep, kConfigs, kTables, kRows, kChunks}) {
    SAKIA_TRY(session.Run(Document("createIndexes", Text{collection}, "indexes", List::Of(by_id))).status());
  }
  SAKIA_TRY(CreateIndex(session, kHeads, Document("stream", 1, "last_op", 1), false));
  SAKIA_TRY(CreateIndex(session, kBucketUpkeep, Document("due", 1), true));
  SAKIA_TRY(CreateIndex(session, kWriteCheckpoints, Document("expires_from", 1), true));
  const Document first("$setOnInsert", Document("format", kStoreFormat, "last_op", 0, "last_stream", 0));
  return session.Write(Verb::kUpdate, kMeta, List::Of(Replace(1, first))).status();
}

// The same bits, `to` in each character where there were `from`, padded with zeros.
std::string Regroup(std::string_view digits, unsigned from, unsigned to) {
  std::string out;
  unsigned bits = 0;
  unsigned count = 0;
  const auto put = [&](unsigned digit) { out.push_back(static_cast<char>(digit & ((1U << to) - 1))); };
  for (const uint8_t digit : digits) {
    bits = bits << from | digit;
    for (count += from; count >= to; count -= to) put(bits >> (count - to));
  }
  if (count > 0) put(bits << (to - count));
  return out;
}

// Whether the store has been set up.
Result<bool> CheckFormat(Session& session) {
  SAKIA_ASSIGN(const Document reply, session.Run(Find(kMeta, {})));
  const auto format = static_cast<int64_t>(reply.fields().Integer("cursor.firstBatch.0.format"));
  if (format > kStoreFormat) return NewerFormat(format, kStoreFormat);
  return format != 0;
}

}  // namespace

std::string ParameterCollection(DefinitionId index) { return "sakia_parameters_" + Hex(Joined(index)); }

Result<std::vector<std::string>> ParameterCollections(Session& session) {
  const Document ours("name", Document("$regex", "^sakia_parameters_[0-9a-f]{16}$"));
  std::vector<std::string> names;
  SAKIA_TRY(
      session.Each(Document("listCollections", 1, "filter", ours, "nameOnly", true), [&](Fields collection) {
        names.emplace_back(collection.Bytes("name"));
        return true;
      }));
  return names;
}

Status CreateParameterCollection(Session& session, DefinitionId index) {
  return CreateIndex(session, ParameterCollection(index), ParameterIndex(), false);
}

Status EnsureSchema(Session& session, bool create) {
  SAKIA_ASSIGN(const Document server, session.Run(Document("hello", 1)));
  if (server.fields().Bytes("setName").empty() && server.fields().Bytes("msg") != "isdbgrid") {
    return Error(
        Code::kMisconfigured,
        "the MongoDB storage is not part of a replica set, and so has no transactions. Start mongod with "
        "--replSet rs0, then run rs.initiate() once. One member is enough.");
  }
  SAKIA_ASSIGN(const bool exists, CheckFormat(session));
  if (exists) return {};
  return create ? Create(session) : NotSetUp();
}

Status DropSchema(Session& session) {
  SAKIA_TRY(CheckFormat(session).status());
  SAKIA_ASSIGN(const std::vector<std::string> indexes, ParameterCollections(session));
  std::vector<std::string_view> names = {
      kMeta, kStreams, kLeases,       kStreamUpkeep, kConfigs,         kTables,
      kRows, kHeads,   kBucketUpkeep, kChunks,       kWriteCheckpoints};
  names.insert(names.end(), indexes.begin(), indexes.end());
  // The format goes last, so that a run that is cut short leaves no old data under a new store.
  std::ranges::reverse(names);
  for (const std::string_view name : names) SAKIA_TRY(session.Write(Document("drop", Text{name})).status());
  return {};
}

// Seven bits to a character, so that all are ASCII.
std::string RowKey(StreamId stream, const RowId& row) {
  return fmt::format("{:x}.{:x}.{}", Number(stream), Number(row.table), Regroup(row.key, 8, 7));
}

std::string DecodeRowKey(std::string_view text) {
  std::string key = Regroup(text, 7, 8);
  key.resize(text.size() * 7 / 8);
  return key;
}

Document RowKeyRange(std::string_view first, std::string prefix) {
  ++prefix.back();
  return {"_id", Document("$gte", Text{first}, "$lt", Text{prefix})};
}

}  // namespace sakia::mongodb
