#include "store/mongodb/mongodb_snapshot.h"

#include <algorithm>

#include "store/adapter.h"
#include "store/mongodb/chunk_pages.h"

namespace sakia::mongodb {
namespace {

Document FindSorted(std::string_view collection, const Document& filter, const Document& order,
                    size_t limit = SIZE_MAX) {
  Document command = Find(collection, filter);
  command.Add("sort", order, "hint", order, "limit", AtMost(limit));
  return command;
}

// Of a query that names both lookups and source rows.
constexpr size_t kRowsPerQuery = 500;

Document ById() { return {"_id", 1}; }

ParameterId EntryId(DefinitionId index, Fields stored) {
  return {{index, ReadId<Digest>(stored.Bytes("l"))},
          ReadId<Digest>(stored.Bytes("k")),
          OpId{stored.Integer("_id")}};
}

}  // namespace

Result<std::vector<StreamRecord>> MongoSnapshot::Streams() {
  std::vector<StreamRecord> streams;
  std::map<StreamId, std::map<PartitionId, OpId>> partitions;
  SAKIA_TRY(
      VisitRecords<StreamRecord>(FindSorted(kStreams, {}, ById()), [&](Fields stored, StreamRecord stream) {
        const Fields last_ops = stored.Child("partitions");
        for (const std::string_view name : last_ops.Keys()) {
          partitions[stream.id][ReadId<PartitionId>(FromHex(name).value_or(""))] =
              OpId{last_ops.Integer(std::string(name).c_str())};
        }
        streams.push_back(std::move(stream));
      }));
  partitions_ = std::move(partitions);
  return streams;
}

Result<std::vector<ConfigRecord>> MongoSnapshot::Configs(StreamId stream) {
  return ListRecords<ConfigRecord>(FindSorted(kConfigs, OfStream(stream), ById()));
}

Result<std::vector<TableRecord>> MongoSnapshot::Tables(StreamId stream) {
  return ListRecords<TableRecord>(FindSorted(kTables, OfStream(stream), ById()));
}

Result<std::optional<StreamUpkeep>> MongoSnapshot::Upkeep(StreamId stream) {
  std::optional<StreamUpkeep> upkeep;
  SAKIA_TRY(session_->Find(Find(kStreamUpkeep, Document("_id", stream)), [&](Fields stored) {
    upkeep = {OpId{stored.Integer("compacted_before")},
              OpId{stored.Integer("checkpoint_changes_invalid_before")},
              OpId{stored.Integer("queued_through")}};
    return true;
  }));
  return upkeep;
}

Result<std::vector<std::optional<std::string>>> MongoSnapshot::Rows(StreamId stream,
                                                                    std::span<const RowId> rows,
                                                                    size_t max_bytes) {
  std::vector<std::pair<std::string, size_t>> keys;  // With their places in `rows`.
  keys.reserve(rows.size());
  for (const RowId& row : rows) keys.emplace_back(RowKey(stream, row), keys.size());
  std::ranges::sort(keys);

  std::vector<std::optional<std::string>> states(rows.size());
  size_t bytes = 0;
  for (size_t next = 0; next < keys.size() && bytes < max_bytes;) {
    const size_t end = std::min(keys.size(), next + kIdsPerQuery);
    List some;
    for (size_t i = next; i < end; ++i) some.Add(Text{keys[i].first});
    SAKIA_TRY(
        session_->Find(FindSorted(kRows, Document("_id", Document("$in", some)), ById()), [&](Fields stored) {
          const std::string_view key = stored.Bytes("_id");
          for (; next < end && keys[next].first <= key; ++next) {
            bytes +=
                states[keys[next].second].emplace(keys[next].first == key ? stored.Bytes("s") : "").size();
          }
          return bytes < max_bytes;
        }));
    for (; next < end && bytes < max_bytes; ++next) states[keys[next].second].emplace();
  }
  return states;
}

Result<std::vector<RowRecord>> MongoSnapshot::ScanRows(StreamId stream, RowId from, size_t limit) {
  constexpr size_t kMaxBytes = size_t{4} << 20;
  const std::string prefix = RowKey(stream, {from.table});
  std::vector<RowRecord> rows;
  size_t bytes = 0;
  SAKIA_TRY(session_->Find(
      FindSorted(kRows, RowKeyRange(RowKey(stream, from), prefix), ById(), limit), [&](Fields stored) {
        rows.push_back(
            {DecodeRowKey(stored.Bytes("_id").substr(prefix.size())), std::string(stored.Bytes("s"))});
        return (bytes += rows.back().state.size()) < kMaxBytes;
      }));
  return rows;
}

Result<std::vector<BucketHead>> MongoSnapshot::Heads(std::span<const BucketId> buckets) {
  return RecordsOf<BucketHead>(kHeads, buckets);
}

Result<std::vector<BucketUpkeep>> MongoSnapshot::Upkeep(std::span<const BucketId> buckets) {
  return RecordsOf<BucketUpkeep>(kBucketUpkeep, buckets);
}

Result<std::vector<std::vector<Chunk>>> MongoSnapshot::Chunks(std::span<const ChunkRange> ranges,
                                                              size_t max_bytes) {
  return ReadChunks(*session_, ranges, max_bytes, bulk_);
}

Result<std::vector<BucketChange>> MongoSnapshot::ChangedBuckets(StreamId stream, OpId after, size_t limit) {
  std::vector<BucketChange> changes;
  const Document filter("stream", stream, "last_op", Document("$gt", after));
  SAKIA_TRY(session_->Find(
      FindSorted(kHeads, filter, Document("stream", 1, "last_op", 1), limit), [&](Fields stored) {
        changes.push_back({ReadId<BucketId>(stored.Bytes("_id")), OpId{stored.Integer("last_op")}});
        return true;
      }));
  return changes;
}

Result<std::vector<QueuedBucket>> MongoSnapshot::Queue(const QueuedBucket& after, size_t limit) {
  std::vector<QueuedBucket> queue;
  const Document filter("due", Document("$gt", Joined(after.next_check, after.bucket)));
  SAKIA_TRY(session_->Find(FindSorted(kBucketUpkeep, filter, Document("due", 1), limit), [&](Fields stored) {
    ByteReader due(stored.Bytes("due"));
    queue.push_back({ReadTime(due), ReadId<BucketId>(due)});
    return true;
  }));
  return queue;
}

Result<std::vector<std::vector<LookupRow>>> MongoSnapshot::Lookups(std::span<const LookupQuery> queries,
                                                                   OpId through, size_t limit) {
  struct Request {
    List lookups;
    List rows;
  };
  std::map<LookupQuery, std::vector<LookupRow>> answers;
  std::map<std::pair<DefinitionId, bool>, std::vector<Request>> requests;  // By whether they name rows.
  for (const LookupQuery& query : queries) {
    if (!answers.try_emplace(query).second) continue;
    std::vector<Request>& some = requests[{query.lookup.definition, query.row.has_value()}];
    if (some.empty() || some.back().lookups.size() == (query.row ? kRowsPerQuery : kIdsPerQuery))
      some.emplace_back();
    some.back().lookups.Add(query.lookup.key);
    if (query.row) some.back().rows.Add(*query.row);
  }

  size_t found = 0;
  for (const auto& [kind, some] : requests) {
    const auto [index, by_row] = kind;
    for (const auto& [lookups, rows] : some) {
      Document filter("l", Document("$in", lookups), "_id", Document("$lte", through));
      if (by_row) filter.Add("k", Document("$in", rows));
      std::optional<std::pair<LookupId, Digest>> settled;  // Each row's newest entry comes first.
      SAKIA_TRY(session_->Find(
          FindSorted(ParameterCollection(index), filter, ParameterIndex()), [&](Fields stored) {
            const auto [lookup, row, op] = EntryId(index, stored);
            const std::pair pair(lookup, row);
            if (std::exchange(settled, pair) == pair || stored.Bytes("v").empty()) return true;
            // Two lists of keys also match pairs that were not asked for, or not in this request.
            const auto answer = answers.find({lookup, by_row ? std::optional(row) : std::nullopt});
            if (answer == answers.end() || (by_row && !answer->second.empty())) return true;
            answer->second.push_back({row, std::string(stored.Bytes("v"))});
            return ++found <= limit;
          }));
      if (found > limit) return TooManyResults(limit);
    }
  }
  std::vector<std::vector<LookupRow>> results;
  results.reserve(queries.size());
  for (const LookupQuery& query : queries) results.push_back(answers[query]);
  return results;
}

Result<std::vector<PartitionId>> MongoSnapshot::Partitions(StreamId stream) {
  if (!partitions_) SAKIA_TRY(Streams().status());
  std::vector<PartitionId> ids;
  for (const auto& [partition, last_op] : (*partitions_)[stream]) ids.push_back(partition);
  return ids;
}

Result<std::vector<ParameterChange>> MongoSnapshot::ScanParameters(StreamId stream, PartitionId partition,
                                                                   OpId after, OpId through, size_t limit) {
  if (!partitions_) SAKIA_TRY(Streams().status());
  std::vector<ParameterChange> changes;
  if ((*partitions_)[stream][partition] <= after) return changes;
  const DefinitionId index{Number(partition)};
  SAKIA_TRY(session_->Find(
      FindSorted(ParameterCollection(index), IdBetween(After(after), through), ById(), limit),
      [&](Fields stored) {
        const ParameterId id = EntryId(index, stored);
        changes.push_back({id, stored.Bytes("v").empty(), stored.Integer("s") != 0});
        return true;
      },
      bulk_));
  return changes;
}

// A query for each row would take far longer to plan than to run. So one reads the index under many lookups
// and rows, and the ranges are applied here.
Status MongoSnapshot::FindParameters(std::span<const ParameterHistory> histories,
                                     const std::function<bool(const ParameterId&)>& visit) {
  std::map<std::pair<LookupId, Digest>, OpId> bounds;
  for (const auto& [lookup, rows] : histories) {
    for (const auto& [row, before] : rows) bounds[{lookup, row}] = before;
  }
  bool wanted = true;
  while (wanted && !bounds.empty()) {
    const DefinitionId index = bounds.begin()->first.first.definition;
    decltype(bounds) some;
    List lookups;
    List rows;
    while (some.size() < kRowsPerQuery && !bounds.empty() &&
           bounds.begin()->first.first.definition == index) {
      lookups.Add(bounds.begin()->first.first.key);
      rows.Add(bounds.begin()->first.second);
      some.insert(bounds.extract(bounds.begin()));
    }
    Document command =
        Find(ParameterCollection(index), Document("l", Document("$in", lookups), "k", Document("$in", rows)));
    command.Add("hint", ParameterIndex(), "projection", Document("l", 1, "k", 1));
    SAKIA_TRY(session_->Find(std::move(command), [&](Fields stored) {
      const ParameterId id = EntryId(index, stored);
      const auto bound = some.find({id.lookup, id.row});
      if (bound != some.end() && id.op < bound->second) wanted = visit(id);
      return wanted;
    }));
  }
  return {};
}

Result<bool> MongoSnapshot::HasParameters(std::span<const ParameterHistory> histories) {
  bool found = false;
  SAKIA_TRY(FindParameters(histories, [&](const ParameterId&) {
    found = true;
    return false;
  }));
  return found;
}

Result<WriteCheckpoint> MongoSnapshot::WriteCheckpointOf(const ClientId& client) {
  SAKIA_ASSIGN(auto stored,
               RecordsOf<StoredWriteCheckpoint>(kWriteCheckpoints, std::span(&client.digest, 1)));
  return std::move(stored[0].checkpoint);
}

}  // namespace sakia::mongodb
