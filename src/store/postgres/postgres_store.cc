// Writes of the Postgres store.
//
// A commit first updates its stream's row, conditional on the epoch, and so holds that row's lock to its end.
// A takeover raises the epoch under the same lock. Renewals go to a row of their own, so that a long commit
// cannot cost its job the lease.
#include "store/postgres/postgres_store.h"

#include <algorithm>

#include "store/adapter.h"
#include "store/postgres/notifications.h"
#include "store/postgres/postgres_snapshot.h"
#include "store/postgres/schema.h"
#include "store/postgres/transaction.h"
#include "store/record_codec.h"

namespace sakia {
namespace postgres {
namespace {

constexpr InsertTarget kRows{
    "powersync.sakia_rows",
    "INSERT INTO powersync.sakia_rows SELECT * FROM unnest($1::bytea[], $2::bytea[])"};
constexpr InsertTarget kHeads{"powersync.sakia_heads", R"(
  INSERT INTO powersync.sakia_heads SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bytea[]))"};
constexpr InsertTarget kChunks{"powersync.sakia_chunks", R"(
  INSERT INTO powersync.sakia_chunks
  SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::boolean[], $4::bytea[], $5::bytea[]))"};
constexpr InsertTarget kParameters{"powersync.sakia_parameters", R"(
  INSERT INTO powersync.sakia_parameters
  SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::boolean[], $4::bytea[], $5::bytea[], $6::bytea[]))"};

constexpr const char* kDeleteTable = "DELETE FROM powersync.sakia_tables WHERE stream = $1 AND id = $2";

using BucketChunks = std::vector<std::pair<const BucketId*, const Chunk*>>;

void InsertChunks(BucketChunks chunks, Transaction& out) {
  out.Insert(kChunks, std::move(chunks), [](const auto& item, Batch& batch) {
    const auto [bucket, chunk] = item;
    batch.Add(chunk->after, chunk->last_op, chunk->hollow, *bucket, chunk->bytes);
  });
}

void AddRecords(const Commit& commit, Transaction& out) {
  const StreamId stream = commit.stream.id;
  for (const ConfigRecord& config : commit.configs) {
    out.Add(Call("INSERT INTO powersync.sakia_configs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", stream,
                 config.id, EncodeRecord(config)));
  }
  for (const TableRecord& table : commit.tables) {
    out.Add(Call(R"(INSERT INTO powersync.sakia_tables VALUES ($1, $2, $3)
                    ON CONFLICT (stream, id) DO UPDATE SET record = excluded.record)",
                 stream, table.id, EncodeRecord(table)));
  }
  for (const TableId table : commit.dropped_tables) out.Add(Call(kDeleteTable, stream, table));
}

void AddRows(const Commit& commit, Transaction& out) {
  const auto encode = [&commit](const Commit::RowWrite* row, Batch& batch) {
    batch.Add(RowKey(commit.stream.id, row->id), row->state);
  };
  std::vector<const Commit::RowWrite*> added;
  Batch changed;
  Batch deleted;
  for (const Commit::RowWrite* row : SortedRows(commit)) {
    if (row->state.empty()) {
      deleted.Add(RowKey(commit.stream.id, row->id));
    } else if (row->is_new) {
      added.push_back(row);
    } else {
      encode(row, changed);
    }
  }
  out.Add({"DELETE FROM powersync.sakia_rows WHERE id = ANY ($1::bytea[])"}, deleted);
  out.Add({R"(UPDATE powersync.sakia_rows stored SET state = new.state
              FROM unnest($1::bytea[], $2::bytea[]) new (id, state) WHERE stored.id = new.id)"},
          changed);
  out.Insert(kRows, std::move(added), encode);
}

void AddAppends(const Commit& commit, Transaction& out) {
  const auto encode = [&commit](const Commit::Append* append, Batch& batch) {
    batch.Add(commit.stream.id, append->head.last_op, append->bucket, EncodeRecord(append->head));
  };
  std::vector<const Commit::Append*> added;
  Batch changed;
  BucketChunks chunks;
  for (const Commit::Append* append : Sorted(std::span(commit.buckets), &Commit::Append::bucket)) {
    if (append->chunks.front().after == kNoOp) {
      added.push_back(append);
    } else {
      encode(append, changed);
    }
    for (const Chunk& chunk : append->chunks) chunks.emplace_back(&append->bucket, &chunk);
  }
  out.Add({R"(UPDATE powersync.sakia_heads stored SET last_op = new.last_op, record = new.record
              FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bytea[]) new (stream, last_op, bucket, record)
              WHERE stored.bucket = new.bucket)"},
          changed);
  out.Insert(kHeads, std::move(added), encode);
  InsertChunks(std::move(chunks), out);
}

void AddParameters(const Commit& commit, Transaction& out) {
  out.Insert(kParameters, Sorted(std::span(commit.parameters), &ParameterEntry::id),
             [&commit](const ParameterEntry* entry, Batch& batch) {
               batch.Add(commit.stream.id, entry->id.op, entry->supersedes, entry->id.lookup, entry->id.row,
                         entry->values);
             });
}

class PostgresStore final : public Store {
 public:
  PostgresStore(const PostgresOptions& address, const Clock* clock)
      : pool_(address, Purpose::kStorage), clock_(clock), signals_([this](const std::stop_token& stop) {
          return ListenForNotifications(pool_.options(), stop);
        }) {}

  Status Open(bool set_up) {
    SAKIA_ASSIGN(const Pool::Lease connection, Connect(pool_));
    return EnsureSchema(*connection, set_up);
  }

  Result<std::unique_ptr<Snapshot>> Read() override { return OpenSnapshot(pool_); }
  void Listen(StoreListener* listener) override { signals_.Listen(listener); }

  Result<Time> Now() override {
    if (clock_ != nullptr) return clock_->Now();
    SAKIA_ASSIGN(const Rows rows,
                 RunAlone(pool_, {"SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint"}));
    return Time(Duration(rows.front().Bigint(0)));
  }

  Result<StoreSizes> Sizes() override {
    SAKIA_ASSIGN(const Rows rows, RunAlone(pool_, {R"(
      SELECT pg_total_relation_size('powersync.sakia_chunks') + pg_total_relation_size('powersync.sakia_heads'),
        pg_total_relation_size('powersync.sakia_parameters'), pg_total_relation_size('powersync.sakia_rows'))"}));
    return StoreSizes{rows.front().Bigint(0), rows.front().Bigint(1), rows.front().Bigint(2)};
  }

  Result<StreamId> CreateStream() override {
    SAKIA_ASSIGN(const Rows meta, RunAlone(pool_, {"UPDATE powersync.sakia_meta SET last_stream = "
                                                   "last_stream + 1 RETURNING last_stream, last_op"}));
    const StreamRecord stream{StreamId{meta.front().Bigint(0)}};
    const OpId head{meta.front().Bigint(1)};
    Transaction out(pool_);
    out.Add(Call("INSERT INTO powersync.sakia_streams VALUES ($1, 0, $2, $3)", stream.id,
                 EncodeRecord(stream.resume), EncodeRecord(stream)));
    out.Add(Call("INSERT INTO powersync.sakia_leases VALUES ($1, 0, 0)", stream.id));
    out.Add(Call("INSERT INTO powersync.sakia_stream_upkeep VALUES ($1, $2, 0, $3)", stream.id, After(head),
                 head));
    SAKIA_TRY(out.Commit().status());
    return stream.id;
  }

  Result<Fence> AcquireLease(StreamId stream, Duration duration, Claim claim) override {
    SAKIA_ASSIGN(const Time now, Now());
    SAKIA_ASSIGN(const Rows lease,
                 RunAlone(pool_, Call(R"(
      UPDATE powersync.sakia_leases SET epoch = epoch + 1, ends = $2 WHERE stream = $1 AND (ends <= $3 OR $4)
      RETURNING epoch)",
                                      stream, now + duration, now, claim == Claim::kAtOnce)));
    if (lease.empty()) return LeaseHeld(stream);
    const Fence fence{stream, lease.front().Bigint(0)};

    Transaction out(pool_);
    // The last holder may have stalled inside a commit, with the row locked. A role may end its own sessions.
    out.Add(Call(R"(
      SELECT pg_terminate_backend(a.pid) FROM powersync.sakia_streams s, pg_stat_activity a
      WHERE s.id = $1 AND s.epoch < $2 AND a.backend_xid = s.xmax AND a.usename = current_user)",
                 stream, fence.epoch));
    out.Add(Call("UPDATE powersync.sakia_streams SET epoch = $2 WHERE id = $1 AND epoch < $2", stream,
                 fence.epoch));
    SAKIA_ASSIGN(const std::vector<Rows> results, out.Commit());
    if (results[1].affected() == 0) return LeaseHeld(stream);
    return fence;
  }

  Status RenewLease(const Fence& fence, Duration duration) override {
    SAKIA_ASSIGN(const Time now, Now());
    SAKIA_ASSIGN(
        const Rows rows,
        RunAlone(pool_, Call("UPDATE powersync.sakia_leases SET ends = $3 WHERE stream = $1 AND epoch = $2",
                             fence.stream, fence.epoch, now + duration)));
    return rows.affected() == 0 ? LeaseLost(fence.stream) : Status();
  }

  Result<OpId> ReserveOpIds(const Fence& fence, uint64_t count) override {
    SAKIA_ASSIGN(const Rows rows, RunAlone(pool_, Call(R"(
      UPDATE powersync.sakia_meta SET last_op = last_op + $3
      WHERE EXISTS (SELECT FROM powersync.sakia_streams WHERE id = $1 AND epoch = $2)
      RETURNING last_op - $3 + 1)",
                                                       fence.stream, fence.epoch, count)));
    if (rows.empty()) return LeaseLost(fence.stream);
    return OpId{rows.front().Bigint(0)};
  }

  Status Write(const Fence& fence, const Commit& commit) override {
    SAKIA_CHECK(commit.stream.id == fence.stream);
    Transaction out(pool_);
    out.Add(Call(R"(
      WITH saved AS (UPDATE powersync.sakia_streams SET resume = $4, record = $5
                     WHERE id = $1 AND epoch = $2 AND resume = $3 RETURNING id)
      SELECT powersync.sakia_require(EXISTS (SELECT FROM saved)))",
                 fence.stream, fence.epoch, EncodeRecord(commit.previous_resume),
                 EncodeRecord(commit.stream.resume), EncodeRecord(commit.stream)));
    AddRecords(commit, out);
    AddRows(commit, out);
    AddAppends(commit, out);
    AddParameters(commit, out);
    if (commit.stream.active) out.Add(Notify({signals_.NewStamp()}));

    Status status = out.Commit().status();
    if (status.code() == Code::kStale) return Refusal(fence);
    if (status.ok()) signals_.Committed(commit);
    return status;
  }

  Status RaiseUpkeep(StreamId stream, const StreamUpkeep& upkeep) override {
    return RunAlone(pool_, Call(R"(
      UPDATE powersync.sakia_stream_upkeep SET compacted_before = greatest(compacted_before, $2),
        checkpoint_changes_invalid_before = greatest(checkpoint_changes_invalid_before, $3),
        queued_through = greatest(queued_through, $4)
      WHERE stream = $1)",
                                stream, upkeep.compacted_before, upkeep.checkpoint_changes_invalid_before,
                                upkeep.queued_through))
        .status();
  }

  Result<std::vector<bool>> EditBuckets(std::span<const BucketEdit> edits) override {
    std::vector<bool> applied(edits.size());
    if (edits.empty()) return applied;
    const std::vector<const BucketEdit*> sorted = Sorted(edits, &BucketEdit::bucket);
    Batch records;
    for (const BucketEdit* edit : sorted) {
      const BucketUpkeep& upkeep = edit->upkeep;
      records.Add(upkeep.version, upkeep.next_check.value_or(Time()), edit->bucket, EncodeRecord(upkeep));
    }
    Transaction out(pool_);
    // The lock on the head keeps a purge from passing over what this goes on to write.
    out.Add({R"(
      INSERT INTO powersync.sakia_bucket_upkeep AS stored
      SELECT version, nullif(next_check, 0), e.bucket, e.record
      FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::bytea[]) e (version, next_check, bucket, record),
        LATERAL (SELECT FROM powersync.sakia_heads h WHERE h.bucket = e.bucket FOR KEY SHARE) head
      WHERE version = 1 OR (SELECT true FROM powersync.sakia_bucket_upkeep u WHERE u.bucket = e.bucket)
      ON CONFLICT (bucket) DO UPDATE
        SET version = excluded.version, next_check = excluded.next_check, record = excluded.record
        WHERE stored.version = excluded.version - 1
      RETURNING bucket)"},
            records);
    SAKIA_ASSIGN(const std::vector<Rows> results, out.Send());

    Batch ranges;
    BucketChunks chunks;
    for (const auto& row : results[0]) {
      const auto bucket = ReadId<BucketId>(row.Bytes(0));
      const BucketEdit* edit = *std::ranges::lower_bound(sorted, bucket, {}, &BucketEdit::bucket);
      applied[edit - edits.data()] = true;
      for (const BucketEdit::Replacement& replacement : edit->replacements) {
        for (const bool hollow : {false, true})
          ranges.Add(bucket, hollow, replacement.after, replacement.through);
        for (const Chunk& chunk : replacement.chunks) chunks.emplace_back(&edit->bucket, &chunk);
      }
    }
    out.Add({R"(
      DELETE FROM powersync.sakia_chunks WHERE ctid = ANY (ARRAY(
        SELECT c.ctid FROM unnest($1::bytea[], $2::boolean[], $3::bigint[], $4::bigint[]) r (bucket, hollow, after_op, through),
          LATERAL (SELECT ctid FROM powersync.sakia_chunks c WHERE c.bucket = r.bucket AND c.hollow = r.hollow
                   AND c.last_op > r.after_op AND c.last_op <= r.through OFFSET 0) c)))"},
            ranges);
    InsertChunks(std::move(chunks), out);
    SAKIA_TRY(out.Commit().status());
    return applied;
  }

  Status DeleteParameters(StreamId stream, std::span<const ParameterId> entries) override {
    Batch ops;
    for (const ParameterId& entry : entries) ops.Add(entry.op);
    if (ops.empty()) return {};
    return RunAlone(pool_, ops.AsArrays(Call(R"(
      DELETE FROM powersync.sakia_parameters WHERE ctid = ANY (ARRAY(
        SELECT p.ctid FROM unnest($2::bigint[]) doomed (op),
          LATERAL (SELECT ctid FROM powersync.sakia_parameters p WHERE stream = $1 AND p.op = doomed.op LIMIT 1) p)))",
                                             stream)))
        .status();
  }

  Result<uint64_t> DeleteParameters(StreamId /*stream*/,
                                    std::span<const ParameterHistory> histories) override {
    const Batch batch = BatchOf(histories);
    if (batch.empty()) return uint64_t{0};
    SAKIA_ASSIGN(const Rows rows, RunAlone(pool_, batch.AsArrays({R"(
      DELETE FROM powersync.sakia_parameters WHERE ctid = ANY (ARRAY(
        SELECT p.ctid FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) h (lookup, source_row, before),
          LATERAL (SELECT ctid FROM powersync.sakia_parameters p
                   WHERE p.lookup = h.lookup AND p.source_row = h.source_row AND op + 0 < before OFFSET 0) p)))"})));
    return rows.affected();
  }

  Result<bool> PurgeDefinition(StreamId /*stream*/, DefinitionId definition) override {
    // Heads go first, which ends all compaction of their buckets. Lookups are spelled as buckets are.
    for (const char* sql : {
             R"(DELETE FROM powersync.sakia_heads WHERE ctid = ANY (ARRAY(
                  SELECT ctid FROM powersync.sakia_heads WHERE bucket BETWEEN $1 AND $2 LIMIT 5000)))",
             R"(DELETE FROM powersync.sakia_bucket_upkeep WHERE ctid = ANY (ARRAY(
                  SELECT ctid FROM powersync.sakia_bucket_upkeep WHERE bucket BETWEEN $1 AND $2 LIMIT 5000)))",
             R"(DELETE FROM powersync.sakia_chunks WHERE ctid = ANY (ARRAY(
                  SELECT ctid FROM powersync.sakia_chunks WHERE bucket BETWEEN $1 AND $2 LIMIT 1000)))",
             R"(DELETE FROM powersync.sakia_parameters WHERE ctid = ANY (ARRAY(
                  SELECT ctid FROM powersync.sakia_parameters WHERE lookup BETWEEN $1 AND $2 LIMIT 5000)))"}) {
      SAKIA_ASSIGN(const Rows rows,
                   RunAlone(pool_, Call(sql, FirstBucket(definition), LastBucket(definition))));
      if (rows.affected() != 0) return false;
    }
    return true;
  }

  Result<bool> PurgeTable(StreamId stream, TableId table) override {
    SAKIA_ASSIGN(const Rows rows, RunAlone(pool_, Call(R"(
      DELETE FROM powersync.sakia_rows WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM powersync.sakia_rows WHERE id >= $1 AND id < $2 LIMIT 5000)))",
                                                       RowKey(stream, {table}), RowKeyEnd(stream, table))));
    if (rows.affected() != 0) return false;
    SAKIA_TRY(RunAlone(pool_, Call(kDeleteTable, stream, table)).status());
    return true;
  }

  Status DeleteConfig(StreamId stream, ConfigId config) override {
    return RunAlone(pool_,
                    Call("DELETE FROM powersync.sakia_configs WHERE stream = $1 AND id = $2", stream, config))
        .status();
  }

  Status DeleteStream(StreamId stream) override {
    Transaction out(pool_);
    for (const char* sql : {"DELETE FROM powersync.sakia_streams WHERE id = $1",
                            "DELETE FROM powersync.sakia_leases WHERE stream = $1",
                            "DELETE FROM powersync.sakia_stream_upkeep WHERE stream = $1"}) {
      out.Add(Call(sql, stream));
    }
    return out.Commit().status();
  }

  Result<uint64_t> ExpireWriteCheckpoints(Time time, size_t limit) override {
    SAKIA_ASSIGN(const Rows rows, RunAlone(pool_, Call(R"(
      DELETE FROM powersync.sakia_write_checkpoints WHERE client = ANY (ARRAY(
        SELECT client FROM powersync.sakia_write_checkpoints WHERE expires_from < $1
        LIMIT $2::bigint FOR UPDATE SKIP LOCKED)))",
                                                       time, limit)));
    return rows.affected();
  }

  Result<std::vector<uint64_t>> SaveWriteCheckpoints(std::span<const WriteCheckpointRequest> requests,
                                                     const Position& position) override {
    SAKIA_ASSIGN(const Time now, Now());
    const std::vector<const WriteCheckpointRequest*> sorted =
        Sorted(requests, &WriteCheckpointRequest::client);
    Transaction out(pool_);
    for (const WriteCheckpointRequest* request : sorted) {
      out.Add(SaveOne(*request, position, now));
      out.Add(Notify({signals_.NewStamp(), request->client}));
    }
    SAKIA_ASSIGN(const std::vector<Rows> results, out.Commit());
    std::vector<uint64_t> numbers(requests.size());
    for (size_t i = 0; i < sorted.size(); ++i)
      numbers[sorted[i] - requests.data()] = results[2 * i].front().Bigint(0);
    signals_.Saved(requests);
    return numbers;
  }

 private:
  // Which of a commit's two conditions failed.
  Status Refusal(const Fence& fence) {
    SAKIA_ASSIGN(const Rows held,
                 RunAlone(pool_, Call("SELECT FROM powersync.sakia_streams WHERE id = $1 AND epoch = $2",
                                      fence.stream, fence.epoch)));
    return held.empty() ? LeaseLost(fence.stream) : ResumePointMoved(fence.stream);
  }

  static Statement SaveOne(const WriteCheckpointRequest& request, const Position& position, Time now) {
    if (!request.at_least) {
      return Call(R"(
        INSERT INTO powersync.sakia_write_checkpoints AS stored VALUES (1, NULL, $1, $2) ON CONFLICT (client)
        DO UPDATE SET number = least(stored.number, 9223372036854775806) + 1, expires_from = NULL, position = $2
        RETURNING number)",
                  request.client.digest, position.bytes);
    }
    if (request.only_if_new) {
      return Call(R"(
        INSERT INTO powersync.sakia_write_checkpoints AS stored VALUES ($3, NULL, $1, $2) ON CONFLICT (client)
        DO UPDATE SET number = stored.number RETURNING number)",
                  request.client.digest, position.bytes, *request.at_least);
    }
    return Call(R"(
      INSERT INTO powersync.sakia_write_checkpoints AS stored VALUES ($3, $4, $1, $2) ON CONFLICT (client)
      DO UPDATE SET number = greatest(stored.number, $3), expires_from = $4,
        position = CASE WHEN $3 > stored.number THEN $2 ELSE stored.position END
      RETURNING number)",
                request.client.digest, position.bytes, *request.at_least, now);
  }

  Pool pool_;
  const Clock* const clock_;
  Signals signals_;
};

}  // namespace
}  // namespace postgres

Result<std::unique_ptr<Store>> OpenPostgresStore(const PostgresOptions& address,
                                                 const SharedStoreOptions& options) {
  auto store = std::make_unique<postgres::PostgresStore>(address, options.clock);
  SAKIA_TRY(store->Open(options.set_up));
  return store;
}

Status DeletePostgresStore(const PostgresOptions& address) {
  SAKIA_ASSIGN(const auto connection, postgres::Connection::Open(address, postgres::Purpose::kStorage, {}));
  return postgres::DropSchema(*connection);
}

}  // namespace sakia
