// Statements are planned once, without statistics. So each is written to leave the planner one good plan:
// LATERAL fixes the order of a join, and `op + 0` keeps a condition away from the wrong index.
#include "store/postgres/postgres_snapshot.h"

#include "store/adapter.h"
#include "store/chunk.h"
#include "store/postgres/schema.h"
#include "store/postgres/transaction.h"
#include "store/record_codec.h"

namespace sakia::postgres {
namespace {

template <typename Id>
Batch ColumnOf(std::span<const Id> ids) {
  Batch batch;
  for (const Id& id : ids) batch.Add(id);
  return batch;
}

class PostgresSnapshot final : public Snapshot {
 public:
  explicit PostgresSnapshot(Pool& pool) : pool_(pool) {}
  ~PostgresSnapshot() override {
    if (connection_) connection_->Rollback();
  }

  Result<std::vector<StreamRecord>> Streams() override {
    return Records<StreamRecord>({"SELECT record FROM powersync.sakia_streams ORDER BY id"});
  }

  Result<std::vector<ConfigRecord>> Configs(StreamId stream) override {
    return Records<ConfigRecord>(
        Call("SELECT record FROM powersync.sakia_configs WHERE stream = $1 ORDER BY id", stream));
  }

  Result<std::vector<TableRecord>> Tables(StreamId stream) override {
    return Records<TableRecord>(
        Call("SELECT record FROM powersync.sakia_tables WHERE stream = $1 ORDER BY id", stream));
  }

  Result<std::optional<StreamUpkeep>> Upkeep(StreamId stream) override {
    SAKIA_ASSIGN(const postgres::Rows rows, Query(Call(R"(
      SELECT compacted_before, checkpoint_changes_invalid_before, queued_through
      FROM powersync.sakia_stream_upkeep WHERE stream = $1)",
                                                       stream)));
    if (rows.empty()) return std::nullopt;
    return StreamUpkeep{OpId{rows.front().Bigint(0)}, OpId{rows.front().Bigint(1)},
                        OpId{rows.front().Bigint(2)}};
  }

  Result<std::vector<std::optional<std::string>>> Rows(StreamId stream, std::span<const RowId> rows,
                                                       size_t max_bytes) override {
    std::vector<std::optional<std::string>> states(rows.size());
    if (rows.empty()) return states;
    Batch keys;
    for (const RowId& row : rows) keys.Add(RowKey(stream, row));
    SAKIA_ASSIGN(const postgres::Rows found, Query(keys.AsArrays(Call(R"(
      SELECT n - 1, state FROM (
        SELECT n, state, sum(octet_length(state)) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING) AS bytes
        FROM unnest($2::bytea[]) WITH ORDINALITY wanted (id, n) LEFT JOIN powersync.sakia_rows USING (id)) r
      WHERE coalesce(bytes - coalesce(octet_length(state), 0), 0) < $1::bigint)",
                                                                      max_bytes))));
    for (const auto& row : found) states[row.Bigint(0)] = row.Bytes(1);
    return states;
  }

  Result<std::vector<RowRecord>> ScanRows(StreamId stream, RowId from, size_t limit) override {
    SAKIA_ASSIGN(const postgres::Rows found,
                 Query(Call(R"(
      SELECT id, state FROM (
        SELECT *, sum(octet_length(state)) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) AS bytes
        FROM (SELECT * FROM powersync.sakia_rows WHERE id >= $1 AND id < $2 ORDER BY id LIMIT $3::bigint) page) r
      WHERE bytes - octet_length(state) < 4 * 1024 * 1024 ORDER BY id)",
                            RowKey(stream, from), RowKeyEnd(stream, from.table), limit)));
    const size_t prefix = RowKey(stream, {from.table}).size();
    std::vector<RowRecord> rows;
    for (const auto& row : found)
      rows.push_back({std::string(row.Bytes(0).substr(prefix)), std::string(row.Bytes(1))});
    return rows;
  }

  Result<std::vector<BucketHead>> Heads(std::span<const BucketId> buckets) override {
    return RecordsOf<BucketHead>(buckets, R"(
      SELECT n - 1, record FROM unnest($1::bytea[]) WITH ORDINALITY wanted (bucket, n),
        LATERAL (SELECT record FROM powersync.sakia_heads h WHERE h.bucket = wanted.bucket LIMIT 1) h)");
  }

  Result<std::vector<BucketUpkeep>> Upkeep(std::span<const BucketId> buckets) override {
    return RecordsOf<BucketUpkeep>(buckets, R"(
      SELECT n - 1, record FROM unnest($1::bytea[]) WITH ORDINALITY wanted (bucket, n),
        LATERAL (SELECT record FROM powersync.sakia_bucket_upkeep u WHERE u.bucket = wanted.bucket LIMIT 1) u)");
  }

  Result<std::vector<std::vector<Chunk>>> Chunks(std::span<const ChunkRange> ranges,
                                                 size_t max_bytes) override {
    std::vector<std::vector<Chunk>> lists(ranges.size());
    if (ranges.empty()) return lists;
    Batch wanted;
    for (const auto& [bucket, after, through] : ranges) wanted.Add(bucket, after, through);
    SAKIA_ASSIGN(
        const postgres::Rows rows,
        Query(wanted.AsArrays(Call("SELECT * FROM powersync.sakia_read_chunks($2, $3, $4, $1)", max_bytes))));

    size_t solid_bytes = 0;
    size_t place = 0;
    for (const auto& row : rows) {
      place = row.Bigint(0);
      Chunk chunk = StoredChunk(OpId{row.Bigint(1)}, row.Boolean(2), row.Bytes(3));
      solid_bytes += chunk.hollow ? 0 : chunk.bytes.size();
      if (chunk.after >= ranges[place].through) continue;
      lists[place].insert(chunk.hollow ? lists[place].begin() : lists[place].end(), std::move(chunk));
    }
    if (solid_bytes >= max_bytes) lists.resize(place + 1);
    return lists;
  }

  Result<std::vector<BucketChange>> ChangedBuckets(StreamId stream, OpId after, size_t limit) override {
    SAKIA_ASSIGN(const postgres::Rows rows, Query(Call(R"(
      SELECT bucket, last_op FROM powersync.sakia_heads WHERE stream = $1 AND last_op > $2
      ORDER BY last_op LIMIT $3::bigint)",
                                                       stream, after, limit)));
    std::vector<BucketChange> changes;
    for (const auto& row : rows) changes.push_back({ReadId<BucketId>(row.Bytes(0)), OpId{row.Bigint(1)}});
    return changes;
  }

  Result<std::vector<QueuedBucket>> Queue(const QueuedBucket& after, size_t limit) override {
    SAKIA_ASSIGN(const postgres::Rows rows, Query(Call(R"(
      SELECT next_check, bucket FROM powersync.sakia_bucket_upkeep
      WHERE next_check IS NOT NULL AND (next_check, bucket) > ($1::bigint, $2::bytea)
      ORDER BY next_check, bucket LIMIT $3::bigint)",
                                                       after.next_check, after.bucket, limit)));
    std::vector<QueuedBucket> queue;
    for (const auto& row : rows)
      queue.push_back({Time(Duration(row.Bigint(0))), ReadId<BucketId>(row.Bytes(1))});
    return queue;
  }

  Result<std::vector<std::vector<LookupRow>>> Lookups(std::span<const LookupQuery> queries, OpId through,
                                                      size_t limit) override {
    std::vector<std::vector<LookupRow>> results(queries.size());
    if (queries.empty()) return results;
    Batch wanted;
    for (const LookupQuery& query : queries) wanted.Add(query.lookup, query.first_row(), query.last_row());
    SAKIA_ASSIGN(const postgres::Rows rows,
                 Query(wanted.AsArrays(Call(R"(
      SELECT n - 1, source_row, content
      FROM unnest($3::bytea[], $4::bytea[], $5::bytea[]) WITH ORDINALITY wanted (lookup, first, last, n), LATERAL (
        SELECT DISTINCT ON (source_row) source_row, content FROM powersync.sakia_parameters p
        WHERE p.lookup = wanted.lookup AND source_row BETWEEN first AND last AND op + 0 <= $1::bigint
        ORDER BY source_row DESC, op DESC) newest
      WHERE content <> '' LIMIT $2::bigint)",
                                            through, std::max(limit, limit + 1)))));
    if (rows.size() > limit) return TooManyResults(limit);
    for (const auto& row : rows)
      results[row.Bigint(0)].push_back({ReadId<Digest>(row.Bytes(1)), std::string(row.Bytes(2))});
    for (std::vector<LookupRow>& result : results) std::ranges::sort(result, {}, &LookupRow::row);
    return results;
  }

  Result<std::vector<PartitionId>> Partitions(StreamId /*stream*/) override {
    return std::vector{PartitionId{}};
  }

  Result<std::vector<ParameterChange>> ScanParameters(StreamId stream, PartitionId /*partition*/, OpId after,
                                                      OpId through, size_t limit) override {
    SAKIA_ASSIGN(const postgres::Rows rows, Query(Call(R"(
      SELECT lookup, source_row, op, content = '', supersedes FROM powersync.sakia_parameters
      WHERE stream = $1 AND op > $2 AND op <= $3 ORDER BY op LIMIT $4::bigint)",
                                                       stream, after, through, limit)));
    std::vector<ParameterChange> changes;
    for (const auto& row : rows) {
      const ParameterId id{ReadId<LookupId>(row.Bytes(0)), ReadId<Digest>(row.Bytes(1)), OpId{row.Bigint(2)}};
      changes.push_back({id, row.Boolean(3), row.Boolean(4)});
    }
    return changes;
  }

  Result<bool> HasParameters(std::span<const ParameterHistory> histories) override {
    const Batch batch = BatchOf(histories);
    if (batch.empty()) return false;
    SAKIA_ASSIGN(const postgres::Rows rows, Query(batch.AsArrays({R"(
      SELECT FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) h (lookup, source_row, before), LATERAL (
        SELECT FROM powersync.sakia_parameters p
        WHERE p.lookup = h.lookup AND p.source_row = h.source_row AND op + 0 < before LIMIT 1) found LIMIT 1)"})));
    return !rows.empty();
  }

  Result<WriteCheckpoint> WriteCheckpointOf(const ClientId& client) override {
    SAKIA_ASSIGN(
        const postgres::Rows rows,
        Query(Call("SELECT number, position FROM powersync.sakia_write_checkpoints WHERE client = $1",
                   client.digest)));
    if (rows.empty()) return WriteCheckpoint();
    return WriteCheckpoint{rows.front().Bigint(0), {std::string(rows.front().Bytes(1))}};
  }

 private:
  Result<postgres::Rows> Query(Statement statement) {
    std::vector<Statement> statements;
    if (!connection_) {
      SAKIA_ASSIGN(connection_, Connect(pool_));
      statements.push_back({"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"});
    }
    statements.push_back(std::move(statement));
    Result<std::vector<postgres::Rows>> results = connection_->Run(statements);
    if (!results.ok()) return results.status().WithContext("cannot read the Postgres storage");
    return std::move(results->back());
  }

  template <typename Record>
  Result<std::vector<Record>> Records(Statement statement) {
    SAKIA_ASSIGN(const postgres::Rows rows, Query(std::move(statement)));
    std::vector<Record> records;
    for (const auto& row : rows) {
      SAKIA_ASSIGN(records.emplace_back(), DecodeRecord<Record>(row.Bytes(0)));
    }
    return records;
  }

  // `sql` gives a place in `buckets`, and a record.
  template <typename Record>
  Result<std::vector<Record>> RecordsOf(std::span<const BucketId> buckets, const char* sql) {
    std::vector<Record> records(buckets.size());
    if (buckets.empty()) return records;
    SAKIA_ASSIGN(const postgres::Rows rows, Query(ColumnOf(buckets).AsArrays({sql})));
    for (const auto& row : rows) {
      SAKIA_ASSIGN(records[row.Bigint(0)], DecodeRecord<Record>(row.Bytes(1)));
    }
    return records;
  }

  Pool& pool_;
  Pool::Lease connection_;
};

}  // namespace

std::unique_ptr<Snapshot> OpenSnapshot(Pool& pool) { return std::make_unique<PostgresSnapshot>(pool); }

Batch BatchOf(std::span<const ParameterHistory> histories) {
  Batch batch;
  for (const auto& [lookup, rows] : histories) {
    for (const auto& [row, before] : rows) batch.Add(lookup, row, before);
  }
  return batch;
}

}  // namespace sakia::postgres
