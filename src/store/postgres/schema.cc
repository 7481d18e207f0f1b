#include "store/postgres/schema.h"

#include "store/adapter.h"

namespace sakia::postgres {
namespace {

// Every table has a primary key, without which a publication of all tables would forbid updates.
constexpr const char* kCreate = R"(
CREATE TABLE powersync.sakia_meta (
  id int PRIMARY KEY, format bigint NOT NULL, last_op bigint NOT NULL, last_stream bigint NOT NULL);
CREATE TABLE powersync.sakia_streams (
  id bigint PRIMARY KEY, epoch bigint NOT NULL, resume bytea NOT NULL, record bytea NOT NULL);
CREATE TABLE powersync.sakia_leases (stream bigint PRIMARY KEY, epoch bigint NOT NULL, ends bigint NOT NULL);
CREATE TABLE powersync.sakia_stream_upkeep (
  stream bigint PRIMARY KEY, compacted_before bigint NOT NULL, checkpoint_changes_invalid_before bigint NOT NULL,
  queued_through bigint NOT NULL);
CREATE TABLE powersync.sakia_configs (stream bigint, id bigint, record bytea NOT NULL, PRIMARY KEY (stream, id));
CREATE TABLE powersync.sakia_tables (stream bigint, id bigint, record bytea NOT NULL, PRIMARY KEY (stream, id));
CREATE TABLE powersync.sakia_rows (id bytea PRIMARY KEY, state bytea NOT NULL) WITH (fillfactor = 85);
CREATE TABLE powersync.sakia_heads (
  stream bigint NOT NULL, last_op bigint NOT NULL, bucket bytea PRIMARY KEY, record bytea NOT NULL);
CREATE INDEX ON powersync.sakia_heads (stream, last_op);
CREATE TABLE powersync.sakia_bucket_upkeep (
  version bigint NOT NULL, next_check bigint, bucket bytea PRIMARY KEY, record bytea NOT NULL);
CREATE INDEX ON powersync.sakia_bucket_upkeep (next_check, bucket) WHERE next_check IS NOT NULL;
CREATE TABLE powersync.sakia_chunks (
  after_op bigint NOT NULL, last_op bigint, hollow boolean, bucket bytea, bytes bytea NOT NULL,
  PRIMARY KEY (bucket, hollow, last_op)) WITH (toast_tuple_target = 8160);
ALTER TABLE powersync.sakia_chunks ALTER bytes SET STORAGE EXTERNAL;
CREATE TABLE powersync.sakia_parameters (
  stream bigint, op bigint, supersedes boolean NOT NULL, lookup bytea NOT NULL, source_row bytea NOT NULL,
  content bytea NOT NULL, PRIMARY KEY (stream, op));
CREATE INDEX ON powersync.sakia_parameters (lookup, source_row, op);
CREATE TABLE powersync.sakia_write_checkpoints (
  number bigint NOT NULL, expires_from bigint, client bytea PRIMARY KEY, position bytea NOT NULL);
CREATE INDEX ON powersync.sakia_write_checkpoints (expires_from) WHERE expires_from IS NOT NULL;

-- Lets a pipeline abandon its transaction without a word from the client.
CREATE FUNCTION powersync.sakia_require(holds boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  IF NOT holds THEN RAISE 'a conditional write was refused' USING ERRCODE = 'SK001'; END IF;
END $$;

-- Snapshot::Chunks. A plain query could not stop reading once it had enough bytes.
CREATE FUNCTION powersync.sakia_read_chunks(buckets bytea[], afters bigint[], throughs bigint[], budget bigint)
RETURNS TABLE (place bigint, chunk_end bigint, is_hollow boolean, content bytea) LANGUAGE plpgsql STABLE AS $$
DECLARE
  wanted record;
  chunk record;
  starts_solid boolean;
BEGIN
  FOR wanted IN SELECT * FROM unnest(buckets, afters, throughs) WITH ORDINALITY w (bucket, after_op, through, n) LOOP
    place := wanted.n - 1;
    is_hollow := false;
    starts_solid := false;
    FOR chunk IN SELECT c.after_op, c.last_op, c.bytes FROM powersync.sakia_chunks c
        WHERE c.bucket = wanted.bucket AND NOT c.hollow AND c.last_op > wanted.after_op ORDER BY c.last_op LOOP
      EXIT WHEN chunk.after_op >= wanted.through;
      starts_solid := starts_solid OR chunk.after_op <= wanted.after_op;
      chunk_end := chunk.last_op;
      content := chunk.bytes;
      budget := budget - octet_length(content);
      RETURN NEXT;
      EXIT WHEN budget <= 0 OR chunk.last_op >= wanted.through;
    END LOOP;
    IF NOT starts_solid THEN
      RETURN QUERY SELECT place, c.last_op, true, c.bytes FROM powersync.sakia_chunks c
        WHERE c.bucket = wanted.bucket AND c.hollow AND c.last_op > wanted.after_op ORDER BY c.last_op LIMIT 1;
    END IF;
    EXIT WHEN budget <= 0;
  END LOOP;
END $$;
)";

constexpr const char* kDrop = R"(
DROP TABLE IF EXISTS powersync.sakia_meta, powersync.sakia_streams, powersync.sakia_leases,
  powersync.sakia_stream_upkeep, powersync.sakia_configs, powersync.sakia_tables, powersync.sakia_rows,
  powersync.sakia_heads, powersync.sakia_bucket_upkeep, powersync.sakia_chunks, powersync.sakia_parameters,
  powersync.sakia_write_checkpoints;
DROP FUNCTION IF EXISTS powersync.sakia_require, powersync.sakia_read_chunks;
)";

struct Found {
  bool schema = false;
  bool tables = false;
};

Result<Found> Survey(Connection& connection) {
  SAKIA_ASSIGN(const Rows rows, connection.Query(R"(
    SELECT EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = 'sakia_meta') AS tables
    FROM pg_namespace n WHERE nspname = 'powersync')"));
  return rows.empty() ? Found() : Found{true, rows.front().Flag("tables")};
}

Status Create(Connection& connection) {
  SAKIA_TRY(connection.Execute("BEGIN; SELECT pg_advisory_xact_lock(hashtext('powersync.sakia_meta'))"));
  SAKIA_ASSIGN(const Found found, Survey(connection));
  // IF NOT EXISTS would ask for the right to create a schema even where there is one.
  if (!found.schema) SAKIA_TRY(connection.Execute("CREATE SCHEMA powersync"));
  if (!found.tables) {
    SAKIA_TRY(connection.Execute(
        fmt::format("{} INSERT INTO powersync.sakia_meta VALUES (1, {}, 0, 0)", kCreate, kStoreFormat)));
  }
  return connection.Execute("COMMIT");
}

Status CheckFormat(Connection& connection) {
  SAKIA_ASSIGN(const Rows rows, connection.Query("SELECT max(format) AS format FROM powersync.sakia_meta"));
  const auto format = rows.front().Number<int64_t>("format");
  return format == kStoreFormat ? Status() : NewerFormat(format, kStoreFormat);
}

// Varints end unambiguously, so no stream's or table's prefix begins another's.
std::string Prefix(StreamId stream, TableId table) {
  std::string prefix;
  AppendVarint(prefix, Number(stream));
  AppendVarint(prefix, Number(table));
  return prefix;
}

}  // namespace

Status EnsureSchema(Connection& connection, bool create) {
  SAKIA_ASSIGN(const Found found, Survey(connection));
  if (!found.tables && !create) return NotSetUp();
  Status status = found.tables ? Status() : Create(connection);
  if (status.ok()) status = CheckFormat(connection);
  if (connection.sqlstate() != "42501") return status;
  return Error(Code::kMisconfigured,
               "the storage role lacks a privilege ({}) It must own the schema: run CREATE SCHEMA powersync "
               "AUTHORIZATION the_role, or ALTER SCHEMA powersync OWNER TO the_role.",
               status.message());
}

Status DropSchema(Connection& connection) {
  SAKIA_ASSIGN(const Found found, Survey(connection));
  if (!found.tables) return {};
  SAKIA_TRY(CheckFormat(connection));
  return connection.Execute(kDrop);
}

std::string RowKey(StreamId stream, const RowId& row) { return Prefix(stream, row.table).append(row.key); }

std::string RowKeyEnd(StreamId stream, TableId table) {
  std::string end = Prefix(stream, table);
  ++end.back();  // The last byte of a varint is below 0x80.
  return end;
}

}  // namespace sakia::postgres
